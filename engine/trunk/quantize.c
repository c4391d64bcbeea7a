/* Each group of weights tries a few grids, refits each by least squares, and keeps the best. The codes are chosen last,
 * for the scales as they are stored. What this writes is part of the stored format: see TRUNK_VERSION. */
#include "engine/trunk/quantize.h"

#include "io/base.h"
#include "kernels/unpack.h"

#define LARGEST_WEIGHT 65504.0f
#define NEGLIGIBLE 1e-20f

/* By how many steps a grid that is tried falls short of the extreme weight, or passes it. */
static const float stretches[] = {0, -0.5f, 0.5f, -1, 1};

/* A weight is step · code − floor. */
struct grid {
    float step, floor;
};

/* Four floats, which every processor takes at once. Sums go by lane, so their order is the same on all. */
typedef float quad __attribute__((vector_size(16), aligned(4)));
typedef int32_t quad_bits __attribute__((vector_size(16)));

static inline quad quad_at(const float *values)
{
    return *(const quad *)values;
}

static inline quad all(float value)
{
    return (quad){value, value, value, value};
}

static inline quad choose(quad_bits condition, quad if_so, quad otherwise)
{
    return (quad)((condition & (quad_bits)if_so) | (~condition & (quad_bits)otherwise));
}

static inline float sum_of(quad lanes)
{
    return (lanes[0] + lanes[2]) + (lanes[1] + lanes[3]);
}

static inline quad all_nearest(quad values, int lowest, int highest)
{
    const float rounder = 0x1.8p23f;
    values = choose(values > (float)lowest, values, all((float)lowest));
    values = choose(values < (float)highest, values, all((float)highest));
    return values + rounder - rounder;
}

static inline int nearest(float value, int lowest, int highest)
{
    return (int)all_nearest(all(value), lowest, highest)[0];
}

/* The low bytes of `(value + lift) * to_code`, rounded into a range. */
static inline void encode(const float *values, unsigned count, float lift, float to_code, int lowest, int highest,
                          uint8_t *codes)
{
    int32_t wide[32];
    for (unsigned i = 0; i < count; i += 4) {
        quad_bits four =
            __builtin_convertvector(all_nearest((quad_at(values + i) + lift) * to_code, lowest, highest), quad_bits);
        memcpy(wide + i, &four, sizeof four);
    }
    for (unsigned i = 0; i < count; i++)
        codes[i] = (uint8_t)wide[i];
}

/* Both take 0 in. */
struct range {
    float least, most;
};

static inline struct range range_of(const float *values, unsigned count)
{
    quad least = {0}, most = {0};
    for (unsigned i = 0; i < count; i += 4) {
        quad four = quad_at(values + i);
        least = choose(four < least, four, least);
        most = choose(four > most, four, most);
    }
    return (struct range){MIN(MIN(least[0], least[1]), MIN(least[2], least[3])),
                          MAX(MAX(most[0], most[1]), MAX(most[2], most[3]))};
}

static inline float inverse_of(float value)
{
    return fabsf(value) > NEGLIGIBLE ? 1 / value : 0;
}

/* The value of the largest magnitude, with its sign. */
static inline float peak_of(const float *values, unsigned count)
{
    struct range range = range_of(values, count);
    return range.most > -range.least ? range.most : range.least;
}

/* Rounds away from zero, so that what is counted in such units never overflows, however small they are. */
static float half_beyond(float value)
{
    uint16_t half = float_to_half(value);
    return half_to_float(half + (fabsf(half_to_float(half)) < fabsf(value)));
}

/* The step for codes from −`reach` to `reach` − 1. Its sign gives the peak the longer side. */
static inline float fit_centred(const float *values, unsigned count, int reach)
{
    float over_peak = inverse_of(peak_of(values, count)), step = 0, best_gain = 0;
    for (size_t s = 0; s < COUNT_OF(stretches); s++) {
        float to_code = -((float)reach + stretches[s]) * over_peak;
        quad product_lanes = {0}, square_lanes = {0};
        for (unsigned i = 0; i < count; i += 4) {
            quad codes = all_nearest(quad_at(values + i) * to_code, -reach, reach - 1);
            product_lanes += codes * quad_at(values + i);
            square_lanes += codes * codes;
        }
        float products = sum_of(product_lanes), squares = sum_of(square_lanes);
        if (products * products > best_gain * squares) {
            step = products / squares;
            best_gain = products * step;
        }
    }
    return step;
}

/* The grid for 32 codes from 0 to 15. Its floor cannot be negative. */
static struct grid fit_floored(const float *values)
{
    enum { COUNT = 32, TOP = 15 };
    struct range range = range_of(values, COUNT);
    quad sum_lanes = {0};
    for (unsigned i = 0; i < COUNT; i += 4)
        sum_lanes += quad_at(values + i);
    float sum = sum_of(sum_lanes), over_span = inverse_of(range.most - range.least), best_gain = 0;
    struct grid best = {(range.most - range.least) / TOP, -range.least};
    for (size_t s = 0; s < COUNT_OF(stretches); s++) {
        float to_code = (TOP + stretches[s]) * over_span;
        quad code_lanes = {0}, product_lanes = {0}, square_lanes = {0};
        for (unsigned i = 0; i < COUNT; i += 4) {
            quad four = all_nearest((quad_at(values + i) - range.least) * to_code - stretches[s] / 2, 0, TOP);
            code_lanes += four;
            product_lanes += four * quad_at(values + i);
            square_lanes += four * four;
        }
        float codes = sum_of(code_lanes), products = sum_of(product_lanes), squares = sum_of(square_lanes);
        float spread = COUNT * squares - codes * codes;
        if (spread == 0)
            continue;
        struct grid grid = {(COUNT * products - codes * sum) / spread, (codes * products - squares * sum) / spread};
        if (grid.floor < 0)
            grid = (struct grid){products / squares, 0};
        float gain = grid.step * products - grid.floor * sum;
        if (gain > best_gain) {
            best = grid;
            best_gain = gain;
        }
    }
    return best;
}

/* Packs `width` bits of each code, from bit `low` up. Each run of `run` zeroed bytes holds the fields of as many
 * weights, and above those the fields of the next. */
static inline void put_planar(uint8_t *restrict bytes, unsigned width, unsigned run, const uint8_t *restrict codes,
                              unsigned count, unsigned low)
{
    for (const uint8_t *end = codes + count; codes < end; bytes += run)
        for (unsigned shift = 0; shift < 8; shift += width, codes += run)
            for (unsigned i = 0; i < run; i++)
                bytes[i] |= (uint8_t)((codes[i] >> low & ((1u << width) - 1)) << shift);
}

static void quantize_q8_0(const float *values, uint8_t *block)
{
    float d = half_beyond(fabsf(peak_of(values, 32)) / 127);
    type_set_scales(TYPE_Q8_0, block, d, 0);
    encode(values, 32, 0, inverse_of(d), -127, 127, block + Q8_0_CODES);
}

static void quantize_q5_0(const float *values, uint8_t *block)
{
    float d = half_beyond(fit_centred(values, 32, 16));
    type_set_scales(TYPE_Q5_0, block, d, 0);
    uint8_t codes[32];
    encode(values, 32, 0, inverse_of(d), -16, 15, codes);
    for (unsigned w = 0; w < COUNT_OF(codes); w++)
        codes[w] += 16;
    put_planar(block + Q5_0_NIBBLES, 4, 16, codes, 32, 0);
    put_planar(block + Q5_0_HIGH, 1, 1, codes, 32, 4);
}

static void quantize_q6_k(const float *values, uint8_t *block)
{
    float steps[256 / GROUP_WEIGHTS];
    for (size_t g = 0; g < COUNT_OF(steps); g++)
        steps[g] = fit_centred(values + g * GROUP_WEIGHTS, GROUP_WEIGHTS, 32);
    float d = half_beyond(fabsf(peak_of(steps, COUNT_OF(steps))) / 127);
    type_set_scales(TYPE_Q6_K, block, d, 0);
    uint8_t codes[256];
    for (size_t g = 0; g < COUNT_OF(steps); g++) {
        int scale = nearest(steps[g] * inverse_of(d), -127, 127);
        block[Q6_K_SCALES + g] = (uint8_t)scale;
        encode(values + g * GROUP_WEIGHTS, GROUP_WEIGHTS, 0, inverse_of(d * (float)scale), -32, 31,
               codes + g * GROUP_WEIGHTS);
    }
    for (unsigned w = 0; w < COUNT_OF(codes); w++)
        codes[w] += 32;
    put_planar(block + Q6_K_NIBBLES, 4, 64, codes, 256, 0);
    put_planar(block + Q6_K_HIGH, 2, 32, codes, 256, 4);
}

/* `which` is 0 for a group's scale and 1 for its minimum. kernels/unpack.c describes the twelve bytes. */
static void put_six_bits(uint8_t *packed, unsigned group, unsigned which, int bits)
{
    packed[4 * which + group % 4] |= (uint8_t)(group < 4 ? bits : bits >> 4 << 6);
    if (group >= 4)
        packed[4 + group] |= (uint8_t)((bits & 15) << 4 * which);
}

static void quantize_q4_k(const float *values, uint8_t *block)
{
    struct grid grids[8], most = {0};
    for (unsigned g = 0; g < COUNT_OF(grids); g++) {
        grids[g] = fit_floored(values + 32 * g);
        most = (struct grid){MAX(most.step, grids[g].step), MAX(most.floor, grids[g].floor)};
    }
    float d = half_beyond(most.step / 63), dmin = half_beyond(most.floor / 63);
    type_set_scales(TYPE_Q4_K, block, d, dmin);
    uint8_t codes[256];
    for (unsigned g = 0; g < COUNT_OF(grids); g++) {
        int scale = nearest(grids[g].step * inverse_of(d), 1, 63); /* with 0, no code could undo the minimum */
        int min = nearest(grids[g].floor * inverse_of(dmin), 0, 63);
        put_six_bits(block + Q4_K_SCALES, g, 0, scale);
        put_six_bits(block + Q4_K_SCALES, g, 1, min);
        encode(values + 32 * g, 32, dmin * (float)min, inverse_of(d * (float)scale), 0, 15, codes + 32 * g);
    }
    put_planar(block + Q4_K_NIBBLES, 4, 32, codes, 256, 0);
}

static bool all_fit(const float *values, uint32_t count)
{
    quad_bits fit = ~(quad_bits){0};
    for (uint32_t i = 0; i < count; i += 4)
        fit &= (quad_at(values + i) >= -LARGEST_WEIGHT) & (quad_at(values + i) <= LARGEST_WEIGHT);
    return fit[0] & fit[1] & fit[2] & fit[3];
}

bool quantize_row(enum weight_type type, const float *values, uint32_t width, uint8_t *row)
{
    static void (*const quantizers[TYPE_COUNT])(const float *, uint8_t *) = {
        [TYPE_Q8_0] = quantize_q8_0,
        [TYPE_Q6_K] = quantize_q6_k,
        [TYPE_Q5_0] = quantize_q5_0,
        [TYPE_Q4_K] = quantize_q4_k,
    };
    if (!all_fit(values, width))
        return false;
    memset(row, 0, type_bytes(type, width));
    for (uint32_t done = 0; done < width; done += type_infos[type].block_weights, row += type_infos[type].block_bytes)
        quantizers[type](values + done, row);
    return true;
}
