/* CUDA's keywords, types and device functions. The compiler's sanitizer checks the types' alignment. */
#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>

#include <type_traits>

#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __shared__ static
#define __launch_bounds__(...)

struct alignas(8) float2 {
    float x, y;
};

struct alignas(16) float4 {
    float x, y, z, w;
};

struct alignas(8) uint2 {
    uint32_t x, y;
};

struct alignas(16) uint4 {
    uint32_t x, y, z, w;
};

inline float2 make_float2(float x, float y)
{
    return {x, y};
}

/* ---- Arithmetic ---- */

template <typename A, typename B, typename Both = std::common_type_t<A, B>> Both min(A a, B b)
{
    return (Both)a < (Both)b ? a : b;
}

template <typename A, typename B, typename Both = std::common_type_t<A, B>> Both max(A a, B b)
{
    return (Both)a > (Both)b ? a : b;
}

inline int __popc(uint32_t word)
{
    return __builtin_popcount(word);
}

inline int __clz(uint32_t word)
{
    return word ? __builtin_clz(word) : 32;
}

inline int __ffs(uint32_t word)
{
    return __builtin_ffs((int)word);
}

inline int __float2int_rn(float value)
{
    return isnan(value) ? 0 : value >= 0x1p31f ? INT32_MAX : value < -0x1p31f ? INT32_MIN : (int)rintf(value);
}

inline uint32_t __byte_perm(uint32_t low, uint32_t high, uint32_t picks)
{
    uint64_t bytes = (uint64_t)high << 32 | low;
    auto picked = [&](unsigned i) { return (uint32_t)(uint8_t)(bytes >> 8 * (picks >> 4 * i & 7)) << 8 * i; };
    return picked(0) | picked(1) | picked(2) | picked(3);
}

inline uint32_t __funnelshift_r(uint32_t low, uint32_t high, unsigned shift)
{
    return (uint32_t)(((uint64_t)high << 32 | low) >> shift % 32);
}

inline uint32_t __funnelshift_l(uint32_t low, uint32_t high, unsigned shift)
{
    return (uint32_t)(((uint64_t)high << 32 | low) << shift % 32 >> 32);
}

inline int __dp4a(int left, int right, int sum)
{
    auto product = [&](unsigned i) { return (int8_t)(left >> 8 * i) * (int8_t)(right >> 8 * i); };
    return sum + product(0) + product(1) + product(2) + product(3);
}

/* ---- Memory ---- */

template <typename Value> Value __ldg(const Value *address)
{
    return *address;
}

template <typename Value> Value __ldcg(const Value *address)
{
    return *address;
}

inline uint32_t atomicAdd(uint32_t *sum, uint32_t addend)
{
    *sum += addend;
    return *sum - addend;
}

inline void __threadfence()
{
}

/* ---- Meetings. Their mask must be the whole warp. ---- */

[[noreturn]] inline void __trap(int line = __builtin_LINE())
{
    emulated_fault("a trap", line);
}

inline void __syncthreads(int line = __builtin_LINE())
{
    meet_block(false, line);
}

inline int __syncthreads_or(int vote, int line = __builtin_LINE())
{
    return meet_block(vote, line);
}

template <typename Value> const offer *offers_of(uint32_t mask, Value value, int line)
{
    static_assert(sizeof value <= sizeof(offer));
    if (mask != UINT32_MAX)
        emulated_fault("a mask of some lanes is not emulated", line);
    offer *offers = next_offers();
    memcpy(offers + threadIdx.x % EMULATED_LANES, &value, sizeof value);
    meet_warp(line);
    return offers;
}

inline void __syncwarp(uint32_t mask = UINT32_MAX, int line = __builtin_LINE())
{
    offers_of(mask, 0, line);
}

inline uint32_t __ballot_sync(uint32_t mask, bool vote, int line = __builtin_LINE())
{
    const offer *offers = offers_of(mask, (uint32_t)vote, line);
    uint32_t votes = 0;
    for (unsigned lane = 0; lane < EMULATED_LANES; lane++)
        votes |= offers[lane].words[0] << lane;
    return votes;
}

template <typename Value> Value shuffled(uint32_t mask, Value value, unsigned lane, int line)
{
    memcpy(&value, offers_of(mask, value, line) + lane % EMULATED_LANES, sizeof value);
    return value;
}

/* These are macros because CUDA's functions have a further parameter where the line would be. */
#define __shfl_sync(mask, value, lane) shuffled(mask, value, lane, __LINE__)
#define __shfl_xor_sync(mask, value, flips) shuffled(mask, value, threadIdx.x ^ (flips), __LINE__)
#define __shfl_up_sync(mask, value, step) \
    shuffled(mask, value, threadIdx.x - (threadIdx.x % EMULATED_LANES < (step) ? 0 : (step)), __LINE__)
