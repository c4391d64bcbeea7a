/* What the bytes of each weight type mean, a weight at a time. The reference kernels compute from this. */
#pragma once

#include "kernels/layouts.h"
#include "kernels/matrix.h"

struct group {
    int scale, min;
    int8_t codes[GROUP_WEIGHTS];
};

struct unpacked_block {
    float d, dmin;
    struct group groups[256 / GROUP_WEIGHTS];
};

/* Block `b` of a row, for a type whose products take quantized input. */
void unpack_block(const struct matrix *matrix, uint32_t row, uint32_t b, struct unpacked_block *block);

/* What one stored scale multiplies its weights by. */
float scale_value(const struct scales *scales, const uint8_t *stored);

/* Writes the values of `count` columns of a row, from `first`. Both are multiples of the type's block. */
void matrix_widen(const struct matrix *matrix, uint32_t row, uint32_t first, uint32_t count, float *values);

/* The same for a run of blocks at any address, of a type whose scales do not lie apart. */
void type_widen(enum weight_type type, const void *weights, uint32_t weight_count, float *values);

/* Stores the floats of a block of such a type, as near as they can be: its d, and its dmin if it has one. A float
 * type's weight is its d. This is for making up weights. */
void type_set_scales(enum weight_type type, uint8_t *block, float d, float dmin);
