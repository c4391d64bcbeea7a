/* Folders that colibri converted. A quantized matrix there is two flat tensors, NAME of bytes and NAME.qs of F32
 * scales, whose lengths alone tell its form. The config is still the source's. */
#pragma once

#include "engine/format/series.h"
#include "engine/models/family.h"
#include "engine/models/quantization.h"

#define COLIBRI_CURE "Choose an upload in int4 or int8, the model as it was first published, or a GGUF."

/* What the converter does for one family. */
struct colibri_habits {
    const struct family *family;
    uint32_t first_number; /* of its files */
    uint8_t column_shift;  /* of its usual int4 */
};

/* NULL if no such folders of that family are known. */
const struct colibri_habits *colibri_habits(const struct family *family);

/* Returns NULL if sluice runs a matrix of these lengths, or else the name of its form. */
const char *colibri_scheme(struct dimensions matrix, uint64_t code_bytes, uint64_t scale_count, struct scheme *scheme);
