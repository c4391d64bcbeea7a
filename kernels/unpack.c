#include "kernels/unpack.h"

#include "kernels/codebooks.h"

/* Bit field `index`, of `width` bits, of a string of bytes. No field straddles two. */
static unsigned field(const uint8_t *bytes, unsigned width, unsigned index)
{
    return bytes[width * index / 8] >> width * index % 8 & ((1u << width) - 1);
}

/* The field of weight `w` where each run of `run` bytes holds the first fields of as many weights, then the second. */
static int planar(const uint8_t *bytes, unsigned width, unsigned run, unsigned w)
{
    unsigned run_weights = run * 8 / width;
    return (int)field(bytes + w / run_weights * run + w % run, width, w % run_weights / run);
}

/* ---- Codes ---- */

static const int8_t iq4_levels[] = {IQ4_LEVELS}, e2m1_levels[] = {E2M1_LEVELS}, iq3_s_levels[] = {IQ3_S_LEVELS},
                    iq3_xxs_levels[] = {IQ3_XXS_LEVELS}, iq2_levels[] = {IQ2_LEVELS}, iq1_levels[] = {IQ1_LEVELS};

/* The level of weight `w` in an entry for `count` weights. */
static unsigned entry_level(uint16_t entry, unsigned count, unsigned w)
{
    unsigned width = 16 / count;
    return entry >> (w % 2 * 8 + w % count / 2 * width) & ((1u << width) - 1);
}

/* Seven signs are stored for eight weights. An even number of the eight are negative. */
static unsigned even_sign(uint32_t seven, unsigned w)
{
    return w % 8 < 7 ? seven >> w % 8 & 1 : (unsigned)__builtin_parity(seven & 127);
}

static unsigned tail_sign(const uint8_t *tail, unsigned w)
{
    return even_sign(load_u32(tail) >> w % 32 / 8 * 7, w);
}

static int8_t codebook_code(enum weight_type type, const uint8_t *block, unsigned w)
{
    const uint8_t *indices = block + IQ_INDICES;
    switch (type) {
    case TYPE_IQ3_S: {
        uint16_t entry = IQ3_S_codebook[indices[w / 4] | field(block + IQ3_S_HIGH, 1, w / 4) << 8];
        return iq3_s_levels[entry_level(entry, 4, w) | field(block + IQ3_S_SIGNS, 1, w) << 3];
    }
    case TYPE_IQ3_XXS: {
        unsigned sign = tail_sign(block + IQ3_XXS_TAILS + w / 32 * 4, w);
        return iq3_xxs_levels[entry_level(IQ3_XXS_codebook[indices[w / 4]], 4, w) | sign << 3];
    }
    case TYPE_IQ2_S: {
        uint16_t entry = IQ2_S_codebook[indices[w / 8] | field(block + IQ2_S_HIGH, 2, w / 8) << 8];
        return iq2_levels[entry_level(entry, 8, w) | field(block + IQ2_S_SIGNS, 1, w) << 3];
    }
    case TYPE_IQ2_XS: {
        unsigned both = load_u16(indices + w / 8 * 2);
        return iq2_levels[entry_level(IQ2_XS_codebook[both & 511], 8, w) | even_sign(both >> 9, w) << 3];
    }
    case TYPE_IQ2_XXS: {
        unsigned sign = tail_sign(block + IQ2_XXS_TAILS + w / 32 * 8, w);
        return iq2_levels[entry_level(IQ2_XXS_codebook[indices[w / 32 * 8 + w / 8 % 4]], 8, w) | sign << 3];
    }
    case TYPE_IQ1_M: {
        unsigned high = field(block + IQ1_M_HIGH, 4, w / 8);
        return iq1_levels[entry_level(IQ1_S_codebook[block[IQ1_M_INDICES + w / 8] | (high & 7) << 8], 8, w) |
                          (high & 8)];
    }
    default: {
        unsigned high = load_u16(block + IQ1_S_HIGH + w / 32 * 2);
        uint16_t entry = IQ1_S_codebook[indices[w / 8] | (high >> w / 8 % 4 * 3 & 7) << 8];
        return iq1_levels[entry_level(entry, 8, w) | high >> 15 << 3];
    }
    }
}

/* The code of weight `w` of a block. */
static int code_of(enum weight_type type, const uint8_t *block, unsigned w)
{
    switch (type) {
    case TYPE_Q8_0:
        return (block[Q8_0_CODES + w] ^ 0x80) - 0x80;
    case TYPE_Q4_0:
        return planar(block + Q4_0_NIBBLES, 4, 16, w) - 8;
    case TYPE_Q4_1:
        return planar(block + Q4_1_NIBBLES, 4, 16, w);
    case TYPE_Q5_0:
        return planar(block + Q5_0_NIBBLES, 4, 16, w) + 16 * (int)field(block + Q5_0_HIGH, 1, w) - 16;
    case TYPE_Q5_1:
        return planar(block + Q5_1_NIBBLES, 4, 16, w) + 16 * (int)field(block + Q5_1_HIGH, 1, w);
    case TYPE_Q2_K:
        return planar(block + Q2_K_CODES, 2, 32, w);
    case TYPE_Q3_K:
        return planar(block + Q3_K_CODES, 2, 32, w) + 4 * planar(block + Q3_K_HIGH, 1, 32, w) - 4;
    case TYPE_Q4_K:
        return planar(block + Q4_K_NIBBLES, 4, 32, w);
    case TYPE_Q5_K:
        return planar(block + Q5_K_NIBBLES, 4, 32, w) + 16 * planar(block + Q5_K_HIGH, 1, 32, w);
    case TYPE_Q6_K:
        return planar(block + Q6_K_NIBBLES, 4, 64, w) + 16 * planar(block + Q6_K_HIGH, 2, 32, w) - 32;
    case TYPE_IQ4_NL:
        return iq4_levels[planar(block + IQ4_NL_NIBBLES, 4, 16, w)];
    case TYPE_IQ4_XS:
        return iq4_levels[planar(block + IQ4_XS_NIBBLES, 4, 16, w)];
    case TYPE_MXFP4:
        return e2m1_levels[planar(block + MXFP4_NIBBLES, 4, 16, w)];
    case TYPE_MXFP4_PACKED:
        return e2m1_levels[field(block, 4, w)];
    case TYPE_INT4_PACKED:
        return (int)field(block, 4, w) - 8;
    case TYPE_INT8_PACKED:
        return (block[w] ^ 0x80) - 0x80;
    default:
        return codebook_code(type, block, w);
    }
}

/* ---- The scales of groups ---- */

/* Q4_K and Q5_K pack a 6-bit scale and minimum for each 32 weights into 12 bytes. The first four pairs are the low
 * bits of bytes 0-7; the other four have a nibble in bytes 8-11 and their top bits in what bytes 0-7 have left. */
static int of_six_bit_pair(const uint8_t *packed, unsigned pair, unsigned which)
{
    uint8_t early = packed[4 * which + pair % 4];
    return pair < 4 ? early & 63 : (int)field(packed + 4 + pair, 4, which) | early >> 6 << 4;
}

static int odd(unsigned number)
{
    return 2 * (int)number + 1;
}

static int scale_of(enum weight_type type, const uint8_t *block, unsigned g)
{
    switch (type) {
    case TYPE_Q2_K:
        return block[Q2_K_SCALES + g] & 15;
    case TYPE_Q3_K:
        return planar(block + Q3_K_SCALES, 4, 8, g) + 16 * planar(block + Q3_K_SCALES_HIGH, 2, 4, g) - 32;
    case TYPE_Q4_K:
    case TYPE_Q5_K:
        return of_six_bit_pair(block + Q4_K_SCALES, g / 2, 0);
    case TYPE_Q6_K:
        return (block[Q6_K_SCALES + g] ^ 0x80) - 0x80;
    case TYPE_IQ4_XS:
        return (int)(field(block + IQ4_XS_SCALES, 4, g / 2) + 16 * field(block + IQ4_XS_SCALES_HIGH, 2, g / 2)) - 32;
    case TYPE_IQ3_S:
        return odd(field(block + IQ3_S_SCALES, 4, g / 2));
    case TYPE_IQ3_XXS:
        return odd(load_u32(block + IQ3_XXS_TAILS + g / 2 * 4) >> 28);
    case TYPE_IQ2_S:
        return odd(field(block + IQ2_S_SCALES, 4, g));
    case TYPE_IQ2_XS:
        return odd(field(block + IQ2_XS_SCALES, 4, g));
    case TYPE_IQ2_XXS:
        return odd(load_u32(block + IQ2_XXS_TAILS + g / 2 * 8) >> 28);
    case TYPE_IQ1_M:
        return odd(load_u16(block + IQ1_M_SCALES + g / 4 * 2) >> g % 4 * 3 & 7);
    case TYPE_IQ1_S:
        return odd(load_u16(block + IQ1_S_HIGH + g / 2 * 2) >> 12 & 7);
    default:
        return 1;
    }
}

static int min_of(enum weight_type type, const uint8_t *block, unsigned g)
{
    if (type == TYPE_Q4_K || type == TYPE_Q5_K)
        return of_six_bit_pair(block + Q4_K_SCALES, g / 2, 1);
    return type == TYPE_Q2_K ? block[Q2_K_SCALES + g] >> 4 : type == TYPE_Q4_1 || type == TYPE_Q5_1;
}

/* ---- The scales of blocks ---- */

/* Where a block's two halves lie, and what each is multiplied by: 0 if there is no such half. */
struct halves {
    unsigned d_offset, dmin_offset;
    float d_unit, dmin_unit;
};

static struct halves halves_of(enum weight_type type)
{
    switch (type) {
    case TYPE_Q4_1:
    case TYPE_Q5_1:
        return (struct halves){Q4_1_D, Q4_1_M, 1, -1};
    case TYPE_Q2_K:
        return (struct halves){Q2_K_D, Q2_K_DMIN, 1, 1};
    case TYPE_Q3_K:
        return (struct halves){.d_offset = Q3_K_D, .d_unit = 1};
    case TYPE_Q4_K:
    case TYPE_Q5_K:
        return (struct halves){Q4_K_D, Q4_K_DMIN, 1, 1};
    case TYPE_Q6_K:
        return (struct halves){.d_offset = Q6_K_D, .d_unit = 1};
    case TYPE_IQ3_XXS:
        return (struct halves){.d_unit = IQ3_XXS_UNIT};
    case TYPE_IQ2_S:
    case TYPE_IQ2_XS:
    case TYPE_IQ2_XXS:
    case TYPE_IQ1_M:
    case TYPE_IQ1_S:
        return (struct halves){.d_unit = IQ1_IQ2_UNIT};
    default:
        return (struct halves){.d_unit = 1};
    }
}

/* IQ1_M keeps its d in the top nibbles of its four shorts of scales. */
static uint16_t stored_d(enum weight_type type, const uint8_t *block)
{
    if (type != TYPE_IQ1_M)
        return load_u16(block + halves_of(type).d_offset);
    unsigned half = 0;
    for (unsigned i = 0; i < 4; i++)
        half |= field(block + IQ1_M_SCALES, 4, 4 * i + 3) << 4 * i;
    return (uint16_t)half;
}

float scale_value(const struct scales *scales, const uint8_t *stored)
{
    if (scales->type == SCALE_E8M0)
        return 2 * half_of_e8m0(*stored);
    if (scales->type != SCALE_E4M3)
        return float_weight(scales->type == SCALE_F32   ? TYPE_F32
                            : scales->type == SCALE_F16 ? TYPE_F16
                                                        : TYPE_BF16,
                            stored, 0);
    float factor = float_weight(TYPE_F32, scales->factor, 0);
    return scales->factor_divides ? e4m3_to_float(*stored) / factor : e4m3_to_float(*stored) * factor;
}

static const uint8_t *stored_scale(const struct matrix *matrix, uint32_t row, uint32_t column)
{
    return scale_row(&matrix->scales, row) + scale_offset(&matrix->scales, column);
}

void unpack_block(const struct matrix *matrix, uint32_t row, uint32_t b, struct unpacked_block *block)
{
    enum weight_type type = matrix->type;
    const struct type_info *info = &type_infos[type];
    const uint8_t *bytes = matrix_row(matrix, row) + (size_t)b * info->block_bytes;
    struct halves halves = halves_of(type);
    if (type == TYPE_MXFP4)
        block->d = half_of_e8m0(bytes[MXFP4_EXPONENT]);
    else if (type == TYPE_MXFP4_PACKED)
        block->d = half_of_e8m0(*stored_scale(matrix, row, b * info->block_weights));
    else if (type_has_scales_apart(type))
        block->d = scale_value(&matrix->scales, stored_scale(matrix, row, b * info->block_weights));
    else
        block->d = halves.d_unit * half_to_float(stored_d(type, bytes));
    block->dmin = halves.dmin_unit != 0 ? halves.dmin_unit * half_to_float(load_u16(bytes + halves.dmin_offset)) : 0;

    for (unsigned g = 0; g < info->block_weights / GROUP_WEIGHTS; g++) {
        struct group *group = &block->groups[g];
        group->scale = scale_of(type, bytes, g);
        group->min = min_of(type, bytes, g);
        for (unsigned i = 0; i < GROUP_WEIGHTS; i++)
            group->codes[i] = (int8_t)code_of(type, bytes, g * GROUP_WEIGHTS + i);
    }
}

/* ---- Values ---- */

static float float_at(const struct matrix *matrix, uint32_t row, uint32_t column)
{
    const uint8_t *bytes = matrix_row(matrix, row);
    if (type_is_float(matrix->type))
        return float_weight(matrix->type, bytes, column);
    float scale = scale_value(&matrix->scales, stored_scale(matrix, row, column));
    if (matrix->type == TYPE_FP8)
        return e4m3_to_float(bytes[column]) * scale;
    unsigned nibble = field(bytes, 4, column);
    return (nibble & 8 ? -0.5f : 0.5f) * (float)e2m1_levels[nibble & 7] * scale;
}

void matrix_widen(const struct matrix *matrix, uint32_t row, uint32_t first, uint32_t count, float *values)
{
    const struct type_info *info = &type_infos[matrix->type];
    if (info->form == FORM_F32) {
        for (uint32_t i = 0; i < count; i++)
            values[i] = float_at(matrix, row, first + i);
        return;
    }
    for (uint32_t b = first / info->block_weights; b < (first + count) / info->block_weights; b++) {
        struct unpacked_block block;
        unpack_block(matrix, row, b, &block);
        for (unsigned g = 0; g < info->block_weights / GROUP_WEIGHTS; g++) {
            const struct group *group = &block.groups[g];
            float step = block.d * (float)group->scale, floor = block.dmin * (float)group->min;
            for (unsigned i = 0; i < GROUP_WEIGHTS; i++)
                *values++ = step * (float)group->codes[i] - floor;
        }
    }
}

void type_widen(enum weight_type type, const void *weights, uint32_t weight_count, float *values)
{
    matrix_widen(&(struct matrix){.data = weights, .type = type}, 0, 0, weight_count, values);
}

static void store_u16(uint8_t *bytes, uint32_t value)
{
    bytes[0] = (uint8_t)value;
    bytes[1] = (uint8_t)(value >> 8);
}

void type_set_scales(enum weight_type type, uint8_t *block, float d, float dmin)
{
    struct halves halves = halves_of(type);
    uint16_t half = float_to_half(d / halves.d_unit);
    if (type == TYPE_F32) {
        memcpy(block, &d, sizeof d);
    } else if (type == TYPE_BF16) {
        store_u16(block, float_bits(d) >> 16);
    } else if (type == TYPE_MXFP4) {
        block[MXFP4_EXPONENT] = (uint8_t)(float_bits(d * 2.83f) >> 23);
    } else if (type == TYPE_IQ1_M) {
        for (uint8_t *top = block + IQ1_M_SCALES + 1; top < block + IQ1_M_SCALES + 8; top += 2, half >>= 4)
            *top = (uint8_t)((*top & 15) | half << 4);
    } else {
        store_u16(block + halves.d_offset, half);
    }
    if (halves.dmin_unit != 0)
        store_u16(block + halves.dmin_offset, float_to_half(dmin / halves.dmin_unit));
}
