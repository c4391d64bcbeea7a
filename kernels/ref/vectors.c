/* The operations on rows and channels, and the transposed product, one value at a time. This file defines their bits.
 */
#include "kernels/ref/vectors.h"

#include "kernels/channels.h"
#include "kernels/unpack.h"

float ref_square_sum(const float *values, uint32_t count)
{
    float lanes[SUM_LANES] = {0};
    for (uint32_t i = 0; i < count; i++)
        lanes[i % SUM_LANES] = fmaf(values[i], values[i], lanes[i % SUM_LANES]);
    return join_lanes(lanes);
}

static void norm(float *output, const float *input, const float *weights, uint32_t width, float epsilon)
{
    float factor = norm_factor(ref_square_sum(input, width), width, epsilon);
    for (uint32_t i = 0; i < width; i++)
        output[i] = weights ? input[i] * factor * weights[i] : input[i] * factor;
}

static void activate(enum activation activation, float *values, const float *gates, size_t count)
{
    for (size_t i = 0; i < count; i++)
        values[i] = activated(activation, gates[i], values[i]);
}

static void add(float *sum, const float *addend, float scale, size_t count)
{
    for (size_t i = 0; i < count; i++)
        sum[i] = fmaf(scale, addend[i], sum[i]);
}

static void scale(float *values, float factor, size_t count)
{
    for (size_t i = 0; i < count; i++)
        values[i] *= factor;
}

static void cap(float *values, float limit, size_t count)
{
    for (size_t i = 0; i < count; i++)
        values[i] = capped(values[i], limit);
}

static void rotate(float *head, const float *turns, uint32_t pair_count, enum rope_pairing pairing)
{
    for (uint32_t i = 0; i < pair_count; i++) {
        float *first = pairing == PAIR_ADJACENT ? &head[2 * i] : &head[i];
        float *second = pairing == PAIR_ADJACENT ? first + 1 : first + pair_count;
        float x = *first, y = *second, cosine = turns[i], sine = turns[pair_count + i];
        *first = x * cosine - y * sine;
        *second = y * cosine + x * sine;
    }
}

static void multiply_transposed(const struct matrix *weights, const float *const *inputs, uint32_t token_count,
                                float *output, size_t output_stride, void *scratch)
{
    float *row = scratch;
    for (size_t t = 0; t < token_count; t++)
        memset(output + t * output_stride, 0, weights->width * sizeof(float));
    for (uint32_t r = 0; r < weights->row_count; r++) {
        matrix_widen(weights, r, 0, weights->width, row);
        for (size_t t = 0; t < token_count; t++)
            add(output + t * output_stride, row, inputs[t][r], weights->width);
    }
}

static void score_entries(const struct choosing *choosing, uint32_t row, uint32_t first, uint32_t end, void *scratch)
{
    (void)scratch;
    size_t size = choosing->entries.size, slot_count = entry_slot_count(choosing->entries.ratio);
    for (uint32_t number = first * slot_count; number < end * slot_count; number++) {
        struct entry entry = entry_numbered(&choosing->entries, choosing->places[row].first_block, number);
        const uint16_t *key = (const uint16_t *)(void *)entry.part + entry.slot;
        float score = 0;
        for (size_t head = (size_t)row * choosing->head_count; head < (row + 1ul) * choosing->head_count; head++) {
            float product = 0;
            for (size_t d = 0; d < size; d++)
                product = fmaf(choosing->queries[head * size + d], half_to_float(key[d * slot_count]), product);
            score = fmaf(choosing->weights[head], product < 0 ? 0 : product, score);
        }
        choosing->scores[(size_t)row * choosing->score_stride + number] = score;
    }
}

static void convolve_channels(const struct convolution *convolution, size_t first, size_t end)
{
    for (size_t channel = first; channel < end; channel++)
        convolve_channel(convolution, channel);
}

static void pool_channels(const struct pooling *pooling, size_t first, size_t end)
{
    for (size_t channel = first; channel < end; channel++)
        pool_channel(pooling, channel);
}

const struct vector_kernels ref_vectors = {
    .norm = norm,
    .activate = activate,
    .add = add,
    .scale = scale,
    .cap = cap,
    .rotate = rotate,
    .multiply_transposed = multiply_transposed,
    .store = ref_store,
    .store_entry = ref_store_entry,
    .score_entries = score_entries,
    .attend = ref_attend,
    .attend_apart = ref_attend_apart,
    .join = ref_join,
    .convolve_channels = convolve_channels,
    .pool_channels = pool_channels,
    .convolve = ref_convolve,
    .recur = ref_recur,
};
