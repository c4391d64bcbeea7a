/* The readers that products are generated from. Each tells the form of its input, and reads a row of a matrix: a weight
 * at a time if that form is FORM_F32, and otherwise a slice at a time. */
#pragma once

#include "kernels/cuda/slices.cuh"

/* The first have kernels of their own. The second share one for each input form, which keeps the build short. */
#define OWN_KERNEL_TYPES(X) FLOAT_TYPES(X) COMMON_TYPES(X)
#define SHARED_KERNEL_TYPES(X) FURTHER_TYPES(X) PACKED_TYPES(X) SCALED_FLOAT_TYPES(X)
#define CARD_TYPES(X) OWN_KERNEL_TYPES(X) SHARED_KERNEL_TYPES(X)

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

template <weight_type TYPE> struct traits;
#define AS_TRAITS(name, id, weights, bytes, form)                               \
    template <> struct traits<TYPE_##name> {                                    \
        static constexpr unsigned BLOCK_WEIGHTS = weights, BLOCK_BYTES = bytes; \
        static constexpr input_form FORM = form;                                \
    };
CARD_TYPES(AS_TRAITS)
#undef AS_TRAITS

template <weight_type TYPE> struct one_type {
    static constexpr input_form FORM = traits<TYPE>::FORM;
    static constexpr unsigned BLOCK_SLICES = traits<TYPE>::BLOCK_WEIGHTS / SLICE_WEIGHTS;
    static constexpr bool UNROLLS = true; /* its code is short enough to be repeated */
    static constexpr bool HAS_MINIMUMS =
        TYPE == TYPE_Q4_1 || TYPE == TYPE_Q5_1 || TYPE == TYPE_Q2_K || TYPE == TYPE_Q4_K || TYPE == TYPE_Q5_K;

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
        return (nibble & 8 ? -0.5f : 0.5f) * (float)(int8_t)levels_of<E2M1_LEVELS>(nibble & 7) * scale;
    }

    /* Slice `index` of a row, with its groups counted from the row's start. */
    DEVICE slice read_slice(const matrix &matrix, stored_row row, uint32_t index)
    {
        uint32_t block = index / BLOCK_SLICES;
        slice slice = unpack<TYPE>(row.bytes + block * traits<TYPE>::BLOCK_BYTES, index % BLOCK_SLICES);
        for (unsigned &group : slice.groups)
            group += block * BLOCK_SLICES * SLICE_GROUPS;
        if (TYPE == TYPE_MXFP4_PACKED)
            slice.d = half_of_e8m0(row.scales[index * SLICE_WEIGHTS >> matrix.scales.column_shift]);
        if (TYPE == TYPE_INT4_PACKED)
            slice.d = scale_at(matrix.scales, row, index * SLICE_WEIGHTS);
        return slice;
    }
};

/* Whichever of the SHARED_KERNEL_TYPES with this form the matrix has. */
template <input_form INPUT_FORM> struct any_type {
    static constexpr input_form FORM = INPUT_FORM;
    static constexpr unsigned BLOCK_SLICES = (FORM == FORM_Q256 ? 256 : 32) / SLICE_WEIGHTS;
    static constexpr bool UNROLLS = false, HAS_MINIMUMS = true;

    template <typename Read> DEVICE auto by_type(weight_type type, Read read)
    {
#define READ_IF_MATCHING(name, id, weights, bytes, form) \
    if constexpr (form == FORM)                          \
        if (type == TYPE_##name)                         \
            return read(one_type<TYPE_##name>());
        SHARED_KERNEL_TYPES(READ_IF_MATCHING)
#undef READ_IF_MATCHING
        __builtin_unreachable();
    }

    DEVICE float read_float(const matrix &matrix, stored_row row, uint32_t column)
    {
        return by_type(matrix.type, [&](auto reader) { return reader.read_float(matrix, row, column); });
    }

    DEVICE slice read_slice(const matrix &matrix, stored_row row, uint32_t index)
    {
        return by_type(matrix.type, [&](auto reader) { return reader.read_slice(matrix, row, index); });
    }
};

/* Calls `use` with the reader of a type. */
template <typename Use> DEVICE void with_reader(weight_type type, Use use)
{
#define OWN_CASE(name, ...) \
    case TYPE_##name:       \
        return use(one_type<TYPE_##name>());
#define SHARED_FORM(name, id, weights, bytes, form) type == TYPE_##name ? form:
    switch (type) {
        OWN_KERNEL_TYPES(OWN_CASE)
    default:
        break;
    }
    switch (SHARED_KERNEL_TYPES(SHARED_FORM) FORM_COUNT) {
    case FORM_F32:
        return use(any_type<FORM_F32>());
    case FORM_Q32:
        return use(any_type<FORM_Q32>());
    case FORM_Q256:
        return use(any_type<FORM_Q256>());
    default:
        __trap();
    }
#undef OWN_CASE
#undef SHARED_FORM
}

/* The part of chain_block() that needs no order. fmaf(input_scale, term, total) completes it. */
template <typename Reader> DEVICE float block_term(float d, int sum, float dmin, int min_sum)
{
    float term = d * (float)sum;
    return Reader::HAS_MINIMUMS ? fmaf(-dmin, (float)min_sum, term) : term;
}
