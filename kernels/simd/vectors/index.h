/* An indexer's scores, with an entry in each lane. Include a vector layer first. */
#pragma once

#include <stdalign.h>

#include "kernels/simd/vectors/stored.h"

/* Lies in the thread's scratch memory. */
struct index_state {
    alignas(64) tile_row queries[INDEX_HEAD_LIMIT];
    tile_row products[TILE_QUERIES];
    uint16_t keys[HEAD_SIZE_LIMIT][KV_BLOCK_POSITIONS]; /* of several blocks, where each has too few for a tile */
};

_Static_assert(sizeof(struct index_state) <= KERNEL_SCRATCH_BYTES, "an indexer fits the scratch memory");

/* The keys of `count` blocks, which have up to KV_BLOCK_POSITIONS entries together. */
static struct tile_matrix keys_of_blocks(const struct entries *entries, uint8_t *const *blocks, uint32_t count,
                                         struct index_state *state)
{
    uint32_t slot_count = entry_slot_count(entries->ratio);
    const uint8_t *keys = count == 1 ? blocks[0] + entries->offset : (const uint8_t *)state->keys;
    for (uint32_t b = 0; count > 1 && b < count; b++) {
        const uint8_t *from = blocks[b] + entries->offset;
        for (uint32_t d = 0; d < entries->size; d++)
            for (uint32_t slot = 0; slot < slot_count; slot += HEAD_SIZE_UNIT, from += HEAD_SIZE_UNIT * ENTRY_HALF)
                memcpy(&state->keys[d][b * slot_count + slot], from, HEAD_SIZE_UNIT * ENTRY_HALF);
    }
    return (struct tile_matrix){
        keys, entries->size, count * slot_count, count == 1 ? slot_count : KV_BLOCK_POSITIONS, keys, 16};
}

static void score_keys(struct index_state *state, const struct tile_matrix *keys, const float *weights,
                       uint32_t head_count, float *scores)
{
    memset(scores, 0, keys->width * sizeof *scores);
    for (uint32_t head = 0, height; head < head_count; head += height) {
        height = band_height(head_count - head);
        multiply_kv(ENTRY_HALF, height, state->queries[head], keys, state->products[0]);
        for (size_t at = 0; at < keys->width; at += LANES) {
            floats sum = load(scores + at);
            for (uint32_t i = 0; i < height; i++)
                sum = fused(splat(weights[head + i]), larger(splat(0), load(state->products[i] + at)), sum);
            save(scores + at, sum);
        }
    }
}

static void score_entries(const struct choosing *choosing, uint32_t row, uint32_t first, uint32_t end, void *scratch)
{
    struct index_state *state = scratch;
    const struct entries *entries = &choosing->entries;
    uint8_t *const *blocks = entries->blocks + choosing->places[row].first_block;
    size_t first_head = (size_t)row * choosing->head_count;
    for (size_t head = 0; head < choosing->head_count; head++)
        memcpy(state->queries[head], choosing->queries + (first_head + head) * entries->size,
               entries->size * sizeof(float));
    for (uint32_t block = first, count; block < end; block += count) {
        count = MIN(end - block, entries->ratio);
        struct tile_matrix keys = keys_of_blocks(entries, blocks + block, count, state);
        if (block + count < end)
            keys.next = blocks[block + count] + entries->offset;
        score_keys(state, &keys, choosing->weights + first_head, choosing->head_count,
                   choosing->scores + (size_t)row * choosing->score_stride +
                       (size_t)block * entry_slot_count(entries->ratio));
    }
}
