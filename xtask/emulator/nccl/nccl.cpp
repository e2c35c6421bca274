// An emulator of libnccl.so.2 on top of the driver emulator, for ranks on one host. It is for tests only.
//
// A call waits for its stream and for the other ranks, and moves its data through a shared file.
// It aborts the process if the ranks make different calls, or a range is not device memory.
//
//   EMULATOR_NCCL_CALLS  the number of calls after which the last rank's next call fails
//   EMULATOR_NCCL_POLLS  the number of polls after which the last rank reports an asynchronous error
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <filesystem>
#include <set>
#include <vector>

#include "../driver/driver.h"

// With -include nccl.h, the compiler checks what follows against the real declarations.
#ifndef NCCL_H_
struct ncclUniqueId {
    char internal[128];
};
enum ncclResult_t { ncclSuccess = 0, ncclUnhandledCudaError = 1, ncclSystemError = 2, ncclInvalidUsage = 5 };
enum ncclDataType_t { ncclUint8 = 1, ncclFloat32 = 7, ncclFloat64 = 8 };
enum ncclRedOp_t { ncclSum = 0 };
#endif

constexpr int MAX_RANKS = 8;
constexpr size_t CHUNK_BYTES = 1 << 16;
constexpr std::chrono::seconds BARRIER_TIMEOUT(120);

enum class CollectiveKind { ALL_REDUCE, REDUCE_SCATTER, ALL_GATHER };

struct Call {
    CollectiveKind kind;
    size_t count;
    ncclDataType_t type;
};

// The memory that the ranks share, initialized to zeros.
struct SharedState {
    std::atomic<uint64_t> arrival_count;
    CUdevice devices[MAX_RANKS];
    Call calls[MAX_RANKS];
    alignas(8) char chunks[MAX_RANKS][CHUNK_BYTES];
};

struct ncclComm {
    SharedState* shared;
    int world_size, rank;
    uint64_t barrier_count;
    long remaining_calls, remaining_polls;

    void barrier() {
        const auto start = std::chrono::steady_clock::now();
        shared->arrival_count++;
        for (barrier_count++; shared->arrival_count < barrier_count * world_size; usleep(50)) {
            if (std::chrono::steady_clock::now() - start > BARRIER_TIMEOUT)
                report_fatal_error("rank %d timed out in an NCCL barrier", rank);
        }
    }
};

struct Operation {
    Call call;
    const char* source;
    char* destination;
    ncclComm* communicator;
    CUstream stream;
};

static thread_local int open_group_count;
static thread_local std::vector<Operation> grouped_operations;

static void check_result(CUresult result) {
    if (result != CUDA_SUCCESS) report_fatal_error("NCCL was given an invalid range, stream or context: error %d", result);
}

static size_t get_element_size(ncclDataType_t type) {
    if (type != ncclUint8 && type != ncclFloat32 && type != ncclFloat64)
        report_fatal_error("NCCL's type %d is not modeled", type);
    return type == ncclUint8 ? 1 : type == ncclFloat32 ? 4 : 8;
}

template <typename T>
static void add(char* sums, const char* terms, size_t bytes) {
    for (size_t i = 0; i < bytes / sizeof(T); i++) reinterpret_cast<T*>(sums)[i] += reinterpret_cast<const T*>(terms)[i];
}

static void run_operation(const Operation& operation) {
    const auto& [call, source, destination, communicator, stream] = operation;
    const auto [shared, world_size, rank, barrier_count, remaining_calls, remaining_polls] = *communicator;
    CUdevice device;
    check_result(cuCtxGetDevice(&device));
    if (device != shared->devices[rank])
        report_fatal_error("rank %d calls NCCL on a device other than the one it was initialized on", rank);
    running_collectives++;
    shared->calls[rank] = call;
    communicator->barrier();
    for (const Call* other = shared->calls; other < shared->calls + world_size; other++) {
        if (other->kind != call.kind || other->count != call.count || other->type != call.type)
            report_fatal_error("the ranks make different calls to NCCL");
    }
    communicator->barrier();

    const bool scatters = call.kind == CollectiveKind::REDUCE_SCATTER, gathers = call.kind == CollectiveKind::ALL_GATHER;
    const size_t shard_bytes = call.count * get_element_size(call.type), shard_offset = rank * shard_bytes;
    const size_t source_bytes = scatters ? world_size * shard_bytes : shard_bytes, destination_bytes = gathers ? world_size * shard_bytes : shard_bytes;
    const bool overlaps = source < destination + destination_bytes && destination < source + source_bytes;
    if (overlaps && source + (scatters ? shard_offset : 0) != destination + (gathers ? shard_offset : 0))
        report_fatal_error("NCCL's buffers overlap, but the call is not in place");
    if (!gathers && call.type == ncclUint8) report_fatal_error("sums of bytes are not modeled");

    std::vector<char> sent(source_bytes), result(gathers ? destination_bytes : source_bytes);
    check_result(cuMemcpyDtoHAsync(sent.data(), CUdeviceptr(source), source_bytes, stream));
    check_result(cuStreamSynchronize(stream));
    for (size_t first = 0; first < source_bytes; first += CHUNK_BYTES) {
        const size_t bytes = std::min(CHUNK_BYTES, source_bytes - first);
        memcpy(shared->chunks[rank], &sent[first], bytes);
        communicator->barrier();
        for (int other = 0; other < world_size; other++) {
            if (gathers) memcpy(&result[other * shard_bytes + first], shared->chunks[other], bytes);
            else (call.type == ncclFloat32 ? add<float> : add<double>)(&result[first], shared->chunks[other], bytes);
        }
        communicator->barrier();
    }
    check_result(cuMemcpyHtoDAsync(CUdeviceptr(destination), result.data() + (scatters ? shard_offset : 0), destination_bytes, stream));
    check_result(cuStreamSynchronize(stream));
    running_collectives--;
}

static ncclResult_t submit(Call call, const void* source, void* destination, ncclRedOp_t reduction, ncclComm* communicator,
                          CUstream stream) {
    if (reduction != ncclSum) report_fatal_error("only sums are modeled");
    if (communicator->remaining_calls-- == 0) return ncclSystemError;
    const Operation operation = {call, static_cast<const char*>(source), static_cast<char*>(destination), communicator, stream};
    open_group_count > 0 ? grouped_operations.push_back(operation) : run_operation(operation);
    return ncclSuccess;
}

extern "C" {

const char* ncclGetErrorString(ncclResult_t result) {
    return result == ncclInvalidUsage ? "invalid usage of the emulator" : "failure of the emulator";
}

// The id is the name of the shared state's file.
ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
    *id = {};
    const std::string pattern = std::filesystem::temp_directory_path() / "emulator-nccl-XXXXXX";
    pattern.copy(id->internal, sizeof id->internal - 1);
    const int file = mkstemp(id->internal);
    return file >= 0 && ftruncate(file, sizeof(SharedState)) == 0 && close(file) == 0 ? ncclSuccess : ncclSystemError;
}

ncclResult_t ncclCommInitRank(ncclComm** communicator, int world_size, ncclUniqueId id, int rank) {
    if (rank < 0 || rank >= world_size || world_size > MAX_RANKS) return ncclInvalidUsage;
    const int file = open(id.internal, O_RDWR);
    void* shared = mmap(nullptr, sizeof(SharedState), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (shared == MAP_FAILED || close(file) != 0) return ncclSystemError;
    ncclComm created = {static_cast<SharedState*>(shared), world_size, rank, 0, -1, -1};
    if (rank == world_size - 1) created.remaining_calls = get_setting("EMULATOR_NCCL_CALLS", -1);
    if (rank == world_size - 1) created.remaining_polls = get_setting("EMULATOR_NCCL_POLLS", -1);
    CUdevice* devices = created.shared->devices;
    if (cuCtxGetDevice(&devices[rank]) != CUDA_SUCCESS) return ncclUnhandledCudaError;
    created.barrier();
    unlink(id.internal);
    if (std::set(devices, devices + world_size).size() < size_t(world_size)) return ncclInvalidUsage;
    *communicator = new ncclComm(created);
    return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm* communicator, ncclResult_t* error) {
    if (communicator->remaining_polls > 0) communicator->remaining_polls--;
    *error = communicator->remaining_polls == 0 ? ncclSystemError : ncclSuccess;
    return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm* communicator) {
    munmap(communicator->shared, sizeof(SharedState));
    delete communicator;
    return ncclSuccess;
}

ncclResult_t ncclGroupStart() {
    open_group_count++;
    return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
    if (open_group_count == 0) return ncclInvalidUsage;
    if (--open_group_count == 0) {
        std::for_each(grouped_operations.begin(), grouped_operations.end(), run_operation);
        grouped_operations.clear();
    }
    return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* source, void* destination, size_t count, ncclDataType_t type, ncclRedOp_t reduction,
                           ncclComm* communicator, CUstream stream) {
    return submit({CollectiveKind::ALL_REDUCE, count, type}, source, destination, reduction, communicator, stream);
}

ncclResult_t ncclReduceScatter(const void* source, void* destination, size_t count, ncclDataType_t type,
                               ncclRedOp_t reduction, ncclComm* communicator, CUstream stream) {
    return submit({CollectiveKind::REDUCE_SCATTER, count, type}, source, destination, reduction, communicator, stream);
}

ncclResult_t ncclAllGather(const void* source, void* destination, size_t count, ncclDataType_t type, ncclComm* communicator,
                           CUstream stream) {
    return submit({CollectiveKind::ALL_GATHER, count, type}, source, destination, ncclSum, communicator, stream);
}
}
