/* Phases within one launch, each of which sees all that the earlier ones wrote.
 *
 * A phase's tasks are cut into shares, which thread blocks claim in order, by ticket. A share waits only for those of
 * earlier phases. Running thread blocks hold these, so the grid need not fit the card at once. All threads of the grid
 * make the same calls, and read what another share wrote with __ldcg(). */
#pragma once

#include "kernels/cuda/card.cuh"

/* Both are 0 between launches. They have a cache line each, so that polling does not hold tickets up. */
struct phase_counts {
    alignas(128) uint32_t tickets;
    alignas(128) uint32_t shares_done;
};

template <unsigned WARPS> class phases
{
    phase_counts *counts;
    uint32_t ticket, earlier_shares = 0;

    __device__ __forceinline__ void claim()
    {
        __shared__ uint32_t claimed;
        if (threadIdx.x == 0)
            claimed = atomicAdd(&counts->tickets, 1);
        __syncthreads();
        ticket = claimed;
    }

    __device__ __forceinline__ void await_earlier_shares() const
    {
        if (threadIdx.x == 0 && earlier_shares > 0) {
            while (*(volatile uint32_t *)&counts->shares_done < earlier_shares)
                continue;
            __threadfence();
        }
        __syncthreads();
    }

    __device__ __forceinline__ void publish_share() const
    {
        __syncthreads();
        if (threadIdx.x == 0) {
            __threadfence();
            atomicAdd(&counts->shares_done, 1);
            __threadfence(); /* before the next ticket, which may be the one that clears the counts */
        }
    }

  public:
    __device__ __forceinline__ explicit phases(phase_counts *counts) : counts(counts)
    {
        claim();
    }

    /* Some warp calls perform(task) for each task below `task_count`. */
    template <typename Perform> __device__ __forceinline__ void run(uint32_t task_count, Perform perform)
    {
        uint32_t share_count = min((task_count + WARPS - 1) / WARPS, gridDim.x);
        for (; ticket < earlier_shares + share_count; claim()) {
            await_earlier_shares();
            for (uint32_t task = (ticket - earlier_shares) * WARPS + threadIdx.x / WARP_LANES; task < task_count;
                 task += share_count * WARPS)
                perform(task);
            publish_share();
        }
        earlier_shares += share_count;
    }

    /* Each thread block ends with one ticket too many, so the holder of the last is alone with the counts. */
    __device__ __forceinline__ void finish() const
    {
        if (threadIdx.x == 0 && ticket == earlier_shares + gridDim.x - 1) {
            __threadfence();
            counts->tickets = counts->shares_done = 0;
        }
    }
};
