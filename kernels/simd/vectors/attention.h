/* Attention for a group of queries, a block of positions at a time. Include a vector layer first. */
#pragma once

#include <stdalign.h>

#include "kernels/simd/vectors/stored.h"

enum { BLOCK_VECTORS = KV_BLOCK_POSITIONS / LANES };

/* Neighbouring queries that share a tile. They see the same of a block's positions, so none of them ever meets a value
 * that it may not see: even a weight of 0 would not silence a NaN there. */
struct band {
    uint32_t first, count;
    struct interval slots;
};

/* Lies in the thread's scratch memory. */
struct attention_state {
    alignas(64) tile_row queries[QUERY_LIMIT]; /* each followed by its weights for the current block */
    tile_row outputs[QUERY_LIMIT];
    float peaks[QUERY_LIMIT], totals[QUERY_LIMIT];

    /* Of the current block alone. */
    tile_row sums[TILE_QUERIES];
    float block_peaks[QUERY_LIMIT], block_totals[QUERY_LIMIT];
    float old_factors[QUERY_LIMIT], new_factors[QUERY_LIMIT];
    struct block_buffers buffers;
    struct block_view view;
    struct band bands[QUERY_LIMIT];
    uint32_t band_count;
};

_Static_assert(sizeof(struct attention_state) <= KERNEL_SCRATCH_BYTES, "attention fits the scratch memory");

static float *weights_of(struct attention_state *state, uint32_t q)
{
    return (float *)state->queries + q * TILE_ROW_FLOATS + HEAD_SIZE_LIMIT;
}

static bool sees_just(const struct query_group *group, uint32_t q, uint32_t block, struct interval slots)
{
    struct interval seen = slots_seen(group->queries[q].position, group->window, block);
    return seen.first == slots.first && seen.end == slots.end;
}

/* Leaves out the queries that see none of this block. Returns the number of bands. */
static uint32_t form_bands(const struct query_group *group, uint32_t block, struct band *bands)
{
    uint32_t band_count = 0;
    for (uint32_t q = 0, end; q < group->query_count; q = end) {
        struct interval slots = slots_seen(group->queries[q].position, group->window, block);
        for (end = q + 1; end < group->query_count && sees_just(group, end, block, slots);)
            end++;
        for (; slots.first < slots.end && q < end; q += bands[band_count++].count)
            bands[band_count] = (struct band){q, band_height(end - q), slots};
    }
    return band_count;
}

/* What a relation adds to the scores of LANES positions, the first of them at that distance. */
static floats related(const struct query_group *group, const float *vector, int64_t distance)
{
    int64_t reach = group->reach, first = reach - 1 - distance;
    floats sum = splat(0);
    if (first >= 0 && first + LANES <= reach) {
        for (int j = 0; j < RELATION_SIZE; j++)
            sum = fused(splat(vector[j]), load(group->relation_table + j * reach + first), sum);
        return sum;
    }
    int64_t start = MAX(first, 0), end = MIN(first + LANES, reach);
    for (int j = 0; start < end && j < RELATION_SIZE; j++) {
        float some[LANES] = {0};
        memcpy(some + (start - first), group->relation_table + j * reach + start,
               (size_t)(end - start) * sizeof(float));
        sum = fused(splat(vector[j]), load(some), sum);
    }
    return sum;
}

/* Turns one query's scores into weights, and notes their peak and their total. The weights then take in any scales of
 * the values. */
static void weigh(const struct query_group *group, struct attention_state *state, uint32_t q, uint32_t block,
                  struct interval slots)
{
    static const float lane_numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const float *key_scales = state->view.key_scales, *value_scales = state->view.value_scales;
    const struct query *query = &group->queries[q];
    float *row = weights_of(state, q), score_scale = group->score_scale;
    floats scores[BLOCK_VECTORS], peaks = splat(-INFINITY), totals[SUM_VECTORS] = {0};
    UNROLLED
    for (int v = 0; v < BLOCK_VECTORS; v++) {
        scores[v] = load(row + v * LANES);
        if (key_scales)
            scores[v] *= load(key_scales + v * LANES);
        scores[v] *= score_scale;
        if (query->relation)
            scores[v] +=
                related(group, query->relation, (int64_t)query->position - block * KV_BLOCK_POSITIONS - v * LANES);
        if (slots.end - slots.first < KV_BLOCK_POSITIONS) {
            floats numbers = load(lane_numbers) + (float)(v * LANES);
            scores[v] = if_less(numbers, splat((float)slots.end), scores[v], splat(-INFINITY));
            scores[v] = if_less(numbers, splat((float)slots.first), splat(-INFINITY), scores[v]);
        }
        peaks = larger(scores[v], peaks);
    }
    float peak = largest_lane(peaks);
    UNROLLED
    for (int v = 0; v < BLOCK_VECTORS; v++) {
        floats weights = exponentials(scores[v] - peak);
        totals[v % SUM_VECTORS] += weights;
        if (value_scales)
            weights *= load(value_scales + v * LANES);
        save(row + v * LANES, weights);
    }
    state->block_peaks[q] = peak;
    state->block_totals[q] = join_sums(totals);
}

/* softmax_join(), a query in each lane. It leaves an empty block behind, which changes nothing when it is joined: only
 * such a block has a total below 1. */
static void join_totals(struct attention_state *state, uint32_t query_count)
{
    for (uint32_t q = 0; q < query_count; q += LANES) {
        floats old_peak = load(state->peaks + q), new_peak = load(state->block_peaks + q);
        floats old_total = load(state->totals + q), new_total = load(state->block_totals + q);
        floats peak = larger(new_peak, old_peak);
        floats old_factor = exponentials(old_peak - peak), new_factor = exponentials(new_peak - peak);
        floats total = fused(old_total, old_factor, new_total * new_factor);
        save(state->peaks + q, peak);
        save(state->totals + q, if_less(new_total, splat(1), old_total, total));
        save(state->old_factors + q, old_factor);
        save(state->new_factors + q, new_factor);
        save(state->block_peaks + q, splat(-INFINITY));
        save(state->block_totals + q, splat(0));
    }
}

/* softmax_joined() */
static void join_outputs(float *old_sums, float old_factor, const float *new_sums, float new_factor,
                         uint32_t value_size)
{
    for (size_t d = 0; d < value_size; d += LANES)
        save(old_sums + d, fused(load(old_sums + d), splat(old_factor), load(new_sums + d) * new_factor));
}

static void conclude(enum kv_type type, const float *sums, float total, uint32_t value_size, float *output)
{
    for (size_t d = 0; d < value_size; d += LANES)
        save(output + d, load(sums + d) / total);
    if (kv_is_coded(type))
        hadamard(output, output, value_size);
}

/* Returns the blocks that any of them sees. */
static struct interval take_queries(const struct query_group *group, struct attention_state *state)
{
    struct interval blocks = {UINT32_MAX, 0};
    for (uint32_t q = 0; q < group->query_count; q++) {
        if (kv_is_coded(group->kv_type))
            hadamard(state->queries[q], group->queries[q].vector, group->head_size);
        else
            memcpy(state->queries[q], group->queries[q].vector, group->head_size * sizeof(float));
        struct interval seen = blocks_seen(group->queries[q].position, group->window);
        blocks = (struct interval){MIN(blocks.first, seen.first), MAX(blocks.end, seen.end)};
    }
    return blocks;
}

/* Sets the state's view, bands, weights, block peaks and totals, for one of `blocks`. No other is fetched. */
static void weigh_block(const struct query_group *group, struct attention_state *state, uint32_t block,
                        struct interval blocks)
{
    struct block_view *view = &state->view;
    const uint8_t *head = head_in_block(group, block);
    /* Transposing goes down the columns, which no hardware prefetcher follows. */
    if (group->latent_size && block == blocks.first)
        fetch_lines(head, kv_latent_bytes(group->kv_type, group->head_size));
    view_keys(group, head, head_in_block(group, MIN(block + 1, blocks.end - 1)), &state->buffers, view);
    state->band_count = form_bands(group, block, state->bands);
    for (const struct band *band = state->bands; band < state->bands + state->band_count; band++) {
        multiply_kv(view->type, band->count, state->queries[band->first], &view->keys, weights_of(state, band->first));
        for (uint32_t q = band->first; q < band->first + band->count; q++)
            weigh(group, state, q, block, band->slots);
    }
    view_values(group, head, &state->buffers, view);
}

/* Sets the state's sums. */
static void sum_values(struct attention_state *state, const struct band *band)
{
    struct tile_matrix values = state->view.values;
    values.entries += (size_t)band->slots.first * values.stride * state->view.type;
    values.depth = band->slots.end - band->slots.first;
    multiply_kv(state->view.type, band->count, weights_of(state, band->first) + band->slots.first, &values,
                state->sums[0]);
}

static void attend(const struct query_group *group, void *scratch)
{
    struct attention_state *state = scratch;
    uint32_t value_size = value_size_of(group->head_size, group->latent_size);
    struct interval blocks = take_queries(group, state);
    for (uint32_t q = 0; q < QUERY_LIMIT; q++) {
        const float *sink = q < group->query_count ? group->queries[q].sink : NULL;
        state->peaks[q] = sink ? *sink : -INFINITY;
        state->totals[q] = sink ? 1 : 0;
        state->block_peaks[q] = -INFINITY;
        state->block_totals[q] = 0;
    }
    for (uint32_t q = 0; q < group->query_count; q++)
        memset(state->outputs[q], 0, value_size * sizeof(float));

    for (uint32_t block = blocks.first; block < blocks.end; block++) {
        weigh_block(group, state, block, blocks);
        join_totals(state, group->query_count);
        for (const struct band *band = state->bands; band < state->bands + state->band_count; band++) {
            sum_values(state, band);
            for (uint32_t i = 0, q = band->first; i < band->count; i++, q++)
                join_outputs(state->outputs[q], state->old_factors[q], state->sums[i], state->new_factors[q],
                             value_size);
        }
    }
    for (uint32_t q = 0; q < group->query_count; q++)
        conclude(group->kv_type, state->outputs[q], state->totals[q], value_size, group->queries[q].output);
}

static void attend_apart(const struct query_group *group, uint32_t first, uint32_t end, void *scratch)
{
    struct attention_state *state = scratch;
    uint32_t value_size = value_size_of(group->head_size, group->latent_size);
    struct interval blocks = take_queries(group, state);
    blocks = (struct interval){MAX(blocks.first, first), MIN(blocks.end, end)};
    for (uint32_t block = blocks.first; block < blocks.end; block++) {
        weigh_block(group, state, block, blocks);
        for (const struct band *band = state->bands; band < state->bands + state->band_count; band++) {
            sum_values(state, band);
            for (uint32_t i = 0, q = band->first; i < band->count; i++, q++) {
                struct partial *partial = partial_at(group->queries[q].partials, value_size, block - first);
                partial->peak = state->block_peaks[q];
                partial->total = state->block_totals[q];
                memcpy(partial->sums, state->sums[i], value_size * sizeof(float));
            }
        }
    }
}

/* softmax_join(), a block in each lane. */
static void join(enum kv_type type, struct partial *joined, struct partial *partials, uint32_t count,
                 uint32_t value_size, float *output)
{
    for (uint32_t done = 0; done < count; done += LANES) {
        struct partial *first = partial_at(partials, value_size, done);
        uint32_t lane_count = MIN(count - done, LANES);
        float old_factors[LANES] = {0}, new_factors[LANES] = {0};
        for (uint32_t i = 0; i < lane_count; i++) {
            float old_peak = joined->peak, new_peak = partial_at(first, value_size, i)->peak;
            joined->peak = new_peak > old_peak ? new_peak : old_peak;
            old_factors[i] = old_peak - joined->peak;
            new_factors[i] = new_peak - joined->peak;
        }
        save(old_factors, exponentials(load(old_factors)));
        save(new_factors, exponentials(load(new_factors)));
        for (uint32_t i = 0; i < lane_count; i++) {
            const struct partial *partial = partial_at(first, value_size, i);
            joined->total = fmaf(joined->total, old_factors[i], partial->total * new_factors[i]);
            join_outputs(joined->sums, old_factors[i], partial->sums, new_factors[i], value_size);
        }
    }
    conclude(type, joined->sums, joined->total, value_size, output);
}
