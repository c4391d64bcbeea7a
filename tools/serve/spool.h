/* Bytes that grow at the end. Zero is an empty spool. */
#pragma once

#include <jansson.h>

#include "io/base.h"

struct spool {
    char *bytes;
    size_t size, capacity;
    bool failed; /* for lack of memory; nothing has been added since */
};

void spool_add(struct spool *spool, const void *bytes, size_t size);
void spool_print(struct spool *spool, const char *format, ...) PRINTF_LIKE(2);

/* Adds the value on one line, and releases it. NULL stands for a lack of memory. `flags` are jansson's. */
void spool_add_json(struct spool *spool, json_t *value, size_t flags);

/* Leaves it empty. */
void spool_free(struct spool *spool);
