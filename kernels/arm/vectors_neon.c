/* The vector layer for NEON; x86/vectors/avx2.h says what each name means. */
#include <arm_neon.h>

#include "kernels/formulas.h"

typedef float32x4_t floats;
typedef uint16_t shorts __attribute__((vector_size(sizeof(floats) / 2)));

enum { LANES = 4, TILE_SUMS = 24, TILE_QUERIES = 6 };

static inline floats splat(float value)
{
    return vdupq_n_f32(value);
}

static inline floats fused(floats a, floats b, floats c)
{
    return vfmaq_f32(c, a, b);
}

static inline floats if_less(floats a, floats b, floats yes, floats no)
{
    return vbslq_f32(vcltq_f32(a, b), yes, no);
}

static inline floats larger(floats a, floats b)
{
    return if_less(b, a, a, b);
}

static inline floats smaller(floats a, floats b)
{
    return if_less(a, b, a, b);
}

static inline floats load_bfloats(const void *bfloats)
{
    return (floats)vshll_n_u16((uint16x4_t)vld1_u8(bfloats), 16);
}

static inline floats load_halves(const void *halves)
{
    return vcvt_f32_f16((float16x4_t)vld1_u8(halves));
}

static inline void store_halves(uint16_t *halves, floats values)
{
    vst1_u16(halves, (uint16x4_t)vcvt_f16_f32(values));
}

/* One look-up puts each code at the top of a lane, and the conversion shifts it down. */
static inline floats load_codes(const uint8_t *codes)
{
    const uint8x16_t to_tops = {255, 255, 255, 0, 255, 255, 255, 1, 255, 255, 255, 2, 255, 255, 255, 3};
    uint32_t four;
    memcpy(&four, codes, sizeof four);
    return vcvtq_n_f32_s32((int32x4_t)vqtbl1q_u8((uint8x16_t)vdupq_n_u32(four), to_tops), 24);
}

static inline shorts load_codes_as_shorts(const uint8_t *codes)
{
    uint32_t four;
    memcpy(&four, codes, sizeof four);
    return (shorts)vget_low_s16(vmovl_s8((int8x8_t)vdup_n_u32(four)));
}

static inline void store_codes(uint8_t *codes, floats values)
{
    int16x4_t narrow = vmovn_s32(vcvtnq_s32_f32(values));
    int8x8_t twice = vmovn_s16(vcombine_s16(narrow, narrow));
    memcpy(codes, &twice, LANES);
}

static inline floats load_doubled(const float *values)
{
    float32x2_t half = vld1_f32(values);
    return vcombine_f32(vdup_lane_f32(half, 0), vdup_lane_f32(half, 1));
}

static inline floats swap_neighbours(floats values)
{
    return vrev64q_f32(values);
}

static inline float join_sums(const floats sums[SUM_LANES / LANES])
{
    floats four = (sums[0] + sums[2]) + (sums[1] + sums[3]);
    return vpadds_f32(vget_low_f32(four) + vget_high_f32(four));
}

static inline float largest_lane(floats values)
{
    return vmaxvq_f32(values);
}

#include "kernels/simd/vectors/vectors.h"

const struct vector_kernels neon_vectors = VECTOR_KERNELS;
