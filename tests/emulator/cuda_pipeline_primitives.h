/* Copies to shared memory, which are as late as CUDA allows: until its thread waits, a target holds NaN. */
#pragma once

#include <cuda_runtime.h>

inline struct pending_copies {
    struct {
        void *to;
        const void *from;
        size_t bytes;
    } all[16];
    unsigned count, committed_count;
} pending_copies[EMULATED_THREAD_LIMIT];

inline void __pipeline_memcpy_async(void *to, const void *from, size_t bytes, int line = __builtin_LINE())
{
    auto &own = pending_copies[threadIdx.x];
    if (((uintptr_t)to | (uintptr_t)from) % bytes != 0)
        emulated_fault("a misaligned copy", line);
    if (own.count == sizeof own.all / sizeof *own.all)
        emulated_fault("so many copies at once are not emulated", line);
    own.all[own.count++] = {memset(to, 0xff, bytes), from, bytes};
}

inline void __pipeline_commit()
{
    pending_copies[threadIdx.x].committed_count = pending_copies[threadIdx.x].count;
}

inline void __pipeline_wait_prior(size_t groups_left, int line = __builtin_LINE())
{
    auto &own = pending_copies[threadIdx.x];
    if (groups_left > 0 || own.committed_count < own.count)
        emulated_fault("a wait that leaves copies under way is not emulated", line);
    for (unsigned i = 0; i < own.count; i++)
        memcpy(own.all[i].to, own.all[i].from, own.all[i].bytes);
    own.count = own.committed_count = 0;
}
