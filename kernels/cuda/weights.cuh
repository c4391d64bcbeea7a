/* The readers that products are generated from. Each tells the form of its input, and reads a row of a matrix: a weight
 * at a time if that form is FORM_F32, and otherwise a slice at a time. */
#pragma once

#include "kernels/cuda/codebooks.cuh"

struct stored_row {
    const uint8_t *bytes, *scales;
};

/* matrix_row() and scale_row(), which device code cannot call. */
DEVICE stored_row row_of(const matrix &matrix, uint32_t row)
{
    const scales &grid = matrix.scales;
    return {(const uint8_t *)matrix.data + row * matrix.row_bytes,
            (const uint8_t *)grid.data + (size_t)((grid.rows_before + row) >> grid.row_shift) * grid.row_bytes};
}

/* scale_value() of the scale that a column has. */
DEVICE float scale_at(const scales &grid, stored_row row, uint32_t column)
{
    uint32_t cell = column >> grid.column_shift;
    switch (grid.type) {
    case SCALE_F32:
        return float_weight(TYPE_F32, row.scales, cell);
    case SCALE_F16:
        return widen_half(load_u16(row.scales + 2 * cell));
    case SCALE_BF16:
        return float_weight(TYPE_BF16, row.scales, cell);
    case SCALE_E8M0:
        return 2 * half_of_e8m0(row.scales[cell]);
    default:
        float scale = e4m3_to_float(row.scales[cell]), factor = float_weight(TYPE_F32, (const uint8_t *)grid.factor, 0);
        return grid.factor_divides ? scale / factor : scale * factor;
    }
}

#define TYPE_FACT static __host__ __device__ __forceinline__ constexpr

/* The types that take input of a form, a bit each. */
#define AS_BIT(name, id, weights, bytes, form) | (uint32_t)(form == FORM) << TYPE_##name
template <input_form FORM> constexpr uint32_t FORM_TYPES = 0 WEIGHT_TYPES(AS_BIT);
#undef AS_BIT

TYPE_FACT input_form form_of(weight_type type)
{
    return FORM_TYPES<FORM_Q256> >> type & 1 ? FORM_Q256 : FORM_TYPES<FORM_Q32> >> type & 1 ? FORM_Q32 : FORM_F32;
}

template <weight_type... TYPES> TYPE_FACT bool is_among(weight_type type)
{
    return (... | (1u << TYPES)) >> type & 1;
}

TYPE_FACT bool has_minimums(weight_type type)
{
    return is_among<TYPE_Q4_1, TYPE_Q5_1, TYPE_Q2_K, TYPE_Q4_K, TYPE_Q5_K>(type);
}

/* Whether groups 2i and 2i + 1 of a block of 256 always have the same scale. */
TYPE_FACT bool pairs_share_scales(weight_type type)
{
    return is_among<TYPE_Q4_K, TYPE_Q5_K, TYPE_IQ4_XS, TYPE_IQ3_S, TYPE_IQ3_XXS, TYPE_IQ2_XXS, TYPE_IQ1_S>(type);
}

template <weight_type TYPE, unsigned BLOCK_WEIGHTS, unsigned BLOCK_BYTES> struct reader {
    static constexpr input_form FORM = form_of(TYPE);
    static constexpr unsigned BLOCK_SLICES = BLOCK_WEIGHTS / SLICE_WEIGHTS;
    static constexpr bool HAS_MINIMUMS = has_minimums(TYPE), HAS_SCALES = TYPE >= GGUF_TYPE_COUNT;

    DEVICE float read_float(const matrix &matrix, stored_row row, uint32_t column)
    {
        if (TYPE == TYPE_F32)
            return __ldg((const float *)row.bytes + column);
        if (TYPE == TYPE_F16 || TYPE == TYPE_BF16) {
            uint16_t bits = __ldg((const uint16_t *)row.bytes + column);
            return TYPE == TYPE_F16 ? widen_half(bits) : float_from_bits((uint32_t)bits << 16);
        }
        float scale = scale_at(matrix.scales, row, column);
        if (TYPE == TYPE_FP8)
            return e4m3_to_float(__ldg(row.bytes + column)) * scale;
        uint32_t nibble = bit_fields(__ldg(row.bytes + column / 2), 4, column % 2);
        return (nibble & 8 ? -0.5f : 0.5f) * (float)(int8_t)levels_of<E2M1_LEVELS>(nibble & 7).low * scale;
    }

    /* Slice `index` of a row, with its groups counted from the row's start. */
    DEVICE slice read_slice(const matrix &matrix, stored_row row, uint32_t index)
    {
        uint32_t block = index / BLOCK_SLICES;
        slice slice = unpack<TYPE>(row.bytes + block * BLOCK_BYTES, index % BLOCK_SLICES);
        for (unsigned &group : slice.groups)
            group += block * BLOCK_SLICES * SLICE_GROUPS;
        if (TYPE == TYPE_MXFP4_PACKED)
            slice.d = half_of_e8m0(row.scales[index * SLICE_WEIGHTS >> matrix.scales.column_shift]);
        if (TYPE == TYPE_INT4_PACKED || TYPE == TYPE_INT8_PACKED)
            slice.d = scale_at(matrix.scales, row, index * SLICE_WEIGHTS);
        return slice;
    }

    /* Slices do not lie in order within a block, but all of a block's together cover it. */
    DEVICE void prefetch_slice(stored_row row, uint32_t index)
    {
        prefetch(row.bytes + index * BLOCK_BYTES / BLOCK_SLICES);
    }
};

/* These call `use` with the reader of a type. */
#define READER_CASE(name, id, weights, bytes, form) \
    case TYPE_##name:                               \
        return use(reader<TYPE_##name, weights, bytes>());

template <typename Use> DEVICE void with_float_reader(weight_type type, Use use)
{
    switch (type) {
        FLOAT_TYPES(READER_CASE)
        SCALED_FLOAT_TYPES(READER_CASE)
    default:
        __trap();
    }
}

template <typename Use> DEVICE void with_quantized_reader(weight_type type, Use use)
{
    switch (type) {
        QUANTIZED_TYPES(READER_CASE)
    default:
        __trap();
    }
}

#undef READER_CASE

template <typename Use> DEVICE void with_reader(weight_type type, Use use)
{
    if (form_of(type) == FORM_F32)
        with_float_reader(type, use);
    else
        with_quantized_reader(type, use);
}

/* The part of chain_block() that needs no order. fmaf(input_scale, term, total) completes it. */
DEVICE float block_term(bool has_minimums, float d, float sum, float dmin, int min_sum)
{
    return has_minimums ? fmaf(-dmin, (float)min_sum, d * sum) : d * sum;
}
