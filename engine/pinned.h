/* Host memory that cards copy from and to, without the driver's staging and beside other work. */
#pragma once

#include "kernels/ops.h"

struct pinned {
    uint8_t *memory;
    struct backend *card; /* NULL if it is ordinary memory, which works too */
};

/* `card` may be NULL. Returns false if memory is short. */
bool pinned_take(struct pinned *pinned, struct backend *card, size_t bytes);
void pinned_free(struct pinned *pinned);
