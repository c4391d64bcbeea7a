#include "tools/serve/spool.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void spool_add(struct spool *spool, const void *bytes, size_t size)
{
    if (spool->failed || size == 0)
        return;
    if (size > spool->capacity - spool->size) {
        size_t capacity = MAX(2 * spool->capacity, spool->size + size);
        char *grown = realloc(spool->bytes, capacity);
        spool->failed = !grown;
        if (!grown)
            return;
        spool->bytes = grown;
        spool->capacity = capacity;
    }
    memcpy(spool->bytes + spool->size, bytes, size);
    spool->size += size;
}

void spool_print(struct spool *spool, const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (size < 0) {
        spool->failed = true;
        return;
    }
    spool_add(spool, text, (size_t)size);
    free(text);
}

static int add_piece(const char *bytes, size_t size, void *spool)
{
    spool_add(spool, bytes, size);
    return 0;
}

void spool_add_json(struct spool *spool, json_t *value, size_t flags)
{
    if (!value || json_dump_callback(value, add_piece, spool, flags | JSON_COMPACT) != 0)
        spool->failed = true;
    json_decref(value);
}

void spool_free(struct spool *spool)
{
    free(spool->bytes);
    *spool = (struct spool){0};
}
