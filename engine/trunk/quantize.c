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

static inline int nearest(float value, int lowest, int highest)
{
    const float rounder = 0x1.8p23f;
    value = value > (float)lowest ? value : (float)lowest;
    value = value < (float)highest ? value : (float)highest;
    return (int)(value + rounder - rounder);
}

static inline float inverse_of(float value)
{
    return fabsf(value) > NEGLIGIBLE ? 1 / value : 0;
}

/* The value of the largest magnitude, with its sign. */
static inline float peak_of(const float *values, unsigned count)
{
    float peak = 0;
    for (unsigned i = 0; i < count; i++)
        peak = fabsf(values[i]) > fabsf(peak) ? values[i] : peak;
    return peak;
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
        float to_code = -((float)reach + stretches[s]) * over_peak, products = 0, squares = 0;
        for (unsigned i = 0; i < count; i++) {
            float code = (float)nearest(values[i] * to_code, -reach, reach - 1);
            products += code * values[i];
            squares += code * code;
        }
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
    float least = 0, most = 0, sum = 0, best_gain = 0;
    for (unsigned i = 0; i < COUNT; i++) {
        least = MIN(least, values[i]);
        most = MAX(most, values[i]);
        sum += values[i];
    }
    struct grid best = {(most - least) / TOP, -least};
    for (size_t s = 0; s < COUNT_OF(stretches); s++) {
        float to_code = (TOP + stretches[s]) * inverse_of(most - least), codes = 0, products = 0, squares = 0;
        for (unsigned i = 0; i < COUNT; i++) {
            float code = (float)nearest((values[i] - least) * to_code - stretches[s] / 2, 0, TOP);
            codes += code;
            products += code * values[i];
            squares += code * code;
        }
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

/* Sets the low `width` bits of `bits` as the field of weight `w`, where each run of `run` zeroed bytes holds the first
 * fields of as many weights, then the second. */
static inline void put_planar(uint8_t *bytes, unsigned width, unsigned run, unsigned w, int bits)
{
    unsigned run_weights = run * 8 / width;
    bytes[w / run_weights * run + w % run] |= (uint8_t)((bits & ((1 << width) - 1)) << w % run_weights / run * width);
}

static void quantize_q8_0(const float *values, uint8_t *block)
{
    float d = half_beyond(fabsf(peak_of(values, 32)) / 127), to_code = inverse_of(d);
    type_set_scales(TYPE_Q8_0, block, d, 0);
    for (unsigned w = 0; w < 32; w++)
        block[Q8_0_CODES + w] = (uint8_t)nearest(values[w] * to_code, -127, 127);
}

static void quantize_q5_0(const float *values, uint8_t *block)
{
    float d = half_beyond(fit_centred(values, 32, 16)), to_code = inverse_of(d);
    type_set_scales(TYPE_Q5_0, block, d, 0);
    for (unsigned w = 0; w < 32; w++) {
        int code = nearest(values[w] * to_code, -16, 15) + 16;
        put_planar(block + Q5_0_NIBBLES, 4, 16, w, code);
        put_planar(block + Q5_0_HIGH, 1, 1, w, code >> 4);
    }
}

static void quantize_q6_k(const float *values, uint8_t *block)
{
    float steps[256 / GROUP_WEIGHTS];
    for (unsigned g = 0; g < COUNT_OF(steps); g++)
        steps[g] = fit_centred(values + g * GROUP_WEIGHTS, GROUP_WEIGHTS, 32);
    float d = half_beyond(fabsf(peak_of(steps, COUNT_OF(steps))) / 127);
    type_set_scales(TYPE_Q6_K, block, d, 0);
    for (unsigned g = 0; g < COUNT_OF(steps); g++) {
        int scale = nearest(steps[g] * inverse_of(d), -127, 127);
        float to_code = inverse_of(d * (float)scale);
        block[Q6_K_SCALES + g] = (uint8_t)scale;
        for (unsigned w = g * GROUP_WEIGHTS; w < (g + 1) * GROUP_WEIGHTS; w++) {
            int code = nearest(values[w] * to_code, -32, 31) + 32;
            put_planar(block + Q6_K_NIBBLES, 4, 64, w, code);
            put_planar(block + Q6_K_HIGH, 2, 32, w, code >> 4);
        }
    }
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
    for (unsigned g = 0; g < COUNT_OF(grids); g++) {
        int scale = nearest(grids[g].step * inverse_of(d), 0, 63);
        int min = nearest(grids[g].floor * inverse_of(dmin), 0, 63);
        put_six_bits(block + Q4_K_SCALES, g, 0, scale);
        put_six_bits(block + Q4_K_SCALES, g, 1, min);
        float to_code = inverse_of(d * (float)scale), lift = dmin * (float)min;
        for (unsigned w = 32 * g; w < 32 * (g + 1); w++)
            put_planar(block + Q4_K_NIBBLES, 4, 32, w, nearest((values[w] + lift) * to_code, 0, 15));
    }
}

bool quantize_row(enum weight_type type, const float *values, uint32_t width, uint8_t *row)
{
    static void (*const quantizers[TYPE_COUNT])(const float *, uint8_t *) = {
        [TYPE_Q8_0] = quantize_q8_0,
        [TYPE_Q6_K] = quantize_q6_k,
        [TYPE_Q5_0] = quantize_q5_0,
        [TYPE_Q4_K] = quantize_q4_k,
    };
    for (uint32_t i = 0; i < width; i++)
        if (!(fabsf(values[i]) <= LARGEST_WEIGHT))
            return false;
    memset(row, 0, type_bytes(type, width));
    for (uint32_t done = 0; done < width; done += type_infos[type].block_weights, row += type_infos[type].block_bytes)
        quantizers[type](values + done, row);
    return true;
}
