/* Rounds weights to the block types that a trunk is quantized to. The result depends on the values alone. */
#pragma once

#include "kernels/types.h"

/* `type` is Q8_0, Q6_K, Q5_0 or Q4_K, and `width` a multiple of its block. False, with nothing written, if a value is
 * not finite or too large for the type's scales. */
bool quantize_row(enum weight_type type, const float *values, uint32_t width, uint8_t *row);
