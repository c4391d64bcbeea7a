/* The part of kernels.h that the products need. They take minutes to compile, so it stands apart. */
#pragma once

#include <stdalign.h>

#include "io/base.h"
#include "kernels/matrix.h"

/* Each thread lends its routines this much memory, aligned to 64 bytes. */
enum { KERNEL_SCRATCH_BYTES = 512 * 1024 };

/* Products are fastest on a multiple of this many rows. */
enum { PRODUCT_ROW_UNIT = 32 };

struct product_kernels {
    /* Writes one row of a quantized form, in a layout that only multiply() of the same set reads. `row` is aligned to
     * 64 bytes and has input_row_bytes(). */
    void (*quantize)(enum input_form form, const float *values, uint32_t width, void *row);
    /* output[t · output_stride + r] = weights[r] · inputs[t], each input being a row in the form of the weights' type.
     */
    void (*multiply)(const struct matrix *weights, const void *const *inputs, uint32_t token_count, float *output,
                     size_t output_stride, void *scratch);
};

extern const struct product_kernels ref_products, avx2_products, avxvnni_products, avx512_products, neon_products;
