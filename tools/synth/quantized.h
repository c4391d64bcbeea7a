/* How `synth` spells the types whose scales lie apart: FP8 alone as DeepSeek does, gpt-oss as it is published, and
 * all else as compressed-tensors. */
#pragma once

#include "engine/format/writer.h"
#include "engine/models/quantization.h"

/* The tensors of one quantized weight. */
enum component { COMPONENT_CODES, COMPONENT_SCALES, COMPONENT_FACTOR, COMPONENT_SHAPE, COMPONENT_COUNT };

struct component_spelling {
    const char *suffix, *dtype; /* NULL if the type has no such tensor */
    uint32_t item_bytes;
};

/* The trunk's and the experts' types; one whose scales do not lie apart stands for "not quantized". */
struct quantized_types {
    enum weight_type trunk, experts;
    bool in_blocks; /* see `struct tensor_name` */
};

struct component_spelling component_spelling(struct quantized_types types, enum weight_type type,
                                             enum component component);
struct scheme usual_scheme(enum weight_type type);

/* Declares the quantization_config, if one is due. `plain_modules` are those whose matrices stay floats. */
void quantized_declare(struct writer *writer, struct quantized_types types, const struct span *plain_modules,
                       size_t plain_count);
