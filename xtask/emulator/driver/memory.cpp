// Memory that is initialized to NaNs and surrounded by guard pages.
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "driver.h"

// Wide enough to catch an index that is off by many rows. It costs address space only.
constexpr size_t GUARD_BYTES = 64 << 20;
constexpr size_t PAGE_BYTES = 4096;
constexpr char POISON = char(0xff);

struct Allocation {
    char* pages;
    size_t page_bytes;
    size_t bytes;
};

struct Heap {
    std::map<char*, Allocation> allocations;
    size_t used_bytes = 0;
    uint32_t random_state = 1;

    // An allocation seldom fills its pages, so it borders only one guard: the upper one in 3 of 4 cases,
    // else the lower one. `free` detects writes to the rest of the pages.
    char* allocate(size_t bytes) {
        const size_t page_bytes = (bytes + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES;
        void* mapping = mmap(nullptr, page_bytes + 2 * GUARD_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        char* pages = static_cast<char*>(mapping) + GUARD_BYTES;
        if (mapping == MAP_FAILED || mprotect(pages, page_bytes, PROT_READ | PROT_WRITE) != 0)
            report_fatal_error("the host is out of memory");
        memset(pages, POISON, page_bytes);
        random_state = random_state * 1664525 + 1013904223;
        char* start = random_state >> 30 == 0 ? pages : pages + (page_bytes - bytes) / 16 * 16;
        allocations[start] = {pages, page_bytes, bytes};
        used_bytes += bytes;
        return start;
    }

    void free(void* address) {
        char* start = static_cast<char*>(address);
        if (!allocations.count(start)) report_fatal_error("freeing memory that is not allocated");
        const auto [pages, page_bytes, bytes] = allocations.extract(start).mapped();
        const auto is_intact = [](char* from, char* to) { return std::count(from, to, POISON) == to - from; };
        if (!is_intact(pages, start) || !is_intact(start + bytes, pages + page_bytes))
            report_fatal_error("out-of-bounds write next to an allocation of %zu bytes", bytes);
        munmap(pages - GUARD_BYTES, page_bytes + 2 * GUARD_BYTES);
        used_bytes -= bytes;
    }

    bool contains(const void* address, size_t bytes) const {
        char* first = static_cast<char*>(const_cast<void*>(address));
        auto after = allocations.upper_bound(first);
        if (after == allocations.begin()) return false;
        const auto& [start, allocation] = *std::prev(after);
        return first + bytes <= start + allocation.bytes;
    }
};

static Heap device, pinned;
std::atomic<int> running_collectives;

static void wait_for_collectives() {
    while (running_collectives > 0) usleep(50);
}

static size_t get_capacity() { return get_setting("EMULATOR_MEMORY_MB", 8000) * 1000000; }
static char* to_pointer(CUdeviceptr address) { return reinterpret_cast<char*>(address); }

CUresult cuMemGetInfo(size_t* free, size_t* total) {
    LOCK_CONTEXT();
    *total = get_capacity();
    // With unified memory, a driver reports less than it can allocate.
    *free = std::min<size_t>(get_capacity() - device.used_bytes, get_setting("EMULATOR_REPORTED_FREE_MB", INT32_MAX) * 1000000);
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
    wait_for_collectives();
    LOCK_CONTEXT();
    if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
    if (bytes > get_capacity() - device.used_bytes) return CUDA_ERROR_OUT_OF_MEMORY;
    *address = reinterpret_cast<CUdeviceptr>(device.allocate(bytes));
    return CUDA_SUCCESS;
}

// Unlike the real ones, the two calls that free do not wait for queued work, which then faults.
CUresult cuMemFree(CUdeviceptr address) {
    wait_for_collectives();
    LOCK_CONTEXT();
    device.free(to_pointer(address));
    return CUDA_SUCCESS;
}

CUresult cuMemAllocHost(void** address, size_t bytes) {
    wait_for_collectives();
    LOCK_CONTEXT();
    if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
    *address = pinned.allocate(bytes);
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void* address) {
    wait_for_collectives();
    LOCK_CONTEXT();
    pinned.free(address);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr destination, const void* source, size_t bytes, CUstream stream) {
    LOCK_CONTEXT();
    if (!device.contains(to_pointer(destination), bytes)) return CUDA_ERROR_INVALID_VALUE;
    if (pinned.contains(source, 1) && !pinned.contains(source, bytes)) return CUDA_ERROR_INVALID_VALUE;
    return enqueue(stream, [=](uint64_t) { memcpy(to_pointer(destination), source, bytes); });
}

CUresult cuMemcpyDtoHAsync(void* destination, CUdeviceptr source, size_t bytes, CUstream stream) {
    LOCK_CONTEXT();
    if (!device.contains(to_pointer(source), bytes)) return CUDA_ERROR_INVALID_VALUE;
    if (pinned.contains(destination, 1) && !pinned.contains(destination, bytes)) return CUDA_ERROR_INVALID_VALUE;
    return enqueue(stream, [=](uint64_t) { memcpy(destination, to_pointer(source), bytes); });
}

CUresult cuMemsetD8Async(CUdeviceptr destination, unsigned char value, size_t bytes, CUstream stream) {
    LOCK_CONTEXT();
    if (!device.contains(to_pointer(destination), bytes)) return CUDA_ERROR_INVALID_VALUE;
    return enqueue(stream, [=](uint64_t) { memset(to_pointer(destination), value, bytes); });
}
