/* Cuts a list of products into tiles, by one of three methods. One launch serves products of any types and shapes. */
#include <type_traits>

#include "kernels/cuda/batch.cuh"
#include "kernels/cuda/narrow.cuh"
#include "kernels/cuda/wide.cuh"

/* Up to here it is faster to take each token alone, and to let the cache share the weights. */
constexpr uint32_t NARROW_TOKEN_LIMIT = 4;

DEVICE matrix moved(matrix matrix, int64_t bytes)
{
    matrix.data = (const uint8_t *)matrix.data + bytes;
    matrix.scales.data = (const uint8_t *)matrix.scales.data + bytes;
    return matrix;
}

/* Writes those results that lie within the product. If it `activates`, the output holds the gate's. */
template <typename Method> DEVICE void write_results(const tile &tile, const float *bias, bool activates)
{
    const product &product = tile.product;
    unsigned count = min(product.token_count - tile.first_token, Method::TOKENS) * Method::ROWS;
#pragma unroll 1
    for (unsigned i = threadIdx.x; i < count; i += Method::THREADS) {
        uint32_t row = tile.first_row + i % Method::ROWS, token = tile.first_token + i / Method::ROWS;
        if (row >= product.weights.row_count)
            continue;
        float value = bias ? tile.results[i] + bias[row] : tile.results[i];
        float *output = product.output + token * product.output_stride + row;
        *output = activates ? activated(product.activation, *output, value) : value;
    }
}

/* Neighbouring thread blocks take the same rows for other tokens. A gate goes first, and its results wait in the
 * output: so it may be of another type than the weights. */
template <typename Method>
static __global__ __launch_bounds__(Method::THREADS, Method::RESIDENT_BLOCKS) void multiply(const batch<product> batch)
{
    __shared__ typename Method::shared shared;
    uint32_t block;
    const product &product = own_job(batch, &block);
    uint32_t token_tiles = (product.token_count - 1) / Method::TOKENS + 1;
    uint32_t first_row = block / token_tiles * Method::ROWS, first_token = block % token_tiles * Method::TOKENS;
    uint32_t number = product.selection.number ? *product.selection.number : 0;
    int64_t offset = product.selection.number ? product.selection.offsets[number] : 0;
    bool gated = product.gate.data != NULL;
#pragma unroll 1
    for (int remaining = gated; remaining >= 0; remaining--) {
        const matrix &described = remaining ? product.gate : product.weights;
        tile tile = {product, moved(described, offset), shared.results, Method::ROWS, first_row, first_token};
        Method::multiply(tile, shared);
        __syncthreads();
        const float *bias = remaining ? product.gate_bias : product.bias;
        write_results<Method>(tile, bias ? bias + (size_t)number * described.row_count : NULL, gated && !remaining);
        if (remaining)
            __syncthreads();
    }
}

/* Only the narrow method takes a float gate with quantized weights, or the reverse. */
template <typename Method> static bool suits(const product &product)
{
    bool floats = form_of(product.weights.type) == FORM_F32;
    bool mixed = product.gate.data && (form_of(product.gate.type) == FORM_F32) != floats;
    if (product.token_count <= NARROW_TOKEN_LIMIT || mixed)
        return std::is_same_v<Method, narrow>;
    return floats ? std::is_same_v<Method, wide_floats> : std::is_same_v<Method, wide>;
}

template <typename Method> static uint32_t tile_count(const product &product)
{
    if (!suits<Method>(product))
        return 0;
    return divide_up(product.weights.row_count, Method::ROWS) * divide_up(product.token_count, Method::TOKENS);
}

template <typename... Methods> static void multiply_by(backend *backend, const product *products, size_t count)
{
    (launch_batches(backend, multiply<Methods>, Methods::THREADS, products, count, tile_count<Methods>), ...);
}

void cuda_multiply(backend *backend, const product *products, size_t count)
{
    multiply_by<wide, wide_floats, narrow>(backend, products, count);
}

void cuda_load_products(card *card)
{
    card->backend.types = (1u << TYPE_COUNT) - 1;
    load_kernels(card, multiply<wide>, multiply<wide_floats>, multiply<narrow>);
}
