/* Lays a model out in files as its family describes it, and asks the caller for the weights by role. */
#pragma once

#include "tools/synth/quantized.h"
#include "tools/synth/synth.h"

/* Some rows of one matrix. A vector is one row. Of scales, they are rows of the grid; a factor is one row of one. */
struct rows {
    enum role role;
    uint32_t layer, expert;
    enum weight_type type;
    uint32_t width, first, count;
    enum component component;
    enum conversion conversion; /* that the loader will apply */
    enum scale_type scale_type;
};

struct assembly {
    const struct family *family;
    struct shape shape; /* complete */
    bool tied, wrapped;
    void *context;
    enum weight_type (*type_of)(void *context, enum role role, uint32_t layer);
    /* Declares what the shape does not cover, such as the tokenizer. */
    status (*declare_extras)(void *context, struct writer *writer, struct error *error);
    status (*fill)(void *context, const struct rows *rows, uint8_t *bytes, struct error *error);
    const struct assembly *mtp; /* its head, or NULL */
    bool is_mtp_alone;
};

enum format destination_format(const struct destination *destination);

/* Refuses a shape that the loader would refuse. */
status assemble(const struct assembly *assembly, const struct destination *destination, struct error *error);
