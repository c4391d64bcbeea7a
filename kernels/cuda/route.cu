/* route(), with a warp for each row. */
#include "kernels/cuda/card.cuh"
#include "kernels/routing.h"

CREWED void crew_meet(void)
{
    __syncwarp();
}

DEVICE uint64_t highest_in_warp(uint64_t own)
{
    for (int half = WARP_LANES / 2; half > 0; half /= 2) {
        uint64_t other = (uint64_t)__shfl_xor_sync(WHOLE_WARP, (uint32_t)(own >> 32), half) << 32;
        other |= __shfl_xor_sync(WHOLE_WARP, (uint32_t)own, half);
        own = other > own ? other : own;
    }
    return own;
}

/* No two standings are equal, so each round finds the highest below the last. */
CREWED void crew_choose(const float *scores, uint32_t count, uint32_t wanted, uint32_t *numbers)
{
    uint64_t last = 0;
    for (uint32_t rank = 0; rank < wanted; rank++) {
        uint64_t best = 0;
#pragma unroll 4
        for (uint32_t i = threadIdx.x; i < count; i += WARP_LANES) {
            uint64_t next = standing(scores[i], i);
            best = next > best && (rank == 0 || next < last) ? next : best;
        }
        last = highest_in_warp(best);
        if (threadIdx.x == 0)
            numbers[rank] = number_in(last);
    }
}

static __global__ __launch_bounds__(WARP_LANES) void route_rows(const router work)
{
    __shared__ desk shared;
    route_row(crew{threadIdx.x, WARP_LANES, &shared}, &work, blockIdx.x);
}

void cuda_route(backend *backend, const router *router)
{
    launch(backend, route_rows, {router->row_count, WARP_LANES}, *router);
}

void cuda_load_route(card *card)
{
    load_kernels(card, route_rows);
}
