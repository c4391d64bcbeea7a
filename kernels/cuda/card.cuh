/* What the files of the CUDA back end share: the open card, how kernels are launched, and the operations. */
#pragma once

#include <cuda_runtime.h>

extern "C" {
#include "kernels/ops.h"
}
#include "kernels/layouts.h"

#define DEVICE static __device__ __forceinline__

constexpr unsigned WARP_LANES = 32, WHOLE_WARP = 0xffffffff;

struct card {
    struct backend backend;
    int number;
    cudaStream_t stream;
    unsigned multiprocessor_count;
    cudaError_t failure; /* the first since the last report */
};

static inline card *card_of(backend *backend)
{
    return CONTAINER_OF(backend, card, backend);
}

/* Keeps a failure for the next download() or wait(). */
static inline void keep(card *card, cudaError_t result)
{
    if (card->failure == cudaSuccess)
        card->failure = result;
}

/* CUDA's current card belongs to the thread, which may drive several cards, or be another than the one that opened. */
static inline card *enter(backend *backend)
{
    card *card = card_of(backend);
    keep(card, cudaSetDevice(card->number));
    return card;
}

struct grid {
    uint64_t block_count;
    unsigned thread_count;
    size_t shared_bytes;
};

/* Queues a kernel. Each takes one description, by value, so nothing is uploaded for it and the caller's is free. */
template <typename Work> static void launch(backend *backend, void (*kernel)(Work), grid grid, const Work &work)
{
    static_assert(sizeof work <= 4096, "older cards take no more in parameters");
    if (grid.block_count == 0)
        return;
    card *card = enter(backend);
    void *arguments[] = {(void *)&work};
    keep(card, cudaLaunchKernel(kernel, (unsigned)MIN(grid.block_count, UINT32_MAX), grid.thread_count, arguments,
                                grid.shared_bytes, card->stream));
}

/* CUDA would put a kernel on the card at its first launch, when the plan has given that memory away. */
template <typename... Kernels> static void load_kernels(card *card, Kernels... kernels)
{
    cudaFuncAttributes attributes;
    (keep(card, cudaFuncGetAttributes(&attributes, kernels)), ...);
}

/* The hardware's half_to_float(). */
DEVICE float widen_half(uint16_t half)
{
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
    return value;
}

/* join_lanes() over 16 neighbouring threads, each of which gets the sum. The whole warp calls it. */
DEVICE float join_threads(float lane)
{
    for (int half = SUM_LANES / 2; half > 0; half /= 2)
        lane += __shfl_xor_sync(WHOLE_WARP, lane, half);
    return lane;
}

/* failures.cu: puts cause and cure into words, and returns FAILED. */
status cuda_explain(cudaError_t failure, unsigned card, error *error);

/* Each file of kernels has its operations, and a function that loads the kernels. */
void cuda_load_attention(card *card);
void cuda_attend(backend *backend, const attention *attention);

void cuda_load_products(card *card);
void cuda_multiply(backend *backend, const product *products, size_t count);

void cuda_load_quantize(card *card);
void cuda_quantize(backend *backend, const input *inputs, size_t count);

void cuda_load_vectors(card *card);
void cuda_norm(backend *backend, float *output, const float *input, const float *weights, uint32_t row_count,
               uint32_t width, float epsilon);
void cuda_rotate(backend *backend, const rotation *rotation);
void cuda_mix(backend *backend, const mixture *mixture);
void cuda_add(backend *backend, float *sum, const float *addend, float scale, size_t count);
