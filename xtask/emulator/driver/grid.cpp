// Runs blocks one after another, with a fiber for each thread.
//
// A warp runs alone until it reaches a barrier, and a lane until it reaches a warp-wide operation. The
// order is ascending in some blocks and descending in others, so a missing barrier reads stale or poisoned data.
#include <signal.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>

#include "driver.h"

#ifndef __x86_64__
#error "the emulator needs x86-64"
#endif

constexpr uint32_t WARP_SIZE = 32;
constexpr uint32_t MAX_THREADS = 1024;
constexpr size_t STACK_WORDS = 8200;  // A power of two would map all stack tops to one cache set.

constexpr size_t SHARED_CAPACITY_BYTES = 256 << 10;
constexpr size_t SHARED_GUARD_BYTES = 16 << 20;

Dim3 threadIdx, blockIdx, blockDim, gridDim;
char* dynamic_shared_memory;

enum class State { AT_WARP, AT_BLOCK, EXITED };

struct Fiber {
    void* stack_pointer;
    State state;
    CallSite site;
    uint64_t value;
};

struct AsyncCopy {
    void* destination;
    char bytes[16];
};

static std::vector<AsyncCopy> started_copies[MAX_THREADS], committed_copies[MAX_THREADS];
static std::string skipped_file;
static int skipped_line;
static Fiber fibers[MAX_THREADS];
alignas(16) static void* stacks[MAX_THREADS][STACK_WORDS];
static uint64_t warp_values[WARP_SIZE];
static void* scheduler;
static const CUfunc_st* running_kernel;
static const void* running_arguments;

// Many times faster than ucontext, which makes a system call per switch.
extern "C" void switch_fiber(void** save, void* resume);
asm(R"(
    .pushsection .text
switch_fiber:
    push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx
    pop %rax
    jmp *%rax
    .popsection
)");

void report_fatal_error(const char* format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "\nemulator: ");
    vfprintf(stderr, format, arguments);
    if (running_kernel) {
        fprintf(stderr, " (kernel %s, block %u %u %u, thread %u)", running_kernel->name.c_str(), blockIdx.x, blockIdx.y,
                blockIdx.z, threadIdx.x);
    }
    fprintf(stderr, "\n");
    abort();
}

static void yield(State state, CallSite site, uint64_t value) {
    Fiber& fiber = fibers[threadIdx.x];
    fiber = {nullptr, state, site, value};
    switch_fiber(&fiber.stack_pointer, scheduler);
}

void synchronize_block(CallSite site) {
    if (site.line == skipped_line && basename(site.file) == skipped_file) return;
    yield(State::AT_BLOCK, site, 0);
}

void start_async_copy(void* destination, const void* source, uint32_t bytes) {
    if (bytes != 16 || (uintptr_t(destination) | uintptr_t(source)) % 16 != 0)
        report_fatal_error("a misaligned or short asynchronous copy");
    AsyncCopy& copy = started_copies[threadIdx.x].emplace_back(AsyncCopy{destination, {}});
    memcpy(copy.bytes, source, sizeof copy.bytes);
}

void commit_async_copies() {
    auto &started = started_copies[threadIdx.x], &committed = committed_copies[threadIdx.x];
    committed.insert(committed.end(), started.begin(), started.end());
    started.clear();
}

void finish_async_copies() {
    for (const AsyncCopy& copy : committed_copies[threadIdx.x]) memcpy(copy.destination, copy.bytes, sizeof copy.bytes);
    committed_copies[threadIdx.x].clear();
}

const uint64_t* synchronize_warp(uint32_t mask, uint64_t value, CallSite site) {
    if (mask != ~0u) report_fatal_error("partial warps are not modeled, at %s:%d", site.file, site.line);
    yield(State::AT_WARP, site, value);
    return warp_values;
}

static void run_thread() {
    running_kernel->run(running_arguments);
    if (!started_copies[threadIdx.x].empty() || !committed_copies[threadIdx.x].empty())
        report_fatal_error("a copy was never waited for");
    yield(State::EXITED, {"the kernel's end", 0}, 0);
}

static void check_convergence(const Fiber& a, const Fiber& b) {
    if (a.state != b.state || a.site.line != b.site.line)
        report_fatal_error("threads diverge: some wait at %s:%d, some at %s:%d", a.site.file, a.site.line, b.site.file, b.site.line);
}

static uint32_t get_ordered_index(uint32_t i, uint32_t count, bool is_descending) { return is_descending ? count - 1 - i : i; }

static void run_warp(uint32_t first, bool is_descending) {
    do {
        for (uint32_t i = 0; i < WARP_SIZE; i++) {
            threadIdx.x = first + get_ordered_index(i, WARP_SIZE, is_descending);
            switch_fiber(&scheduler, fibers[threadIdx.x].stack_pointer);
        }
        for (uint32_t lane = 0; lane < WARP_SIZE; lane++) {
            check_convergence(fibers[first], fibers[first + lane]);
            warp_values[lane] = fibers[first + lane].value;
        }
    } while (fibers[first].state == State::AT_WARP);
}

static void run_block(uint32_t thread_count, uint32_t shared_bytes, bool is_descending) {
    running_kernel->poison_shared_memory();
    memset(dynamic_shared_memory, 0xff, shared_bytes);
    for (uint32_t thread = 0; thread < thread_count; thread++) {
        // As if `switch_fiber` had saved six registers, and `run_thread` had just been called.
        void** entry = &stacks[thread][STACK_WORDS - 2];
        *entry = reinterpret_cast<void*>(run_thread);
        fibers[thread].stack_pointer = entry - 6;
    }
    do {
        const uint32_t warp_count = thread_count / WARP_SIZE;
        for (uint32_t i = 0; i < warp_count; i++) run_warp(get_ordered_index(i, warp_count, is_descending) * WARP_SIZE, is_descending);
        for (uint32_t first = 0; first < thread_count; first += WARP_SIZE) check_convergence(fibers[0], fibers[first]);
    } while (fibers[0].state == State::AT_BLOCK);
}

// The end of the shared memory buffer. Guard pages follow it.
static char* get_shared_memory_end() {
    static char* const end = [] {
        char* start = static_cast<char*>(mmap(nullptr, SHARED_CAPACITY_BYTES + SHARED_GUARD_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
        if (start == MAP_FAILED || mprotect(start, SHARED_CAPACITY_BYTES, PROT_READ | PROT_WRITE) != 0)
            report_fatal_error("the host is out of memory");
        return start + SHARED_CAPACITY_BYTES;
    }();
    return end;
}

void run_grid(const Launch& launch, uint64_t sequence_number) {
    const char* skipped_kernel = getenv("EMULATOR_BROKEN");
    if (skipped_kernel && launch.kernel->name == skipped_kernel) return;
    if (const char* skipped_barrier = getenv("EMULATOR_SKIP_BARRIER")) {
        skipped_file.assign(skipped_barrier, strcspn(skipped_barrier, ":"));
        skipped_line = atoi(skipped_barrier + skipped_file.size() + 1);
    }
    struct sigaction segfault_action = {}, previous_action;
    segfault_action.sa_handler = [](int) { report_fatal_error("access outside any allocation"); };
    sigaction(SIGSEGV, &segfault_action, &previous_action);
    running_kernel = launch.kernel;
    running_arguments = launch.argument.data();
    const Dim3 grid = gridDim = launch.grid;
    blockDim = {launch.thread_count, 1, 1};
    dynamic_shared_memory = get_shared_memory_end() - (launch.shared_bytes + 15) / 16 * 16;
    // A hash, because a step has a fixed number of launches.
    const uint64_t order_hash = sequence_number * 0x9e3779b97f4a7c15;
    const uint64_t block_count = uint64_t(grid.x) * grid.y * grid.z;
    for (uint64_t i = 0; i < block_count; i++) {
        const uint64_t block = order_hash >> 63 ? block_count - 1 - i : i;
        blockIdx = {uint32_t(block % grid.x), uint32_t(block / grid.x % grid.y), uint32_t(block / grid.x / grid.y)};
        run_block(launch.thread_count, launch.shared_bytes, (i + (order_hash >> 62)) % 2);
    }
    running_kernel = nullptr;
    sigaction(SIGSEGV, &previous_action, nullptr);
}
