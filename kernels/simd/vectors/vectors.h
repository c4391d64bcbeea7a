/* All of `struct vector_kernels`, written once. Include a vector layer first; VECTOR_KERNELS then defines a set. */
#pragma once

#include "kernels/simd/vectors/attention.h"
#include "kernels/simd/vectors/channels.h"
#include "kernels/simd/vectors/delta.h"
#include "kernels/simd/vectors/index.h"
#include "kernels/simd/vectors/rows.h"
#include "kernels/simd/vectors/transposed.h"

#define VECTOR_KERNELS                                                                                                \
    {                                                                                                                 \
        .norm = norm, .activate = activate, .add = add, .scale = scale_values, .cap = cap, .rotate = rotate,          \
        .multiply_transposed = multiply_transposed, .store = store, .attend = attend, .attend_apart = attend_apart,   \
        .join = join, .store_entry = store_entry, .score_entries = score_entries,                                     \
        .convolve_channels = convolve_channels, .pool_channels = pool_channels, .convolve = convolve, .recur = recur, \
    }
