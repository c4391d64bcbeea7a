/* What the files of the CUDA back end share: the open card, how kernels are launched, and the operations. */
#pragma once

#include <cuda_runtime.h>

extern "C" {
#include "kernels/ops.h"
}
#include "kernels/cuda/ptx.cuh"
#include "kernels/layouts.h"

#define DEVICE static __device__ __forceinline__

constexpr unsigned WARP_LANES = 32, WHOLE_WARP = 0xffffffff;

/* What every card gives a kernel. */
constexpr size_t PARAMETER_BYTES = 4096;

struct card {
    struct backend backend;
    int number;
    cudaStream_t stream;
    unsigned multiprocessor_count;
    cudaError_t failure; /* the first since the last report */

    /* On the card, for any one operation at a time. */
    uint8_t *scratch;
    size_t scratch_bytes;
    struct phase_counts *phase_counts;

    /* Weights come on a stream of their own. */
    struct {
        cudaStream_t stream;
        cudaEvent_t gate, marks[SEND_MARK_LIMIT]; /* the second is a ring */
        unsigned first_mark, mark_count;
        bool is_behind; /* of operations that it has yet to be told to wait for */
    } bus;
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
};

static inline grid thread_for_each(uint64_t count)
{
    constexpr unsigned THREADS = 256;
    return {divide_up(count, THREADS), THREADS};
}

/* Which of its grid's threads this is. */
DEVICE size_t own_index()
{
    return (size_t)blockIdx.x * blockDim.x + threadIdx.x;
}

DEVICE unsigned own_lane()
{
    return threadIdx.x % WARP_LANES;
}

/* The stream for one more operation. */
static inline cudaStream_t queue_of(card *card)
{
    card->bus.is_behind = true;
    return card->stream;
}

/* Queues a kernel. Each takes one description, by value, so nothing is uploaded for it and the caller's is free. */
template <typename Work> static void launch(backend *backend, void (*kernel)(Work), grid grid, const Work &work)
{
    static_assert(sizeof work <= PARAMETER_BYTES);
    if (grid.block_count == 0)
        return;
    card *card = enter(backend);
    void *arguments[] = {(void *)&work};
    keep(card, cudaLaunchKernel(kernel, (unsigned)MIN(grid.block_count, UINT32_MAX), grid.thread_count, arguments, 0,
                                queue_of(card)));
}

/* CUDA would put a kernel on the card at its first launch, when the plan has given that memory away. */
template <typename... Kernels> static void load_kernels(card *card, Kernels... kernels)
{
    cudaFuncAttributes attributes;
    (keep(card, cudaFuncGetAttributes(&attributes, kernels)), ...);
}

/* join_lanes() over 16 neighbouring threads, each of which gets the sum. The whole warp calls it. */
DEVICE float join_threads(float lane)
{
    for (int half = SUM_LANES / 2; half > 0; half /= 2)
        lane += __shfl_xor_sync(WHOLE_WARP, lane, half);
    return lane;
}

/* The sum of squares, for each thread of the whole warp that calls it. STEPS loads are in flight together. */
template <unsigned STEPS> DEVICE float square_sum(const float *values, uint32_t count)
{
    float sum = 0;
    for (uint32_t start = threadIdx.x % SUM_LANES; start < count; start += STEPS * SUM_LANES) {
#pragma unroll
        for (unsigned step = 0; step < STEPS; step++) {
            float value = start + step * SUM_LANES < count ? values[start + step * SUM_LANES] : 0.0f;
            sum = fmaf(value, value, sum);
        }
    }
    return join_threads(sum);
}

/* failures.cu: puts cause and cure into words, and returns FAILED. */
status cuda_explain(cudaError_t failure, unsigned card, error *error);

/* backend.cu: fails if anything has since the last call. */
status cuda_report(card *card, error *error);

/* bus.cu */
void cuda_open_bus(card *card);
void cuda_close_bus(card *card);
void cuda_send(backend *backend, void *to, const void *host, size_t bytes);
void cuda_mark(backend *backend);
status cuda_reach_mark(backend *backend, bool wait, bool *is_reached, error *error);

/* Each file of kernels has its operations, and a function that loads the kernels. */
void cuda_load_attention(card *card);
void cuda_attend(backend *backend, const attention *attention);

void cuda_load_channels(card *card);
void cuda_convolve(backend *backend, const convolution *convolution);
void cuda_pool(backend *backend, const pooling *pooling);

void cuda_load_choice(card *card);
void cuda_choose_entries(backend *backend, const choosing *choosing);

void cuda_load_delta(card *card);
void cuda_recur(backend *backend, const recurrence *recurrence);

void cuda_load_kv(card *card);
void cuda_store_entries(backend *backend, const storing *storing);
void cuda_gather_entries(backend *backend, const gathering *gathering);

void cuda_load_products(card *card); /* and notes their weight types */
void cuda_multiply(backend *backend, const product *products, size_t count);

void cuda_load_quantize(card *card);
void cuda_quantize(backend *backend, const input *inputs, size_t count);

void cuda_load_route(card *card);
void cuda_route(backend *backend, const router *router);

void cuda_load_streams(card *card);
void cuda_weigh_streams(backend *backend, const stream_weighing *weighing);

void cuda_load_transposed(card *card);
void cuda_multiply_transposed(backend *backend, const product *products, size_t count);

void cuda_load_vectors(card *card);
void cuda_norm(backend *backend, float *output, const float *input, const float *weights, uint32_t row_count,
               uint32_t width, float epsilon);
void cuda_standardize(backend *backend, const standardizing *standardizing);
void cuda_rotate(backend *backend, const rotation *rotation);
void cuda_mix(backend *backend, const mixture *mixture);
void cuda_add(backend *backend, float *sum, const float *addend, float scale, size_t count);
void cuda_copy_rows(backend *backend, const row_copy *copy);
void cuda_activate(backend *backend, activation activation, float *values, const float *gates, size_t count);
void cuda_scale(backend *backend, float *values, float factor, size_t count);
void cuda_cap(backend *backend, float *values, float limit, size_t count);
