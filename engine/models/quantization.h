/* What a safetensors folder says of how it was quantized. Its lists of modules are not read: a tensor's own dtype and
 * shape tell which of the declared schemes it follows, if any. */
#pragma once

#include "engine/format/checkpoint.h"
#include "engine/models/objections.h"
#include "kernels/matrix.h"

enum { SCHEME_LIMIT = 16 };

/* A type, with a scale for each 2^row_shift rows and 2^column_shift columns. */
struct scheme {
    enum weight_type type;
    uint8_t row_shift, column_shift;
};

struct quantization {
    bool declared;
    bool has_flat; /* matrices as colibri writes them, which count as declared */
    struct scheme schemes[SCHEME_LIMIT];
    size_t scheme_count;
};

/* Objects to each setting that asks for what sluice lacks, with the cure. Returns whether there was none. */
bool quantization_read(const struct checkpoint *checkpoint, struct quantization *quantization,
                       struct objections *objections);

/* Ends a sentence that refuses a safetensors folder for the form of its weights. */
#define QUANTIZATION_CURE \
    "Choose the model in BF16, FP8, symmetric int4 by compressed-tensors, MXFP4 or NVFP4, or a GGUF."
