/* The weight types: how many weights a block holds, in how many bytes, and what input its products take. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* How a product takes its activations: as they are, or as int8 with a scale for each 32 or 256. */
enum input_form { FORM_F32, FORM_Q32, FORM_Q256, FORM_COUNT };

/* X(name, id in GGUF files, weights per block, bytes per block, input form) */
#define FLOAT_TYPES(X)        \
    X(F32, 0, 1, 4, FORM_F32) \
    X(F16, 1, 1, 2, FORM_F32) \
    X(BF16, 30, 1, 2, FORM_F32)
#define QUANTIZED_TYPES(X)           \
    X(Q8_0, 8, 32, 34, FORM_Q32)     \
    X(Q4_0, 2, 32, 18, FORM_Q32)     \
    X(Q5_0, 6, 32, 22, FORM_Q32)     \
    X(Q4_K, 12, 256, 144, FORM_Q256) \
    X(Q5_K, 13, 256, 176, FORM_Q256) \
    X(Q6_K, 14, 256, 210, FORM_Q256)
#define WEIGHT_TYPES(X) FLOAT_TYPES(X) QUANTIZED_TYPES(X)

#define AS_ENUMERATOR(name, ...) TYPE_##name,
enum weight_type { WEIGHT_TYPES(AS_ENUMERATOR) TYPE_COUNT };
#undef AS_ENUMERATOR

struct type_info {
    const char *name;
    uint32_t gguf_id;
    uint32_t block_weights;
    uint32_t block_bytes;
    enum input_form form;
};

extern const struct type_info type_infos[TYPE_COUNT];

/* The type of that name, in any case, or TYPE_COUNT. */
enum weight_type type_named(const char *name);

/* `weight_count` is a multiple of the type's block. */
static inline uint64_t type_bytes(enum weight_type type, uint64_t weight_count)
{
    return weight_count / type_infos[type].block_weights * type_infos[type].block_bytes;
}

/* Writes the values of `weight_count` weights, a whole number of blocks at any address. */
void type_widen(enum weight_type type, const void *weights, size_t weight_count, float *values);
