/* How `synth` spells the types whose scales lie apart: as the family is published in them, or else FP8 alone as
 * DeepSeek-V3 does, int8 as colibri does, and all else as compressed-tensors. */
#pragma once

#include "engine/models/names.h"
#include "engine/models/quantization.h"

enum container {
    CONTAINER_PLAIN,
    CONTAINER_FP8,
    CONTAINER_COMPRESSED_TENSORS,
    CONTAINER_GPT_OSS,
    CONTAINER_DEEPSEEK4,
    CONTAINER_COLIBRI,
};

/* The trunk's and the experts' types; one whose scales do not lie apart stands for "not quantized". */
struct quantized_types {
    const struct family *family;
    enum weight_type trunk, experts;
};

enum container container_for(struct quantized_types types);

/* The tensors of one quantized weight. */
enum component { COMPONENT_CODES, COMPONENT_SCALES, COMPONENT_FACTOR, COMPONENT_SHAPE, COMPONENT_COUNT };

struct component_spelling {
    const char *suffix, *dtype; /* NULL if the type has no such tensor */
    uint32_t item_bytes;
};

struct quantized_style {
    struct component_spelling components[COMPONENT_COUNT];
    enum scale_type scale_type;
    uint8_t row_shift, column_shift;
};

/* Of any one matrix of that type. */
struct quantized_style quantized_style(struct quantized_types types, enum weight_type type);

/* Declares the quantization_config, if one is due. `plain_modules` are those whose matrices stay floats. */
void quantized_declare(struct writer *writer, const struct naming *naming, struct quantized_types types,
                       const struct span *plain_modules, size_t plain_count);
