/* Cuts a list of products into tiles, by one of two methods. One launch serves products of any types and shapes. */
#include "kernels/cuda/batch.cuh"
#include "kernels/cuda/narrow.cuh"
#include "kernels/cuda/wide.cuh"

/* Up to here it is faster to take each token alone, and to let the cache share the weights. */
constexpr uint32_t NARROW_TOKEN_LIMIT = 4;

template <typename Method> DEVICE void multiply_tile(const tile &tile)
{
#define FLOAT_CASE(name, ...) \
    case TYPE_##name:         \
        return Method::template floats<TYPE_##name>(tile);
#define QUANTIZED_CASE(name, ...) \
    case TYPE_##name:             \
        return Method::template quantized<TYPE_##name>(tile);
    switch (tile.matrix.type) {
        FLOAT_TYPES(FLOAT_CASE)
        COMMON_TYPES(QUANTIZED_CASE)
    default:
        __trap();
    }
}

/* Neighbouring thread blocks take the same rows for other tokens. A gate goes first, and its results wait in the
 * output: so it may be of another type than the weights. */
template <typename Method>
static __global__ __launch_bounds__(Method::THREADS, Method::RESIDENT_BLOCKS) void multiply(const batch<product> batch)
{
    uint32_t block;
    const product &product = own_job(batch, &block);
    uint32_t token_tiles = (product.token_count - 1) / Method::TOKENS + 1;
    uint32_t first_row = block / token_tiles * Method::ROWS, first_token = block % token_tiles * Method::TOKENS;
    bool gated = product.gate.data != NULL;
#pragma unroll 1
    for (int remaining = gated; remaining >= 0; remaining--) {
        matrix matrix = product.weights;
        if (remaining)
            matrix = product.gate;
        multiply_tile<Method>({product, matrix, gated && !remaining, first_row, first_token});
        if (remaining)
            __syncthreads();
    }
}

template <typename Method> static uint32_t tile_count(const product &product)
{
    if ((product.token_count <= NARROW_TOKEN_LIMIT) != (Method::TOKENS == 1))
        return 0;
    return divide_up(product.weights.row_count, Method::ROWS) * divide_up(product.token_count, Method::TOKENS);
}

void cuda_multiply(backend *backend, const product *products, size_t count)
{
    launch_batches(backend, multiply<wide>, wide::THREADS, products, count, tile_count<wide>);
    launch_batches(backend, multiply<narrow>, narrow::THREADS, products, count, tile_count<narrow>);
}

void cuda_load_products(card *card)
{
    load_kernels(card, multiply<wide>, multiply<narrow>);
}
