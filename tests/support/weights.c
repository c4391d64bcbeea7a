#include "tests/support/weights.h"

#include <stdlib.h>

#include "io/base.h"
#include "kernels/unpack.h"

static uint64_t random_bits(uint64_t seed, size_t index)
{
    return scramble(scramble(seed) + index);
}

static float random_float(uint64_t seed, size_t index)
{
    return (float)(random_bits(seed, index) >> 40) * 0x1p-23f - 1.0f;
}

void random_floats(uint64_t seed, float *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        values[i] = random_float(seed, i);
}

/* A bound on a block's weights where its d is 1. */
static float largest_weight(enum weight_type type)
{
    const struct type_info *info = &type_infos[type];
    return type_is_float(type)                        ? 1
           : info->form == FORM_Q256                  ? 4096
           : type == TYPE_Q8_0 || type == TYPE_IQ4_NL ? 128
                                                      : 32;
}

/* Of E4M3's codes, those with all seven low bits set are NaN. */
static uint8_t finite_e4m3(uint8_t byte)
{
    return (byte & 0x7f) == 0x7f ? byte - 1 : byte;
}

void random_weights(uint64_t seed, enum weight_type type, void *weights, size_t weight_count)
{
    uint8_t *bytes = weights;
    size_t size = type_bytes(type, weight_count);
    for (size_t at = 0; at < size; at += sizeof(uint64_t))
        memcpy(bytes + at, &(uint64_t){random_bits(~seed, at)}, MIN(size - at, sizeof(uint64_t)));
    for (size_t at = 0; type == TYPE_FP8 && at < size; at++)
        bytes[at] = finite_e4m3(bytes[at]);
    for (size_t at = 0; !type_has_scales_apart(type) && at < size; at += type_infos[type].block_bytes)
        type_set_scales(type, bytes + at, random_float(seed, at) / largest_weight(type),
                        random_float(seed, at + 1) / 256);
}

static struct scales random_grid(uint64_t bits, enum weight_type type)
{
    static const uint8_t column_shifts[] = {5, 7, 31};
    switch (type) {
    case TYPE_MXFP4_PACKED:
        return (struct scales){.type = SCALE_E8M0, .column_shift = 5};
    case TYPE_NVFP4_PACKED:
        return (struct scales){.type = SCALE_E4M3, .column_shift = 4, .factor_divides = bits % 2};
    case TYPE_INT4_PACKED:
    case TYPE_INT8_PACKED:
        return (struct scales){.type = bits % 3, .column_shift = column_shifts[bits / 3 % 3]};
    default:
        return (struct scales){.type = bits % 4,
                               .column_shift = column_shifts[bits / 4 % 3],
                               .row_shift = 3,
                               .rows_before = bits / 16 % 8};
    }
}

void move_scales(struct matrix *matrix, const void *memory)
{
    matrix->scales.factor = memory;
    matrix->scales.data = (const uint8_t *)memory + sizeof(float) + 1;
}

void *random_scales(uint64_t seed, struct matrix *matrix, size_t *bytes)
{
    static const enum weight_type float_types[] = {
        [SCALE_F32] = TYPE_F32, [SCALE_F16] = TYPE_F16, [SCALE_BF16] = TYPE_BF16};
    struct scales *scales = &matrix->scales;
    *scales = random_grid(scramble(seed), matrix->type);
    scales->row_bytes = scale_offset(scales, matrix->width - 1) + scale_bytes(scales->type);
    size_t row_count = ((scales->rows_before + matrix->row_count - 1) >> scales->row_shift) + 1;
    *bytes = sizeof(float) + 1 + row_count * scales->row_bytes;
    uint8_t *memory = calloc(*bytes, 1);
    move_scales(matrix, memory);
    type_set_scales(TYPE_F32, memory, scales->factor_divides ? 2500.1f : 0.0004f, 0);
    for (size_t at = sizeof(float) + 1; at < *bytes; at += scale_bytes(scales->type)) {
        if (scales->type == SCALE_E8M0)
            memory[at] = 115 + random_bits(seed, at) % 6;
        else if (scales->type == SCALE_E4M3)
            memory[at] = finite_e4m3(random_bits(seed, at) % 128);
        else
            type_set_scales(float_types[scales->type], memory + at, random_float(seed, at) / 256, 0);
    }
    return memory;
}
