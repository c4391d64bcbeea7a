/* Everything but products, one value at a time. This file defines their bits. */
#include "kernels/cpu/kernels.h"
#include "kernels/formulas.h"

static void norm(float *output, const float *input, const float *weights, uint32_t width, float epsilon)
{
    float lanes[SUM_LANES] = {0};
    for (uint32_t i = 0; i < width; i++)
        lanes[i % SUM_LANES] = fmaf(input[i], input[i], lanes[i % SUM_LANES]);
    float factor = norm_factor(join_lanes(lanes), width, epsilon);
    for (uint32_t i = 0; i < width; i++)
        output[i] = input[i] * factor * weights[i];
}

static void activate(float *up, const float *gate, size_t count)
{
    for (size_t i = 0; i < count; i++)
        up[i] = swiglu(gate[i], up[i]);
}

static void add(float *sum, const float *addend, float scale, size_t count)
{
    for (size_t i = 0; i < count; i++)
        sum[i] = fmaf(scale, addend[i], sum[i]);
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

static void store(void *head, uint32_t slot, const float *key, const float *value, uint32_t head_size)
{
    uint16_t *keys = head, *values = keys + head_size * KV_BLOCK_POSITIONS;
    for (uint32_t d = 0; d < head_size; d++) {
        keys[d * KV_BLOCK_POSITIONS + slot] = float_to_half(key[d]);
        values[slot * head_size + d] = float_to_half(value[d]);
    }
}

/* Writes exponential(score - peak) for a block's first `seen` positions, and returns the peak. */
static float weigh_block(const struct query_group *group, const float *query, const uint16_t *keys, uint32_t seen,
                         float *weights)
{
    float peak = -INFINITY;
    for (uint32_t p = 0; p < seen; p++) {
        float score = 0;
        for (uint32_t d = 0; d < group->head_size; d++)
            score = fmaf(query[d], half_to_float(keys[d * KV_BLOCK_POSITIONS + p]), score);
        weights[p] = score * group->score_scale;
        peak = weights[p] > peak ? weights[p] : peak;
    }
    for (uint32_t p = 0; p < seen; p++)
        weights[p] = exponential(weights[p] - peak);
    return peak;
}

static void attend_one(const struct query_group *group, const struct query *query)
{
    uint32_t head_size = group->head_size;
    float peak = -INFINITY, total = 0;
    memset(query->output, 0, head_size * sizeof(float));
    for (uint32_t first = 0; first <= query->position; first += KV_BLOCK_POSITIONS) {
        const uint16_t *keys = (const void *)(group->blocks[first / KV_BLOCK_POSITIONS] + group->head_offset);
        const uint16_t *values = keys + head_size * KV_BLOCK_POSITIONS;
        uint32_t seen = MIN(query->position + 1 - first, KV_BLOCK_POSITIONS);

        float weights[KV_BLOCK_POSITIONS], lanes[SUM_LANES] = {0};
        struct softmax_join join = softmax_join(peak, weigh_block(group, query->vector, keys, seen, weights));
        for (uint32_t p = 0; p < seen; p++)
            lanes[p % SUM_LANES] += weights[p];
        peak = join.peak;
        total = softmax_joined(join, total, join_lanes(lanes));

        for (uint32_t d = 0; d < head_size; d++) {
            float sum = 0;
            for (uint32_t p = 0; p < seen; p++)
                sum = fmaf(weights[p], half_to_float(values[p * head_size + d]), sum);
            query->output[d] = softmax_joined(join, query->output[d], sum);
        }
    }
    for (uint32_t d = 0; d < head_size; d++)
        query->output[d] /= total;
}

static void attend(const struct query_group *group, void *scratch)
{
    (void)scratch;
    for (uint32_t q = 0; q < group->query_count; q++)
        attend_one(group, &group->queries[q]);
}

const struct vector_kernels ref_vectors = {norm, activate, add, rotate, store, attend};
