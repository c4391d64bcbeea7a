/* Opens a card, and moves memory to and from it. All operations go through one stream. */
#include <stdio.h>
#include <stdlib.h>

#include "kernels/cuda/card.cuh"

/* The driver's staging buffers for pageable copies, and its command queues, are touched only once they are used. */
constexpr uint64_t DRIVER_HOST_BYTES = 32 * MIB;

/* The runtime tells only what all processes hold together. No more than this is taken to be ours. */
constexpr uint64_t DRIVER_DEVICE_BYTES = 640 * MIB;

status cuda_report(card *card, error *error)
{
    cudaError_t failure = card->failure;
    card->failure = cudaSuccess;
    return failure == cudaSuccess ? OK : cuda_explain(failure, card->number, error);
}

static void drain(card *card)
{
    keep(card, cudaStreamSynchronize(card->stream));
    card->bus.is_behind = false;
}

static status wait(backend *backend, error *error)
{
    card *card = enter(backend);
    drain(card);
    return cuda_report(card, error);
}

static void destroy(backend *backend)
{
    card *card = enter(backend);
    cuda_close_bus(card);
    if (card->stream) {
        drain(card);
        cudaStreamDestroy(card->stream);
    }
    cudaFree(card->scratch);
    cudaFree(card->phase_counts);
    free(card);
}

static void *allocate(backend *backend, size_t bytes)
{
    card *card = enter(backend);
    void *memory = NULL;
    cudaError_t result = cudaMalloc(&memory, MAX(bytes, 1));
    if (result != cudaErrorMemoryAllocation) /* NULL says that much, and the card works on */
        keep(card, result);
    return result == cudaSuccess ? memory : NULL;
}

static void release(backend *backend, void *memory)
{
    if (!memory)
        return;
    card *card = enter(backend);
    drain(card);
    keep(card, cudaFree(memory));
}

static void transfer(backend *backend, void *to, const void *from, size_t bytes, cudaMemcpyKind direction)
{
    card *card = enter(backend);
    if (bytes > 0)
        keep(card, cudaMemcpyAsync(to, from, bytes, direction, queue_of(card)));
}

static void upload(backend *backend, void *to, const void *host, size_t bytes)
{
    transfer(backend, to, host, bytes, cudaMemcpyHostToDevice);
}

static void copy(backend *backend, void *to, const void *from, size_t bytes)
{
    transfer(backend, to, from, bytes, cudaMemcpyDeviceToDevice);
}

static void queue_download(backend *backend, void *host, const void *from, size_t bytes)
{
    transfer(backend, host, from, bytes, cudaMemcpyDeviceToHost);
}

static status download(backend *backend, void *host, const void *from, size_t bytes, error *error)
{
    queue_download(backend, host, from, bytes);
    return wait(backend, error);
}

/* These two run on any thread, so they leave `failure` alone. */
static bool pin_host(backend *backend, void *host, size_t bytes)
{
    return cudaSetDevice(card_of(backend)->number) == cudaSuccess &&
           cudaHostRegister(host, bytes, cudaHostRegisterPortable) == cudaSuccess;
}

static void unpin_host(backend *backend, void *host)
{
    if (cudaSetDevice(card_of(backend)->number) == cudaSuccess)
        cudaHostUnregister(host);
}

static const backend_ops operations = {
    .destroy = destroy,
    .allocate = allocate,
    .release = release,
    .upload = upload,
    .copy = copy,
    .queue_download = queue_download,
    .download = download,
    .wait = wait,
    .pin_host = pin_host,
    .unpin_host = unpin_host,
    .send = cuda_send,
    .mark = cuda_mark,
    .reach_mark = cuda_reach_mark,
    .norm = cuda_norm,
    .quantize = cuda_quantize,
    .multiply = cuda_multiply,
    .multiply_transposed = cuda_multiply_transposed,
    .copy_rows = cuda_copy_rows,
    .rotate = cuda_rotate,
    .attend = cuda_attend,
    .recur = cuda_recur,
    .store_entries = cuda_store_entries,
    .choose_entries = cuda_choose_entries,
    .gather_entries = cuda_gather_entries,
    .convolve = cuda_convolve,
    .pool = cuda_pool,
    .standardize = cuda_standardize,
    .weigh_streams = cuda_weigh_streams,
    .route = cuda_route,
    .mix = cuda_mix,
    .add = cuda_add,
    .activate = cuda_activate,
    .scale = cuda_scale,
    .cap = cuda_cap,
};

static status start(card *card, error *error)
{
    cudaDeviceProp properties;
    keep(card, cudaSetDevice(card->number));
    keep(card, cudaGetDeviceProperties(&properties, card->number));
    TRY(cuda_report(card, error));
    snprintf(card->backend.name, sizeof card->backend.name, "%.95s", properties.name);
    card->multiprocessor_count = properties.multiProcessorCount;

    keep(card, cudaStreamCreateWithFlags(&card->stream, cudaStreamNonBlocking));
    cuda_open_bus(card);
    cuda_load_attention(card);
    cuda_load_channels(card);
    cuda_load_choice(card);
    cuda_load_delta(card);
    cuda_load_kv(card);
    cuda_load_products(card);
    cuda_load_quantize(card);
    cuda_load_route(card);
    cuda_load_streams(card);
    cuda_load_transposed(card);
    cuda_load_vectors(card);

    size_t free_bytes = 0, total_bytes = 0;
    keep(card, cudaMemGetInfo(&free_bytes, &total_bytes));
    card->backend.device_bytes = free_bytes;
    card->backend.driver_bytes = MIN(total_bytes - free_bytes, DRIVER_DEVICE_BYTES + card->scratch_bytes);
    card->backend.host_bytes = DRIVER_HOST_BYTES;
    card->backend.is_untried = true; /* until `make test-gpu` has passed on a card */
    return cuda_report(card, error);
}

status cuda_backend_open(unsigned number, backend **backend, error *error)
{
    *backend = NULL;
    int count = 0;
    cudaError_t counted = cudaGetDeviceCount(&count);
    if (counted != cudaSuccess)
        return cuda_explain(counted, number, error);
    if (number >= (unsigned)count)
        return FAIL(error, "There is no GPU %u: the NVIDIA driver shows %d, numbered from 0. Give --gpu one of those.",
                    number, count);

    card *card = (struct card *)calloc(1, sizeof *card);
    if (!card)
        return FAIL_NO_MEMORY(error);
    card->backend.ops = &operations;
    card->number = (int)number;
    if (start(card, error) != OK) {
        destroy(&card->backend);
        return FAILED;
    }
    *backend = &card->backend;
    return OK;
}

unsigned cuda_card_count(void)
{
    int count = 0;
    return cudaGetDeviceCount(&count) == cudaSuccess ? (unsigned)count : 0;
}
