/* Reads a block of any quantized type through that type's description. */
#pragma once

#include "kernels/simd/products/codebook_types.h"
#include "kernels/simd/products/inputs.h"
#include "kernels/simd/products/scales.h"

enum { GROUP_LIMIT = 16 };

/* A header in the form that the products take. */
struct factors {
    floats d, negative_dmin;
    ints scales[GROUP_LIMIT];
    shorts sum_factors[GROUP_LIMIT / 2]; /* for the input's sums: minimums, or else -bias · scale */
};

/* LANES rows of a matrix. */
struct lanes {
    const struct matrix *weights;
    uint32_t first_row;
    const uint8_t *rows[LANES];
    struct scale_window window;
};

INLINE struct format completed(struct format format, enum weight_type type, unsigned block_weights,
                               unsigned block_bytes)
{
    format.type = type;
    format.block_weights = block_weights;
    format.block_bytes = block_bytes;
    if (format.code_limit == SIGNED_BYTES)
        format.bias = SIGNED_BYTE_BIAS;
    return format;
}

INLINE words codes_at(struct format format, struct block block, unsigned quad)
{
#define AS_CASE(name, ...) \
    case TYPE_##name:      \
        return name##_codes(format, block, quad * QUAD_WEIGHTS);
#define AS_CODEBOOK_CASE(name, ...) \
    case TYPE_##name:               \
        return leveled(format, LEVELS(name##_LEVELS), block.octets[quad / 2], quad % 2);
    switch (format.type) {
        COMMON_TYPES(AS_CASE)
        // NOLINTNEXTLINE(bugprone-branch-clone): some types have the same levels
        FURTHER_TYPES(AS_CASE) PACKED_TYPES(AS_CASE) CODEBOOK_TYPES(AS_CODEBOOK_CASE) default : __builtin_unreachable();
    }
#undef AS_CASE
#undef AS_CODEBOOK_CASE
}

/* Bytes `which` and `which` + 2 of each lane, with their signs. */
INLINE shorts byte_pairs(words quad, unsigned which)
{
    return (shorts)(which ? quad : quad << 8) >> 8;
}

INLINE unsigned header_count(struct format format)
{
    return format.group_weights ? format.block_weights / format.group_weights / 4 : 1;
}

INLINE void unpack_header(struct format format, struct header header, unsigned k, struct factors *factors)
{
    if (k == 0)
        factors->d = header.d;
    if (k == 0 && format.has_minimums)
        factors->negative_dmin = -header.dmin;
    if (!format.group_weights)
        return;
    UNROLL
    for (unsigned i = 0; i < 4; i++) {
        unsigned g = 4 * k + i;
        shorts scales = byte_pairs(header.scales, g % 2);
        factors->scales[g] = scale_from(format, scales, g / 2 % 2);
        if (g % 4 < 2)
            factors->sum_factors[paired_place(g) / 2] =
                format.has_minimums ? byte_pairs(header.minimums, g % 2) : scales * (int16_t)-format.bias;
    }
}

#define FORMAT_OF(name, block_weights, block_bytes) completed(name##_format, TYPE_##name, block_weights, block_bytes)

#define UNPACK_HEADERS(name, format, block, factors)    \
    UNROLL                                              \
    for (unsigned k = 0; k < header_count(format); k++) \
    unpack_header(format, name##_header(block, k), k, factors)

/* Makes NAME_read(lanes, b, room, factors), which returns block `b` as codes_at() takes it. */
#define AS_PLAIN_READER(name, id, block_weights, block_bytes, form)                                      \
    INLINE struct block name##_read(struct lanes *lanes, size_t b, words *room, struct factors *factors) \
    {                                                                                                    \
        struct format format = FORMAT_OF(name, block_weights, block_bytes);                              \
        struct block block = transpose_block(format, lanes->rows, b, room);                              \
        UNPACK_HEADERS(name, format, block, factors);                                                    \
        return block;                                                                                    \
    }
#define AS_PACKED_READER(name, id, block_weights, block_bytes, form)                                              \
    INLINE struct block name##_read(struct lanes *lanes, size_t b, words *room, struct factors *factors)          \
    {                                                                                                             \
        struct format format = FORMAT_OF(name, block_weights, block_bytes);                                       \
        factors->d = scales_apart(format, lanes->weights, lanes->first_row, b * (block_weights), &lanes->window); \
        return transpose_block(format, lanes->rows, b, room);                                                     \
    }
/* Looking up is long, so all loops share one copy of it. The indices are stored well before they are read singly. */
#define AS_CODEBOOK_READER(name, id, block_weights, block_bytes, form)                                                 \
    static __attribute__((noinline)) void name##_look_up(const uint8_t *const *rows, size_t b, words *restrict octets, \
                                                         struct factors *restrict factors)                             \
    {                                                                                                                  \
        words room[BLOCK_WORD_LIMIT], indices[BLOCK_OCTET_LIMIT], found[2] = {0};                                      \
        struct format format = FORMAT_OF(name, block_weights, block_bytes);                                            \
        struct block block = transpose_block(format, rows, b, room);                                                   \
        UNROLL                                                                                                         \
        for (unsigned n = 0; n < index_pair_count(name##_CODEBOOK); n++)                                               \
            indices[n] = name##_indices(block, n);                                                                     \
        __asm__("" : "+m"(indices));                                                                                   \
        UNPACK_HEADERS(name, format, block, factors);                                                                  \
        UNROLL                                                                                                         \
        for (unsigned n = 0; n < BLOCK_OCTET_LIMIT; n++)                                                               \
            octets[n] = octet_levels(name##_CODEBOOK, indices, n, found) | name##_signs(block, n);                     \
    }                                                                                                                  \
    INLINE struct block name##_read(struct lanes *lanes, size_t b, words *room, struct factors *factors)               \
    {                                                                                                                  \
        name##_look_up(lanes->rows, b, room, factors);                                                                 \
        return (struct block){.octets = room};                                                                         \
    }
COMMON_TYPES(AS_PLAIN_READER)
FURTHER_TYPES(AS_PLAIN_READER)
PACKED_TYPES(AS_PACKED_READER)
CODEBOOK_TYPES(AS_CODEBOOK_READER)

INLINE void find_lanes(const struct matrix *weights, uint32_t first_row, struct lanes *lanes)
{
    lanes->weights = weights;
    lanes->first_row = first_row;
    lanes->window.offset = SIZE_MAX;
    find_rows(weights, first_row, LANES, lanes->rows);
}

INLINE struct block read_block(struct format format, struct lanes *lanes, size_t b, words room[BLOCK_WORD_LIMIT],
                               struct factors *factors)
{
#define AS_CASE(name, ...) \
    case TYPE_##name:      \
        return name##_read(lanes, b, room, factors);
    switch (format.type) {
        QUANTIZED_TYPES(AS_CASE)
    default:
        __builtin_unreachable();
    }
#undef AS_CASE
}
