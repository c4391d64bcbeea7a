/* The types that keys and values are kept in, and how a block lays them out.
 *
 * A block of KV_BLOCK_POSITIONS positions has a part for each layer and, within it, for each KV head: its keys as
 * [head_size][position], then its values as [position][head_size]. No byte belongs to two positions.
 *
 * KV_F16 has halves there. The other types are coded: a key or value is turned by the Walsh-Hadamard transform, which
 * spreads its outliers over all dimensions, and becomes int8 codes with one scale. The scales follow the values, as
 * floats: those of the keys, then those of the values. KV_Q4 keeps only the upper four bits of each code, those of
 * dimension d in the lower half of a byte and those of d + head_size / 2 in the upper. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { KV_BLOCK_POSITIONS = 64, HEAD_SIZE_UNIT = 16, HEAD_SIZE_LIMIT = 576 };

enum kv_type { KV_F16, KV_Q8, KV_Q4, KV_TYPE_COUNT };

struct kv_type_info {
    const char *name;
    unsigned bits; /* for each dimension */
    float nudge;   /* added before a code is rounded, so that cutting it short leaves no bias */
};

extern const struct kv_type_info kv_type_infos[KV_TYPE_COUNT];

/* KV_TYPE_COUNT if there is none. */
enum kv_type kv_type_named(const char *name);

/* A code of KV_Q4 is read with the middle of the lost range in its lower bits. */
enum { KV_Q4_KEPT = 0xf0, KV_Q4_MIDDLE = 0x08 };

static inline bool kv_is_coded(enum kv_type type)
{
    return type != KV_F16;
}

/* These two count bytes from the start of a KV head's part. */
static inline size_t kv_values_offset(enum kv_type type, uint32_t head_size)
{
    return (size_t)KV_BLOCK_POSITIONS * head_size * kv_type_infos[type].bits / 8;
}

static inline size_t kv_scales_offset(enum kv_type type, uint32_t head_size)
{
    return 2 * kv_values_offset(type, head_size);
}

static inline size_t kv_head_bytes(enum kv_type type, uint32_t head_size)
{
    return kv_scales_offset(type, head_size) + (kv_is_coded(type) ? 2 * sizeof(float) * KV_BLOCK_POSITIONS : 0);
}

/* A latent head is keys alone, laid out as values are, and then their scales. */
static inline size_t kv_latent_bytes(enum kv_type type, uint32_t head_size)
{
    return kv_head_bytes(type, head_size) / 2;
}

/* The blocks that a window can touch while one block is filled. */
static inline uint32_t kv_ring_blocks(uint32_t window)
{
    return (window - 1 + KV_BLOCK_POSITIONS - 1) / KV_BLOCK_POSITIONS + 1;
}

/* The transform takes a head in runs, each the largest power of two that fits in the `left` dimensions. */
static inline uint32_t hadamard_run(uint32_t left)
{
    return UINT32_C(1) << (31 - __builtin_clz(left));
}
