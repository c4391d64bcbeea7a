/* All of `struct vector_kernels`, written once. Include a vector layer first, and then define a set as VECTOR_KERNELS.
 */
#pragma once

#include "kernels/simd/vectors/attention.h"
#include "kernels/simd/vectors/rows.h"

#define VECTOR_KERNELS                                                                                       \
    {                                                                                                        \
        .norm = norm, .activate = activate, .add = add, .scale = scale_values, .cap = cap, .rotate = rotate, \
        .store = store, .attend = attend, .attend_apart = attend_apart, .join = join,                        \
    }
