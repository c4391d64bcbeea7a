/* Random weights, written as the bits of their type: no number is ever quantized, which is what makes this fast.
 * Each function is a pure function of its key. */
#pragma once

#include "io/base.h"
#include "kernels/matrix.h"

/* A key for one of the things that `key` stands for. */
static inline uint64_t subkey(uint64_t key, uint64_t index)
{
    return scramble(scramble(key) + index);
}

/* Writes `width` weights with a mean of 0 and about that root mean square, which any scales apart must see to. */
void noise_row(enum weight_type type, uint32_t width, float rms, uint64_t key, uint8_t *row);

/* How much a relative resembles the row that it is drawn from: their correlation. */
#define NOISE_KINSHIP 0.75f

/* Writes the row of `parent_key`, with some of its weights drawn anew by `key`. */
void noise_relative(enum weight_type type, uint32_t width, float rms, uint64_t parent_key, uint64_t key, uint8_t *row);

/* For types whose scales lie apart: writes `count` scales, which are not F16. NVFP4's leave the root
 * mean square to the factor, by which they are divided. */
void noise_scales(enum weight_type type, enum scale_type stored, uint32_t count, float rms, uint64_t key,
                  uint8_t *scales);
float noise_factor(float rms, uint64_t key);

/* Writes the numbers from 0 to `count` - 1 in a random order. */
void noise_order(uint32_t count, uint64_t key, uint32_t *order);
