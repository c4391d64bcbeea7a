/* The Walsh-Hadamard transform of a head, for the coded KV types. Include a vector layer first. */
#pragma once

#include "kernels/kv_types.h"
#include "kernels/simd/vectors/lanes.h"

/* The steps whose pairs lie within one vector. Unrolled, each is a shuffle and a multiply-add. */
static inline floats hadamard_of_lanes(floats x)
{
    UNROLLED
    for (int step = 0; step < __builtin_ctz(LANES); step++) {
        floats partners = x, signs = x;
        UNROLLED
        for (int i = 0; i < LANES; i++) {
            partners[i] = x[i ^ 1 << step];
            signs[i] = i >> step & 1 ? -1.0f : 1.0f;
        }
        x = fused(x, signs, partners);
    }
    return x;
}

/* `output` may be `input`. */
static void hadamard(float *output, const float *input, uint32_t head_size)
{
    for (size_t d = 0; d < head_size; d += LANES)
        save(output + d, hadamard_of_lanes(load(input + d)));
    for (uint32_t left = head_size, run; left > 0; left -= run, output += run) {
        run = hadamard_run(left);
        for (size_t distance = LANES; distance < run; distance *= 2)
            for (size_t first = 0; first < run; first += 2 * distance)
                for (size_t d = first; d < first + distance; d += LANES) {
                    floats a = load(output + d), b = load(output + d + distance);
                    save(output + d, a + b);
                    save(output + d + distance, a - b);
                }
        float factor = 1.0f / sqrtf((float)run);
        for (size_t d = 0; d < run; d += LANES)
            save(output + d, load(output + d) * factor);
    }
}
