// Asynchronous copies to shared memory. They complete only when their thread waits for them.
#pragma once

inline void __pipeline_memcpy_async(void* destination, const void* source, size_t bytes) { start_async_copy(destination, source, bytes); }
inline void __pipeline_commit() { commit_async_copies(); }

inline void __pipeline_wait_prior(size_t batches) {
    if (batches != 0) report_fatal_error("waiting for only some batches of copies is not modeled");
    finish_async_copies();
}
