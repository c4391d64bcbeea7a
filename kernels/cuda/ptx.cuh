/* The instructions that CUDA has no plain function for. The tests' emulator has a file that stands in for this one. */
#pragma once

#include <stdint.h>

/* The hardware's half_to_float(). */
static __device__ __forceinline__ float widen_half(uint16_t half)
{
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
    return value;
}

/* Starts to bring a line into the second-level cache. */
static __device__ __forceinline__ void prefetch(const void *address)
{
    asm volatile("prefetch.L2 [%0];" : : "l"(address));
}

/* A whole warp adds products of int8 to its sums. The names count rows, tokens and columns. */

#if __CUDA_ARCH__ >= 800

static __device__ __forceinline__ void mma_16x8x16(int (&sums)[2][2], const uint32_t (&rows)[2], uint32_t tokens)
{
    asm volatile("mma.sync.aligned.m16n8k16.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                 : "+r"(sums[0][0]), "+r"(sums[0][1]), "+r"(sums[1][0]), "+r"(sums[1][1])
                 : "r"(rows[0]), "r"(rows[1]), "r"(tokens));
}

static __device__ __forceinline__ void mma_16x8x32(int (&sums)[2][2], const uint32_t (&rows)[2],
                                                   const uint32_t (&later_rows)[2], const uint32_t *tokens)
{
    asm volatile("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
                 "{%0, %1, %2, %3};"
                 : "+r"(sums[0][0]), "+r"(sums[0][1]), "+r"(sums[1][0]), "+r"(sums[1][1])
                 : "r"(rows[0]), "r"(rows[1]), "r"(later_rows[0]), "r"(later_rows[1]), "r"(tokens[0]), "r"(tokens[1]));
}

#elif __CUDA_ARCH__ >= 750

static __device__ __forceinline__ void mma_8x8x16(int (&sums)[2], uint32_t rows, uint32_t tokens)
{
    asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
                 : "+r"(sums[0]), "+r"(sums[1])
                 : "r"(rows), "r"(tokens));
}

#endif
