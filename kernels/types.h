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
/* What files of four bits and up are mostly made of. */
#define COMMON_TYPES(X)              \
    X(Q8_0, 8, 32, 34, FORM_Q32)     \
    X(Q4_0, 2, 32, 18, FORM_Q32)     \
    X(Q5_0, 6, 32, 22, FORM_Q32)     \
    X(Q4_K, 12, 256, 144, FORM_Q256) \
    X(Q5_K, 13, 256, 176, FORM_Q256) \
    X(Q6_K, 14, 256, 210, FORM_Q256)
#define FURTHER_TYPES(X)               \
    X(Q4_1, 3, 32, 20, FORM_Q32)       \
    X(Q5_1, 7, 32, 24, FORM_Q32)       \
    X(Q2_K, 10, 256, 84, FORM_Q256)    \
    X(Q3_K, 11, 256, 110, FORM_Q256)   \
    X(IQ4_NL, 20, 32, 18, FORM_Q32)    \
    X(IQ4_XS, 23, 256, 136, FORM_Q256) \
    X(MXFP4, 39, 32, 17, FORM_Q32)
/* Their blocks hold indices into a table of groups of weights. */
#define CODEBOOK_TYPES(X)              \
    X(IQ3_S, 21, 256, 110, FORM_Q256)  \
    X(IQ3_XXS, 18, 256, 98, FORM_Q256) \
    X(IQ2_S, 22, 256, 82, FORM_Q256)   \
    X(IQ2_XS, 17, 256, 74, FORM_Q256)  \
    X(IQ2_XXS, 16, 256, 66, FORM_Q256) \
    X(IQ1_M, 29, 256, 56, FORM_Q256)   \
    X(IQ1_S, 19, 256, 50, FORM_Q256)
/* Those of safetensors. Their blocks are codes alone, and the scales lie apart: see `struct scales`. */
#define PACKED_TYPES(X)                  \
    X(MXFP4_PACKED, 0, 32, 16, FORM_Q32) \
    X(INT4_PACKED, 0, 32, 16, FORM_Q32)  \
    X(INT8_PACKED, 0, 32, 32, FORM_Q32)
#define SCALED_FLOAT_TYPES(X)   \
    X(FP8, 0, 16, 16, FORM_F32) \
    X(NVFP4_PACKED, 0, 16, 8, FORM_F32)

#define QUANTIZED_TYPES(X) COMMON_TYPES(X) FURTHER_TYPES(X) CODEBOOK_TYPES(X) PACKED_TYPES(X)
#define WEIGHT_TYPES(X) FLOAT_TYPES(X) QUANTIZED_TYPES(X) SCALED_FLOAT_TYPES(X)

#define AS_ENUMERATOR(name, ...) TYPE_##name,
enum weight_type { WEIGHT_TYPES(AS_ENUMERATOR) TYPE_COUNT };
#undef AS_ENUMERATOR

/* Each counts from the first type, and so includes those before it. */
#define FLOAT_TYPE_COUNT TYPE_Q8_0
#define COMMON_TYPE_COUNT TYPE_Q4_1
#define GGUF_TYPE_COUNT TYPE_MXFP4_PACKED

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

static inline bool type_is_float(enum weight_type type)
{
    return type < FLOAT_TYPE_COUNT;
}

static inline bool type_has_scales_apart(enum weight_type type)
{
    return type >= GGUF_TYPE_COUNT;
}

/* Without any scales that lie apart. `weight_count` is a multiple of the type's block. */
static inline uint64_t type_bytes(enum weight_type type, uint64_t weight_count)
{
    return weight_count / type_infos[type].block_weights * type_infos[type].block_bytes;
}
