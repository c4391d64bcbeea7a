/* Attention for a group of queries, a block of positions at a time. Include a vector layer first. */
#pragma once

#include <stdalign.h>

#include "kernels/simd/vectors/tiles.h"

enum { BLOCK_VECTORS = KV_BLOCK_POSITIONS / LANES };

/* Lies in the thread's scratch memory. Every array but `sums` has an entry for each query. */
struct attention_state {
    alignas(64) tile_row queries[QUERY_LIMIT];
    tile_row outputs[QUERY_LIMIT];
    float peaks[QUERY_LIMIT], totals[QUERY_LIMIT];

    /* Of the current block alone. */
    tile_row weights[QUERY_LIMIT], sums[TILE_QUERIES];
    float block_peaks[QUERY_LIMIT], block_totals[QUERY_LIMIT];
    float old_factors[QUERY_LIMIT], new_factors[QUERY_LIMIT];
};

_Static_assert(sizeof(struct attention_state) <= KERNEL_SCRATCH_BYTES, "attention fits the scratch memory");

/* Neighbouring queries that share a tile. They see equally many of a block's positions, so none of them ever meets a
 * value beyond its own position: even a weight of 0 would not silence a NaN there. */
struct band {
    uint32_t first, count, seen;
};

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

/* Turns one query's scores into weights, and notes their peak and their total. */
static void weigh(struct attention_state *state, uint32_t q, uint32_t seen, float score_scale)
{
    static const float lane_numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    floats scores[BLOCK_VECTORS], peaks = splat(-INFINITY), totals[SUM_VECTORS] = {0};
    UNROLLED
    for (int v = 0; v < BLOCK_VECTORS; v++) {
        scores[v] = load(state->weights[q] + v * LANES) * score_scale;
        if (seen < KV_BLOCK_POSITIONS)
            scores[v] = if_less(load(lane_numbers), splat((float)seen - v * LANES), scores[v], splat(-INFINITY));
        peaks = larger(scores[v], peaks);
    }
    float peak = largest_lane(peaks);
    UNROLLED
    for (int v = 0; v < BLOCK_VECTORS; v++) {
        floats weights = exponentials(scores[v] - peak);
        save(state->weights[q] + v * LANES, weights);
        totals[v % SUM_VECTORS] += weights;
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

static void join_outputs(struct attention_state *state, struct band band, uint32_t head_size)
{
    for (uint32_t i = 0, q = band.first; i < band.count; i++, q++) {
        floats old_factor = splat(state->old_factors[q]), new_factor = splat(state->new_factors[q]);
        float *output = state->outputs[q];
        for (size_t d = 0; d < head_size; d += LANES)
            save(output + d, fused(load(output + d), old_factor, load(state->sums[i] + d) * new_factor));
    }
}

static const uint16_t *keys_of(const struct query_group *group, uint32_t block)
{
    return (const void *)(group->blocks[block] + group->head_offset);
}

static void attend_block(const struct query_group *group, struct attention_state *state, uint32_t block,
                         const uint16_t *next_keys)
{
    uint32_t head_size = group->head_size;
    const uint16_t *keys = keys_of(group, block), *values = keys + head_size * KV_BLOCK_POSITIONS;
    struct band bands[QUERY_LIMIT];
    const struct band *end = bands + form_bands(group, block * KV_BLOCK_POSITIONS, bands);

    for (const struct band *band = bands; band < end; band++) {
        struct half_matrix matrix = {keys, KV_BLOCK_POSITIONS, head_size, KV_BLOCK_POSITIONS, values};
        multiply_halves(band->count, state->queries + band->first, &matrix, state->weights + band->first);
        for (uint32_t q = band->first; q < band->first + band->count; q++)
            weigh(state, q, band->seen, group->score_scale);
    }
    join_totals(state, group->query_count);
    for (const struct band *band = bands; band < end; band++) {
        struct half_matrix matrix = {values, head_size, band->seen, head_size, next_keys};
        multiply_halves(band->count, state->weights + band->first, &matrix, state->sums);
        join_outputs(state, *band, head_size);
    }
}

static void attend(const struct query_group *group, void *scratch)
{
    struct attention_state *state = scratch;
    for (uint32_t q = 0; q < QUERY_LIMIT; q++) {
        state->peaks[q] = state->block_peaks[q] = -INFINITY;
        state->totals[q] = state->block_totals[q] = 0;
    }
    uint32_t last_block = 0;
    for (uint32_t q = 0; q < group->query_count; q++) {
        memcpy(state->queries[q], group->queries[q].vector, group->head_size * sizeof(float));
        memset(state->outputs[q], 0, group->head_size * sizeof(float));
        last_block = MAX(last_block, group->queries[q].position / KV_BLOCK_POSITIONS);
    }
    for (uint32_t block = 0; block <= last_block; block++)
        attend_block(group, state, block, keys_of(group, MIN(block + 1, last_block)));
    for (uint32_t q = 0; q < group->query_count; q++)
        for (size_t d = 0; d < group->head_size; d += LANES)
            save(group->queries[q].output + d, load(state->outputs[q] + d) / state->totals[q]);
}
