/* Seeded random values for tests. The same seed always gives the same values, and neighbouring seeds are unrelated. */
#pragma once

#include "kernels/matrix.h"

/* Evenly spread from -1 to 1. */
void random_floats(uint64_t seed, float *values, size_t count);

/* Writes type_bytes(type, weight_count) bytes of finite weights, at any address. Codes and group scales take every
 * value that the type allows; the weights are at most about 1 in size. */
void random_weights(uint64_t seed, enum weight_type type, void *weights, size_t weight_count);

/* Gives a matrix, whose type keeps its scales apart, a grid of some shape and type that it allows. Returns the grid's
 * memory, which has not a byte to spare, for the caller to free. */
void *random_scales(uint64_t seed, struct matrix *matrix, size_t *bytes);

/* For a copy of that memory. */
void move_scales(struct matrix *matrix, const void *memory);
