/* Makes quantize() and multiply() for the instruction set that includes it: a function for each type. */
#pragma once

#include "kernels/simd/products/quantized.h"
#include "kernels/simd/products/scaled_floats.h"

#define AS_FLOAT_KERNEL(name, ...)                       \
    static void multiply_##name(const struct task *task) \
    {                                                    \
        multiply_floats(TYPE_##name, task);              \
    }
#define AS_QUANTIZED_KERNEL(name, id, block_weights, block_bytes, form)        \
    static void multiply_##name(const struct task *task)                       \
    {                                                                          \
        multiply_quantized(FORMAT_OF(name, block_weights, block_bytes), task); \
    }
#define AS_SCALED_FLOAT_KERNEL(name, ...)                        \
    static void multiply_##name(const struct task *task)         \
    {                                                            \
        multiply_scaled_floats(TYPE_##name, task, multiply_F32); \
    }
FLOAT_TYPES(AS_FLOAT_KERNEL)
SCALED_FLOAT_TYPES(AS_SCALED_FLOAT_KERNEL)
QUANTIZED_TYPES(AS_QUANTIZED_KERNEL)

#define AS_ENTRY(name, ...) [TYPE_##name] = multiply_##name,
static kernel *const kernels[TYPE_COUNT] = {WEIGHT_TYPES(AS_ENTRY)};

static void multiply(const struct matrix *weights, const void *const *inputs, uint32_t token_count, float *output,
                     size_t output_stride, void *scratch)
{
    for (uint32_t t = 0; t < token_count; t += BATCH_TOKENS) {
        uint32_t count = MIN(BATCH_TOKENS, token_count - t);
        struct task task = {*weights, inputs + t, count, output + t * output_stride, output_stride, scratch, false};
        kernels[weights->type](&task);
    }
}
