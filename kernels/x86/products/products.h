/* Makes quantize() and multiply() for the instruction set that includes it: a function for each type and strategy. */
#pragma once

#include "kernels/x86/products/floats.h"
#include "kernels/x86/products/quantized.h"

#define AS_FLOAT_KERNEL(name, ...)                     \
    static void name##_floats(const struct task *task) \
    {                                                  \
        multiply_floats(TYPE_##name, task);            \
    }
#define AS_QUANTIZED_KERNELS(name, id, block_weights, block_bytes, form)                            \
    static void name##_packed(const struct task *task)                                              \
    {                                                                                               \
        multiply_packed(completed(name##_format, TYPE_##name, block_weights, block_bytes), task);   \
    }                                                                                               \
    static void name##_unpacked(const struct task *task)                                            \
    {                                                                                               \
        multiply_unpacked(completed(name##_format, TYPE_##name, block_weights, block_bytes), task); \
    }
FLOAT_TYPES(AS_FLOAT_KERNEL)
QUANTIZED_TYPES(AS_QUANTIZED_KERNELS)

#define AS_FLOAT_ENTRY(name, ...) [TYPE_##name] = {name##_floats, name##_floats},
#define AS_QUANTIZED_ENTRY(name, ...) [TYPE_##name] = {name##_packed, name##_unpacked},
static const struct {
    void (*one_token)(const struct task *task);
    void (*batch)(const struct task *task);
} kernels[TYPE_COUNT] = {FLOAT_TYPES(AS_FLOAT_ENTRY) QUANTIZED_TYPES(AS_QUANTIZED_ENTRY)};

static void multiply(const struct matrix *weights, const void *const *inputs, uint32_t token_count, float *output,
                     size_t output_stride, void *scratch)
{
    for (uint32_t t = 0; t < token_count; t += BATCH_TOKENS) {
        uint32_t count = MIN(BATCH_TOKENS, token_count - t);
        struct task task = {*weights, inputs + t, count, output + t * output_stride, output_stride, scratch};
        (count == 1 ? kernels[weights->type].one_token : kernels[weights->type].batch)(&task);
    }
}
