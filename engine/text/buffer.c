#include "engine/text/buffer.h"

#include <stdlib.h>

status buffer_reserve(struct buffer *buffer, size_t extra, struct error *error)
{
    if (buffer->bytes && extra <= buffer->capacity - buffer->size)
        return OK;
    size_t capacity = MAX(buffer->size + extra, 2 * buffer->capacity + 256);
    char *grown = realloc(buffer->bytes, capacity);
    if (!grown)
        return FAIL_NO_MEMORY(error);
    buffer->bytes = grown;
    buffer->capacity = capacity;
    return OK;
}

status buffer_append(struct buffer *buffer, const void *bytes, size_t size, struct error *error)
{
    TRY(buffer_reserve(buffer, size, error));
    if (size)
        memcpy(buffer->bytes + buffer->size, bytes, size);
    buffer->size += size;
    return OK;
}
