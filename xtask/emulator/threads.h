// The emulator's interface to the kernels that it runs.
#pragma once

#include <stdint.h>

#pragma GCC visibility push(default)

struct Dim3 {
    uint32_t x, y, z;
};
extern Dim3 threadIdx, blockIdx, blockDim, gridDim;

// The block's dynamic shared memory, which ends at a guard page.
extern char* dynamic_shared_memory;

// The source location of a call. All threads of a barrier must call it from the same one.
struct CallSite {
    const char* file;
    int line;
    CallSite(const char* file = __builtin_FILE(), int line = __builtin_LINE()) : file(file), line(line) {}
};

void synchronize_block(CallSite site);

// Waits for the whole warp, and returns the value that each lane passed.
const uint64_t* synchronize_warp(uint32_t mask, uint64_t value, CallSite site);

// Reads `source` now, but writes `destination` only when this thread calls `finish_async_copies`.
void start_async_copy(void* destination, const void* source, uint32_t bytes);
void commit_async_copies();
void finish_async_copies();

// Aborts the process, naming the kernel and thread if one is running.
[[noreturn]] __attribute__((format(printf, 1, 2))) void report_fatal_error(const char* format, ...);

#pragma GCC visibility pop
