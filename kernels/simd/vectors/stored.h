/* Writes keys and values in each KV type, and reads them back as matrices for the tiles. Include a vector layer first.
 */
#pragma once

#include "kernels/simd/vectors/hadamard.h"
#include "kernels/simd/vectors/latent.h"
#include "kernels/simd/vectors/tiles.h"

static void store_as_halves(uint16_t *keys, uint32_t slot, const float *key, const float *value, uint32_t head_size)
{
    uint16_t *values = keys + head_size * KV_BLOCK_POSITIONS;
    for (size_t d = 0; d < head_size; d += LANES) {
        uint16_t halves[LANES];
        store_halves(halves, load(key + d));
        UNROLLED
        for (size_t i = 0; i < LANES; i++)
            keys[(d + i) * KV_BLOCK_POSITIONS + slot] = halves[i];
        store_halves(values + slot * head_size + d, load(value + d));
    }
}

/* Infinity if any value is not finite. */
static float largest_magnitude(const float *values, uint32_t count)
{
    floats peaks = splat(0), faults = splat(0);
    for (size_t i = 0; i < count; i += LANES) {
        floats x = load(values + i);
        peaks = larger(magnitudes(x), peaks);
        faults = fused(x, splat(0), faults);
    }
    return largest_lane(if_less(faults, splat(1), peaks, splat(INFINITY)));
}

static void pack_nibbles(uint8_t *codes, uint32_t byte_count)
{
    const uint64_t kept = KV_Q4_KEPT * UINT64_C(0x0101010101010101);
    for (size_t at = 0; at < byte_count; at += sizeof kept) {
        uint64_t lower, upper;
        memcpy(&lower, codes + at, sizeof lower);
        memcpy(&upper, codes + byte_count + at, sizeof upper);
        lower = (lower & kept) >> 4 | (upper & kept);
        memcpy(codes + at, &lower, sizeof lower);
    }
}

/* Leaves a key's or value's bytes at the start of `codes`, and returns its scale. */
static float encode(enum kv_type type, const float *vector, uint32_t head_size, uint8_t codes[HEAD_SIZE_LIMIT])
{
    float turned[HEAD_SIZE_LIMIT], nudge = kv_type_infos[type].nudge;
    hadamard(turned, vector, head_size);
    struct input_scale scale = input_scale(float_bits(largest_magnitude(turned, head_size)));
    for (size_t d = 0; d < head_size; d += LANES)
        store_codes(codes + d, larger(load(turned + d) * scale.inverse + nudge, splat(INT8_MIN)));
    if (type == KV_Q4)
        pack_nibbles(codes, head_size / 2);
    return scale.scale;
}

static void store_entry(enum kv_type type, struct entry entry, const float *vector, uint32_t size)
{
    if (!entry.scale) {
        for (size_t d = 0; d < size; d += LANES)
            store_halves((uint16_t *)(void *)entry.vector + d, load(vector + d));
        return;
    }
    uint8_t codes[HEAD_SIZE_LIMIT] = {0};
    *entry.scale = encode(type, vector, size, codes);
    memcpy(entry.vector, codes, entry_bytes(type, size));
}

static void store(enum kv_type type, void *head, uint32_t slot, const float *key, const float *value,
                  uint32_t head_size)
{
    if (!value) {
        store_entry(type, entry_in_part(head, slot, KV_BLOCK_POSITIONS, type, head_size), key, head_size);
        return;
    }
    if (!kv_is_coded(type)) {
        store_as_halves(head, slot, key, value, head_size);
        return;
    }
    uint8_t *keys = head, *values = keys + kv_values_offset(type, head_size), codes[HEAD_SIZE_LIMIT] = {0};
    float *scales = (void *)(keys + kv_scales_offset(type, head_size));
    size_t byte_count = head_size * kv_type_infos[type].bits / 8;
    scales[slot] = encode(type, key, head_size, codes);
    for (size_t i = 0; i < byte_count; i++)
        keys[i * KV_BLOCK_POSITIONS + slot] = codes[i];
    scales[KV_BLOCK_POSITIONS + slot] = encode(type, value, head_size, codes);
    memcpy(values + slot * byte_count, codes, byte_count);
}

/* For a block's keys and values, where the tiles cannot take them as they are stored. */
struct block_buffers {
    alignas(64) uint8_t keys[KV_BLOCK_POSITIONS * HEAD_SIZE_LIMIT * ENTRY_HALF];
    uint8_t values[KV_BLOCK_POSITIONS * HEAD_SIZE_LIMIT + sizeof(words)]; /* unpack_nibbles() writes beyond them */
};

/* One KV head's part of a block, ready for the tiles. */
struct block_view {
    enum entry_type type;
    struct tile_matrix keys, values;
    const float *key_scales, *value_scales; /* NULL for a type that has none */
};

static inline void widen_nibbles(uint8_t *codes, const uint8_t *packed, size_t byte_count, int shift)
{
    for (size_t at = 0; at < byte_count; at += sizeof(words)) {
        words bytes;
        memcpy(&bytes, packed + at, sizeof bytes);
        bytes = (bytes << shift & KV_Q4_KEPT * 0x01010101U) | KV_Q4_MIDDLE * 0x01010101U;
        memcpy(codes + at, &bytes, sizeof bytes);
    }
}

/* Each run of bytes yields its lower halves and then its upper. Whole vectors may overshoot a run: they read no further
 * than the scales, and what they write is overwritten next. */
static void unpack_nibbles(uint8_t *codes, const uint8_t *packed, uint32_t run_count, size_t run_bytes)
{
    for (uint32_t run = 0; run < run_count; run++, packed += run_bytes, codes += 2 * run_bytes) {
        widen_nibbles(codes, packed, run_bytes, 4);
        widen_nibbles(codes + run_bytes, packed, run_bytes, 0);
    }
}

static const uint8_t *whole_values(const struct query_group *group, const uint8_t *stored,
                                   struct block_buffers *buffers)
{
    if (group->kv_type != KV_Q4)
        return stored;
    unpack_nibbles(buffers->values, stored, KV_BLOCK_POSITIONS, group->head_size / 2);
    return buffers->values;
}

static size_t scales_offset(const struct query_group *group)
{
    return (group->latent_size ? kv_values_offset : kv_scales_offset)(group->kv_type, group->head_size);
}

/* Sets all but the values of a head that has its own: view_values() does, once they have been fetched. */
static void view_keys(const struct query_group *group, const uint8_t *head, const uint8_t *next_head,
                      struct block_buffers *buffers, struct block_view *view)
{
    uint32_t head_size = group->head_size, bits = kv_type_infos[group->kv_type].bits;
    size_t key_bytes = kv_values_offset(group->kv_type, head_size);
    *view = (struct block_view){
        .type = ENTRY_HALF,
        .keys = {head, head_size, KV_BLOCK_POSITIONS, KV_BLOCK_POSITIONS, head + key_bytes, bits},
        .values = {NULL, KV_BLOCK_POSITIONS, value_size_of(head_size, group->latent_size), head_size, next_head, bits},
    };
    if (kv_is_coded(group->kv_type)) {
        view->type = ENTRY_CODE;
        view->key_scales = (const void *)(head + scales_offset(group));
        view->value_scales = view->key_scales + (group->latent_size ? 0 : KV_BLOCK_POSITIONS);
        fetch_lines(next_head + scales_offset(group), 2 * sizeof(float) * KV_BLOCK_POSITIONS);
    }
    if (group->latent_size) {
        view->values.entries = whole_values(group, head, buffers);
        transpose_block(view->type, buffers->keys, view->values.entries, head_size);
        view->keys.entries = buffers->keys;
        view->keys.next = next_head;
    } else if (group->kv_type == KV_Q4) {
        unpack_nibbles(buffers->keys, head, 1, key_bytes);
        view->keys.entries = buffers->keys;
    }
}

static void view_values(const struct query_group *group, const uint8_t *head, struct block_buffers *buffers,
                        struct block_view *view)
{
    if (!group->latent_size)
        view->values.entries = whole_values(group, head + kv_values_offset(group->kv_type, group->head_size), buffers);
}

static void multiply_kv(enum entry_type type, uint32_t row_count, const float *factors,
                        const struct tile_matrix *matrix, float *results)
{
    if (type == ENTRY_CODE)
        multiply_band(ENTRY_CODE, row_count, factors, matrix, results);
    else
        multiply_band(ENTRY_HALF, row_count, factors, matrix, results);
}
