// Streams and events. Work runs only when the host waits for it, or for later work that depends on it.
#include <chrono>
#include <deque>
#include <memory>

#include "driver.h"

struct Queue {
    std::deque<std::function<void(uint64_t)>> pending;
    uint64_t completed_count = 0;
};

// A position in a stream, as the number of work items before it.
struct StreamPosition {
    std::shared_ptr<Queue> queue;
    uint64_t count = 0;

    bool is_reached() const { return !queue || queue->completed_count >= count; }

    void run_until_reached() const {
        for (; !is_reached(); queue->completed_count++) {
            queue->pending.front()(queue->completed_count);
            queue->pending.pop_front();
        }
    }
};

struct CUstream_st {
    int query_count = 0;
    std::shared_ptr<Queue> queue = std::make_shared<Queue>();

    StreamPosition get_end() const { return {queue, queue->completed_count + queue->pending.size()}; }
};

struct CUevent_st {
    StreamPosition position;
    int query_count = 0;
    std::shared_ptr<std::chrono::steady_clock::time_point> time;  // Set when the position is reached.
};

// The default stream orders itself against others in ways that are not modeled here.
CUresult enqueue(CUstream stream, std::function<void(uint64_t)> work) {
    if (!stream) return CUDA_ERROR_NOT_SUPPORTED;
    stream->queue->pending.push_back(std::move(work));
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream* stream, unsigned) {
    LOCK_CONTEXT();
    *stream = new CUstream_st;
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
    LOCK_CONTEXT();
    stream->get_end().run_until_reached();
    return CUDA_SUCCESS;
}

// Returns CUDA_ERROR_NOT_READY on every other call, so that callers see both results.
CUresult cuStreamQuery(CUstream stream) {
    LOCK_CONTEXT();
    if (stream->query_count++ % 2 == 1) stream->get_end().run_until_reached();
    return stream->get_end().is_reached() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamDestroy(CUstream stream) {
    LOCK_CONTEXT();
    stream->get_end().run_until_reached();
    delete stream;
    return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
    LOCK_CONTEXT();
    return enqueue(stream, [position = event->position](uint64_t) { position.run_until_reached(); });
}

CUresult cuEventCreate(CUevent* event, unsigned) {
    LOCK_CONTEXT();
    *event = new CUevent_st;
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    LOCK_CONTEXT();
    const auto time = std::make_shared<std::chrono::steady_clock::time_point>();
    const CUresult result = enqueue(stream, [time](uint64_t) { *time = std::chrono::steady_clock::now(); });
    *event = {stream->get_end(), 0, time};
    return result;
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
    LOCK_CONTEXT();
    if (!start->time || !end->time) return CUDA_ERROR_INVALID_HANDLE;
    if (!start->position.is_reached() || !end->position.is_reached()) return CUDA_ERROR_NOT_READY;
    *milliseconds = std::chrono::duration<float, std::milli>(*end->time - *start->time).count();
    return CUDA_SUCCESS;
}

// Returns CUDA_ERROR_NOT_READY once, so that callers see both results.
CUresult cuEventQuery(CUevent event) {
    LOCK_CONTEXT();
    if (event->query_count++ > 0) event->position.run_until_reached();
    return event->position.is_reached() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventSynchronize(CUevent event) {
    LOCK_CONTEXT();
    event->position.run_until_reached();
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
    LOCK_CONTEXT();
    delete event;
    return CUDA_SUCCESS;
}
