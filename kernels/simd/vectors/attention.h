/* Attention for a group of queries, a block of positions at a time. Include a vector layer first. */
#pragma once

#include <stdalign.h>

#include "kernels/simd/vectors/stored.h"

enum { BLOCK_VECTORS = KV_BLOCK_POSITIONS / LANES };

/* Neighbouring queries that share a tile. They see equally many of a block's positions, so none of them ever meets a
 * value beyond its own position: even a weight of 0 would not silence a NaN there. */
struct band {
    uint32_t first, count, seen;
};

/* Lies in the thread's scratch memory. */
struct attention_state {
    alignas(64) tile_row queries[QUERY_LIMIT];
    tile_row outputs[QUERY_LIMIT];
    float peaks[QUERY_LIMIT], totals[QUERY_LIMIT];

    /* Of the current block alone. */
    tile_row weights[QUERY_LIMIT], sums[TILE_QUERIES];
    float block_peaks[QUERY_LIMIT], block_totals[QUERY_LIMIT];
    float old_factors[QUERY_LIMIT], new_factors[QUERY_LIMIT];
    code_buffer codes;
    struct kv_matrix values;
    struct band bands[QUERY_LIMIT];
    uint32_t band_count;
};

_Static_assert(sizeof(struct attention_state) <= KERNEL_SCRATCH_BYTES, "attention fits the scratch memory");

static uint32_t seen_by(const struct query *query, uint32_t first_position)
{
    return query->position < first_position ? 0 : MIN(query->position - first_position + 1, KV_BLOCK_POSITIONS);
}

/* Leaves out the queries that end before this block. Returns the number of bands. */
static uint32_t form_bands(const struct query_group *group, uint32_t first_position, struct band *bands)
{
    uint32_t band_count = 0;
    for (uint32_t q = 0, end; q < group->query_count; q = end) {
        uint32_t seen = seen_by(&group->queries[q], first_position);
        for (end = q + 1; end < group->query_count && seen_by(&group->queries[end], first_position) == seen;)
            end++;
        for (uint32_t left = seen ? divide_up(end - q, TILE_QUERIES) : 0; left > 0; left--) {
            bands[band_count] = (struct band){q, (end - q) / left, seen};
            q += bands[band_count++].count;
        }
    }
    return band_count;
}

/* Turns one query's scores into weights, and notes their peak and their total. If there are `scales`, the weights
 * then take in those of the values. */
static void weigh(struct attention_state *state, uint32_t q, uint32_t seen, float score_scale, const float *scales)
{
    static const float lane_numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    floats scores[BLOCK_VECTORS], peaks = splat(-INFINITY), totals[SUM_VECTORS] = {0};
    UNROLLED
    for (int v = 0; v < BLOCK_VECTORS; v++) {
        scores[v] = load(state->weights[q] + v * LANES);
        if (scales)
            scores[v] *= load(scales + v * LANES);
        scores[v] *= score_scale;
        if (seen < KV_BLOCK_POSITIONS)
            scores[v] = if_less(load(lane_numbers), splat((float)seen - v * LANES), scores[v], splat(-INFINITY));
        peaks = larger(scores[v], peaks);
    }
    float peak = largest_lane(peaks);
    UNROLLED
    for (int v = 0; v < BLOCK_VECTORS; v++) {
        floats weights = exponentials(scores[v] - peak);
        totals[v % SUM_VECTORS] += weights;
        if (scales)
            weights *= load(scales + KV_BLOCK_POSITIONS + v * LANES);
        save(state->weights[q] + v * LANES, weights);
    }
    state->block_peaks[q] = peak;
    state->block_totals[q] = join_sums(totals);
}

/* softmax_join(), a query in each lane. It leaves an empty block behind, which changes nothing when it is joined. */
static void join_totals(struct attention_state *state, uint32_t query_count)
{
    for (uint32_t q = 0; q < query_count; q += LANES) {
        floats old_peak = load(state->peaks + q), new_peak = load(state->block_peaks + q);
        floats peak = larger(new_peak, old_peak);
        floats old_factor = exponentials(old_peak - peak), new_factor = exponentials(new_peak - peak);
        save(state->peaks + q, peak);
        save(state->totals + q, fused(load(state->totals + q), old_factor, load(state->block_totals + q) * new_factor));
        save(state->old_factors + q, old_factor);
        save(state->new_factors + q, new_factor);
        save(state->block_peaks + q, splat(-INFINITY));
        save(state->block_totals + q, splat(0));
    }
}

/* softmax_joined() */
static void join_outputs(float *old_sums, float old_factor, const float *new_sums, float new_factor, uint32_t head_size)
{
    for (size_t d = 0; d < head_size; d += LANES)
        save(old_sums + d, fused(load(old_sums + d), splat(old_factor), load(new_sums + d) * new_factor));
}

static void conclude(enum kv_type type, const float *sums, float total, uint32_t head_size, float *output)
{
    for (size_t d = 0; d < head_size; d += LANES)
        save(output + d, load(sums + d) / total);
    if (kv_is_coded(type))
        hadamard(output, output, head_size);
}

/* Returns the number of blocks that any of them sees. */
static uint32_t take_queries(const struct query_group *group, struct attention_state *state)
{
    uint32_t block_count = 0;
    for (uint32_t q = 0; q < group->query_count; q++) {
        if (kv_is_coded(group->kv_type))
            hadamard(state->queries[q], group->queries[q].vector, group->head_size);
        else
            memcpy(state->queries[q], group->queries[q].vector, group->head_size * sizeof(float));
        block_count = MAX(block_count, group->queries[q].position / KV_BLOCK_POSITIONS + 1);
    }
    return block_count;
}

/* Sets the state's bands, weights, block peaks and totals, and values. No block from `end` on is fetched. */
static void weigh_block(const struct query_group *group, struct attention_state *state, uint32_t block, uint32_t end)
{
    const uint8_t *head = group->blocks[block] + group->head_offset;
    const uint8_t *next_head = group->blocks[MIN(block + 1, end - 1)] + group->head_offset;
    const float *scales = scales_of(group, head), *next_scales = scales_of(group, next_head);
    for (size_t i = 0; next_scales && i < 2 * KV_BLOCK_POSITIONS; i += LINE_BYTES / sizeof(float))
        __builtin_prefetch(next_scales + i, 0, 2);

    struct kv_matrix keys = key_matrix(group, head, state->codes);
    state->band_count = form_bands(group, block * KV_BLOCK_POSITIONS, state->bands);
    for (const struct band *band = state->bands; band < state->bands + state->band_count; band++) {
        multiply_kv(band->count, state->queries + band->first, &keys, state->weights + band->first);
        for (uint32_t q = band->first; q < band->first + band->count; q++)
            weigh(state, q, band->seen, group->score_scale, scales);
    }
    state->values = value_matrix(group, head, next_head, state->codes);
}

/* Sets the state's sums. */
static void sum_values(struct attention_state *state, const struct band *band)
{
    state->values.depth = band->seen;
    multiply_kv(band->count, state->weights + band->first, &state->values, state->sums);
}

static void attend(const struct query_group *group, void *scratch)
{
    struct attention_state *state = scratch;
    uint32_t head_size = group->head_size, end = take_queries(group, state);
    for (uint32_t q = 0; q < QUERY_LIMIT; q++) {
        state->peaks[q] = state->block_peaks[q] = -INFINITY;
        state->totals[q] = state->block_totals[q] = 0;
    }
    for (uint32_t q = 0; q < group->query_count; q++)
        memset(state->outputs[q], 0, head_size * sizeof(float));

    for (uint32_t block = 0; block < end; block++) {
        weigh_block(group, state, block, end);
        join_totals(state, group->query_count);
        for (const struct band *band = state->bands; band < state->bands + state->band_count; band++) {
            sum_values(state, band);
            for (uint32_t i = 0, q = band->first; i < band->count; i++, q++)
                join_outputs(state->outputs[q], state->old_factors[q], state->sums[i], state->new_factors[q],
                             head_size);
        }
    }
    for (uint32_t q = 0; q < group->query_count; q++)
        conclude(group->kv_type, state->outputs[q], state->totals[q], head_size, group->queries[q].output);
}

static void attend_apart(const struct query_group *group, uint32_t first, uint32_t end, void *scratch)
{
    struct attention_state *state = scratch;
    uint32_t block_count = take_queries(group, state);
    end = MIN(end, block_count);
    for (uint32_t block = first; block < end; block++) {
        weigh_block(group, state, block, end);
        for (const struct band *band = state->bands; band < state->bands + state->band_count; band++) {
            sum_values(state, band);
            for (uint32_t i = 0, q = band->first; i < band->count; i++, q++) {
                struct partial *partial = partial_at(group->queries[q].partials, group->head_size, block - first);
                partial->peak = state->block_peaks[q];
                partial->total = state->block_totals[q];
                memcpy(partial->sums, state->sums[i], group->head_size * sizeof(float));
            }
        }
    }
}

/* softmax_join(), a block in each lane. */
static void join(enum kv_type type, struct partial *joined, struct partial *partials, uint32_t count,
                 uint32_t head_size, float *output)
{
    for (uint32_t done = 0; done < count; done += LANES) {
        struct partial *first = partial_at(partials, head_size, done);
        uint32_t lane_count = MIN(count - done, LANES);
        float old_factors[LANES] = {0}, new_factors[LANES] = {0};
        for (uint32_t i = 0; i < lane_count; i++) {
            float old_peak = joined->peak, new_peak = partial_at(first, head_size, i)->peak;
            joined->peak = new_peak > old_peak ? new_peak : old_peak;
            old_factors[i] = old_peak - joined->peak;
            new_factors[i] = new_peak - joined->peak;
        }
        save(old_factors, exponentials(load(old_factors)));
        save(new_factors, exponentials(load(new_factors)));
        for (uint32_t i = 0; i < lane_count; i++) {
            const struct partial *partial = partial_at(first, head_size, i);
            joined->total = fmaf(joined->total, old_factors[i], partial->total * new_factors[i]);
            join_outputs(joined->sums, old_factors[i], partial->sums, new_factors[i], head_size);
        }
    }
    conclude(type, joined->sums, joined->total, head_size, output);
}
