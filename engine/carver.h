/* Cuts one block of memory into buffers. Without a base it only counts, so one function both sizes and lays out. */
#pragma once

#include "kernels/ops.h"

struct carver {
    uint8_t *base;
    uint64_t used_bytes;
};

static inline void *carve_bytes(struct carver *carver, uint64_t bytes)
{
    uint64_t offset = carver->used_bytes;
    carver->used_bytes += align_up(bytes, 256);
    return carver->base ? carver->base + offset : NULL;
}

#define CARVE(carver, pointer, count) \
    ((pointer) = carve_bytes(carver, (uint64_t)(count) * sizeof(__typeof__(*(pointer)))))

/* In F32 and those other forms that have their bit set, with room for `other_count` rows of `other_width` instead. */
static inline struct input carve_either(struct carver *carver, uint64_t row_count, uint32_t width, uint64_t other_count,
                                        uint32_t other_width, unsigned forms)
{
    struct input input = {.row_count = (uint32_t)row_count, .width = width};
    for (enum input_form form = 0; form < FORM_COUNT; form++)
        if (form == FORM_F32 || forms & 1u << form)
            input.rows[form] = carve_bytes(carver, MAX(row_count * input_row_bytes(form, width),
                                                       other_count * input_row_bytes(form, other_width)));
    return input;
}

static inline struct input carve_input(struct carver *carver, uint64_t row_count, uint32_t width, unsigned forms)
{
    return carve_either(carver, row_count, width, 0, 0, forms);
}
