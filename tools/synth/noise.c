#include "tools/synth/noise.h"

#include <string.h>

#include "kernels/unpack.h"

/* The root mean square of a random block's weights where d is 1, and of random floats whose least magnitude is 1. */
static const float natural_rms[TYPE_COUNT] = {
    [TYPE_F32] = 7.0f,         [TYPE_F16] = 7.0f,           [TYPE_BF16] = 7.0f,          [TYPE_Q8_0] = 74.0f,
    [TYPE_Q4_0] = 4.6f,        [TYPE_Q5_0] = 9.2f,          [TYPE_Q4_K] = 169.0f,        [TYPE_Q5_K] = 339.0f,
    [TYPE_Q6_K] = 1366.0f,     [TYPE_Q4_1] = 4.6f,          [TYPE_Q5_1] = 9.2f,          [TYPE_Q2_K] = 9.8f,
    [TYPE_Q3_K] = 43.0f,       [TYPE_IQ4_NL] = 68.0f,       [TYPE_IQ4_XS] = 1250.0f,     [TYPE_MXFP4] = 5.9f,
    [TYPE_IQ3_S] = 145.0f,     [TYPE_IQ3_XXS] = 580.0f,     [TYPE_IQ2_S] = 465.0f,       [TYPE_IQ2_XS] = 463.0f,
    [TYPE_IQ2_XXS] = 442.0f,   [TYPE_IQ1_M] = 58.0f,        [TYPE_IQ1_S] = 58.0f,        [TYPE_FP8] = 108.0f,
    [TYPE_INT4_PACKED] = 4.6f, [TYPE_MXFP4_PACKED] = 2.93f, [TYPE_NVFP4_PACKED] = 2.93f, [TYPE_INT8_PACKED] = 74.0f,
};

enum { E4M3_64 = 0x68, HALF_SIGN = 0x8000, HALF_OCTAVE = 1 << 10, Q6_K_SCALE_BYTES = Q6_K_D - Q6_K_SCALES };

/* Random bits become weights as (bits & mask) + base. */
struct mould {
    uint64_t mask, base;
};

/* Floats get a random sign, and a magnitude within four octaves of the least. Quantized codes take any bits. */
static struct mould mould_of(enum weight_type type, float least)
{
    const uint64_t each_8 = 0x0101010101010101, each_16 = 0x0001000100010001, each_32 = 0x0000000100000001;
    switch (type) {
    case TYPE_F32:
        return (struct mould){0x81ffffff * each_32, float_bits(least) * each_32};
    case TYPE_F16:
        return (struct mould){0x8fff * each_16, float_to_half(least) * each_16};
    case TYPE_BF16:
        return (struct mould){0x81ff * each_16, (float_bits(least) >> 16) * each_16};
    case TYPE_FP8: /* from 16 to 240 */
        return (struct mould){0x9f * each_8, 0x58 * each_8};
    default:
        return (struct mould){UINT64_MAX, 0};
    }
}

/* For the types with minimums: dmin is d times this, so that every group of weights is centred on 0. */
static const float mean_codes[TYPE_COUNT] = {
    [TYPE_Q2_K] = 1.5f, [TYPE_Q4_1] = 7.5f, [TYPE_Q4_K] = 7.5f, [TYPE_Q5_1] = 15.5f, [TYPE_Q5_K] = 15.5f};

/* Each 6-bit minimum follows its scale in all but its last two bits. */
static void set_six_bit_pairs(uint8_t *block, uint64_t bits, uint64_t more_bits)
{
    uint8_t *packed = block + Q4_K_SCALES;
    for (unsigned i = 0; i < 4; i++, bits >>= 8, more_bits >>= 8) {
        packed[i] = (uint8_t)bits;
        packed[i + 4] = (uint8_t)(bits ^ (more_bits >> 6 & 3));
        packed[i + 8] = (uint8_t)(((more_bits & 15) * 0x11) ^ (more_bits & 0x30));
    }
}

/* Each d has a random sign, which cancels the codes' bias, and lies within a quarter octave. */
static void set_scales(enum weight_type type, uint32_t width, float mean_d, uint64_t key, uint8_t *block)
{
    const struct type_info *info = &type_infos[type];
    unsigned least = float_to_half(mean_d * 0.92f), spread = MIN(least, HALF_OCTAVE) / 4;
    for (uint32_t done = 0; done < width; done += info->block_weights, block += info->block_bytes) {
        uint64_t bits = scramble(key + done);
        float d = half_to_float((bits & HALF_SIGN) | (least + ((bits & 255) * spread >> 8)));
        if (type == TYPE_MXFP4) /* whose d is a power of two, and can be right only on average */
            d *= exp2f((float)(bits >> 56) / 256 - 0.55f);
        type_set_scales(type, block, d, mean_codes[type] * d);
        for (uint8_t *pair = block + Q2_K_SCALES; type == TYPE_Q2_K && pair < block + Q2_K_CODES; pair++)
            *pair = (*pair & 15) * 0x11;
        if (type == TYPE_Q4_K || type == TYPE_Q5_K)
            set_six_bit_pairs(block, bits >> 32, scramble(bits));
        else if (type == TYPE_Q6_K)
            memcpy(block + Q6_K_SCALES, (uint64_t[]){scramble(bits), scramble(~bits)}, Q6_K_SCALE_BYTES);
    }
}

/* A relative draws one word in four anew, and keeps the scales. */
static inline uint64_t word_at(struct mould mould, uint64_t parent_key, uint64_t key, size_t offset)
{
    bool anew = key != parent_key && scramble(~key + offset) % 4 == 0;
    return (scramble((anew ? key : parent_key) + offset) & mould.mask) + mould.base;
}

void noise_relative(enum weight_type type, uint32_t width, float rms, uint64_t parent_key, uint64_t key, uint8_t *row)
{
    float unit = rms / natural_rms[type];
    struct mould mould = mould_of(type, unit);
    size_t bytes = type_bytes(type, width), offset = 0;
    for (; offset + sizeof(uint64_t) <= bytes; offset += sizeof(uint64_t))
        memcpy(row + offset, &(uint64_t){word_at(mould, parent_key, key, offset)}, sizeof(uint64_t));
    memcpy(row + offset, &(uint64_t){word_at(mould, parent_key, key, offset)}, bytes - offset);
    if (type_infos[type].form != FORM_F32 && !type_has_scales_apart(type))
        set_scales(type, width, unit, scramble(~parent_key), row);
}

void noise_row(enum weight_type type, uint32_t width, float rms, uint64_t key, uint8_t *row)
{
    noise_relative(type, width, rms, key, key, row);
}

/* Within half an octave of 1. */
static float jitter(uint64_t bits)
{
    return 0.7f + (float)(bits >> 56) / 440;
}

void noise_scales(enum weight_type type, enum scale_type stored, uint32_t count, float rms, uint64_t key,
                  uint8_t *scales)
{
    bool is_biased = type == TYPE_INT4_PACKED || type == TYPE_INT8_PACKED; /* which a random sign cancels */
    for (uint32_t i = 0; i < count; i++, scales += scale_bytes(stored)) {
        uint64_t bits = scramble(key + i);
        float scale = rms / natural_rms[type] * jitter(bits);
        if (stored == SCALE_E8M0)
            *scales = (uint8_t)(float_bits(scale * 1.36f) >> 23);
        else if (stored == SCALE_E4M3)
            *scales = (uint8_t)(E4M3_64 + bits % 8);
        else
            type_set_scales(stored == SCALE_F32 ? TYPE_F32 : TYPE_BF16, scales,
                            is_biased && !(bits & 1) ? -scale : scale, 0);
    }
}

float noise_factor(float rms, uint64_t key)
{
    const float scales_rms = 94; /* from 64 to 120 */
    return scales_rms * natural_rms[TYPE_NVFP4_PACKED] / rms * jitter(scramble(key));
}

void noise_order(uint32_t count, uint64_t key, uint32_t *order)
{
    for (uint32_t i = 0; i < count; i++) {
        uint32_t other = (uint32_t)(subkey(key, i) % (i + 1));
        order[i] = i;
        order[i] = order[other];
        order[other] = i;
    }
}
