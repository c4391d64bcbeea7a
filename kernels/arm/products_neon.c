/* Products with NEON and its dot products, which take signed bytes on both sides. */
#include <arm_neon.h>

enum { LANES = 4, SIGNED_BYTE_BIAS = 0, PARTIALS_ARE_LANES = 1 };
enum { FEW_TOKENS = 2, FLOAT_TILE_TOKENS = 6, STRETCH_COLUMNS = 512 };
#define EACH_PIECE(...) __VA_ARGS__
#define PICKS_QUADS

#include "kernels/simd/products/base.h"

INLINE ints spread_int(int32_t value)
{
    return (ints)vdupq_n_s32(value);
}

INLINE floats spread_float(float value)
{
    return (floats)vdupq_n_f32(value);
}

INLINE floats fused(floats a, floats b, floats addend)
{
    return (floats)vfmaq_f32((float32x4_t)addend, (float32x4_t)a, (float32x4_t)b);
}

INLINE floats load_floats(enum weight_type type, const void *values)
{
    if (type == TYPE_F16)
        return (floats)vcvt_f32_f16((float16x4_t)vld1_u8(values));
    if (type == TYPE_BF16)
        return (floats)vshll_n_u16((uint16x4_t)vld1_u8(values), 16);
    return (floats)vld1q_u8(values);
}

INLINE floats widen_halves(words halves)
{
    return (floats)vcvt_f32_f16((float16x4_t)vmovn_u32((uint32x4_t)halves));
}

INLINE float join_sums(const float lanes[SUM_LANES])
{
    float32x4_t four = (vld1q_f32(lanes) + vld1q_f32(lanes + 8)) + (vld1q_f32(lanes + 4) + vld1q_f32(lanes + 12));
    return vpadds_f32(vget_low_f32(four) + vget_high_f32(four));
}

INLINE ints larger(ints a, ints b)
{
    return (ints)vmaxq_s32((int32x4_t)a, (int32x4_t)b);
}

INLINE int32_t largest_lane(ints values)
{
    return vmaxvq_s32((int32x4_t)values);
}

INLINE int32_t round_to_bytes(const float *values, float factor, int8_t *codes)
{
    int16x4_t fours[4];
    UNROLL
    for (size_t i = 0; i < 4; i++)
        fours[i] = vqmovn_s32(vcvtnq_s32_f32(vld1q_f32(values + 4 * i) * factor));
    int8x16_t all = vqmovn_high_s16(vqmovn_s16(vcombine_s16(fours[0], fours[1])), vcombine_s16(fours[2], fours[3]));
    vst1q_s8(codes, all);
    return vaddlvq_s8(all);
}

INLINE void transpose_piece(const uint8_t *const *rows, size_t offset, words piece[PIECE_WORDS])
{
    uint32x4x2_t ac = vzipq_u32((uint32x4_t)vld1q_u8(rows[0] + offset), (uint32x4_t)vld1q_u8(rows[2] + offset));
    uint32x4x2_t bd = vzipq_u32((uint32x4_t)vld1q_u8(rows[1] + offset), (uint32x4_t)vld1q_u8(rows[3] + offset));
    UNROLL
    for (size_t half = 0; half < 2; half++) {
        piece[2 * half] = (words)vzip1q_u32(ac.val[half], bd.val[half]);
        piece[2 * half + 1] = (words)vzip2q_u32(ac.val[half], bd.val[half]);
    }
}

INLINE words shuffle_bytes(words table, words places)
{
    return (words)vqtbl1q_u8((uint8x16_t)table, (uint8x16_t)places);
}

INLINE words look_up(struct codebook codebook, const words *indices)
{
    uint16x8_t entries = {0};
    UNROLL
    for (size_t i = 0; i < (size_t)2 * LANES; i++)
        entries[i] = codebook.entries[index_at(indices, i)];
    return (words)entries;
}

INLINE void look_up_octets(struct codebook codebook, const words *indices, words octets[2])
{
    words found[2] = {0};
    UNROLL
    for (size_t i = 0; i < (size_t)2 * LANES; i++)
        found[i % 2][i / 2] = codebook.octets[index_at(indices, i)];
    octets[0] = found[0];
    octets[1] = found[1];
}

INLINE ints add_pairs(ints sum, shorts a, shorts b)
{
    int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
    return sum + (ints)vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
}

/* One load serves four quads, and none has to be spread. */
INLINE ints add_input_quad(struct format format, ints partial, words codes, const uint8_t *inputs, size_t quad)
{
    (void)format;
    int8x16_t four = (int8x16_t)vld1q_u8(inputs + quad / PIECE_WORDS * PIECE_BYTES);
    switch (quad % PIECE_WORDS) {
    case 0:
        return (ints)vdotq_laneq_s32((int32x4_t)partial, (int8x16_t)codes, four, 0);
    case 1:
        return (ints)vdotq_laneq_s32((int32x4_t)partial, (int8x16_t)codes, four, 1);
    case 2:
        return (ints)vdotq_laneq_s32((int32x4_t)partial, (int8x16_t)codes, four, 2);
    default:
        return (ints)vdotq_laneq_s32((int32x4_t)partial, (int8x16_t)codes, four, 3);
    }
}

#include "kernels/simd/products/whole_lanes.h"

#include "kernels/simd/products/products.h"

const struct product_kernels neon_products = {quantize, multiply};
