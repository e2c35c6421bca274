// An emulator of libcuda.so.1 that runs the kernels on the CPU and rejects what a GPU might reject.
// It is for tests only. These variables describe the emulated device:
//
//   EMULATOR_ARCHITECTURE      compute capability, as in 89 (default 90)
//   EMULATOR_DRIVER            the driver's CUDA version, as in 12040 (default: the toolkit's)
//   EMULATOR_MEMORY_MB         (default 8000)
//   EMULATOR_REPORTED_FREE_MB  the maximum that cuMemGetInfo reports
//   EMULATOR_DEVICES           (default 1)
//   EMULATOR_BROKEN            the name of a kernel to skip
//   EMULATOR_FAILURE           a function and the code that it returns, as in cuInit=803
//   EMULATOR_SKIP_BARRIER      a file and the line of a barrier to skip, as in head.cu:12
#pragma once

#include <cuda.h>

// The host uses the functions of CUDA 11, which later headers rename and every driver keeps.
#undef cuEventElapsedTime
#undef cuGraphAddKernelNode
extern "C" CUresult cuEventElapsedTime(float*, CUevent, CUevent);
extern "C" CUresult cuGraphAddKernelNode(CUgraphNode*, CUgraph, const CUgraphNode*, size_t, const CUDA_KERNEL_NODE_PARAMS_v1*);

#include <atomic>
#include <functional>
#include <mutex>
#include <string>
#include <vector>

#include "../threads.h"

long get_setting(const char* name, long default_value);
inline long get_architecture() { return get_setting("EMULATOR_ARCHITECTURE", 90); }

// The maximum shared memory per block at this compute capability: 64, 99 or 227 KB.
inline unsigned get_max_shared_bytes() { return 1024 * (get_architecture() < 80 ? 64 : get_architecture() == 90 ? 227 : 99); }

// Returns from the function that EMULATOR_FAILURE names.
#define RETURN_INJECTED_ERROR() \
    if (const CUresult failure = get_injected_error(__func__)) return failure
CUresult get_injected_error(const std::string& function);

// Starts each call that needs a context: one call runs at a time.
#define LOCK_CONTEXT()                   \
    std::lock_guard guard(driver_mutex); \
    if (!has_context()) return CUDA_ERROR_INVALID_CONTEXT
extern std::mutex driver_mutex;
bool has_context();

// The threads that are in a call to NCCL. Allocating and freeing wait for them, as on connected GPUs.
extern std::atomic<int> running_collectives;

// Queues work. It runs as late as the host's waits allow, which exposes a missing wait or a host
// buffer that is reused too early. `sequence_number` is the work's index in the stream.
CUresult enqueue(CUstream stream, std::function<void(uint64_t sequence_number)> work);

struct CUfunc_st {
    std::string name;
    void (*run)(const void* arguments);
    void (*poison_shared_memory)();
    size_t argument_size;
    uint32_t max_threads;
    uint32_t max_shared_bytes;  // Dynamic shared memory only.
};

// A validated launch, with a copy of its argument.
struct Launch {
    const CUfunc_st* kernel;
    std::vector<char> argument;
    Dim3 grid;
    uint32_t thread_count;
    uint32_t shared_bytes;
};

CUresult prepare_launch(Launch& launch, const CUDA_KERNEL_NODE_PARAMS_v1& description);

// `sequence_number` varies the order of blocks and of threads.
void run_grid(const Launch& launch, uint64_t sequence_number);
