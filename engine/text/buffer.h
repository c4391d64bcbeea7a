/* Memory that grows, and the views of text that the tokenizer's parts hand each other. */
#pragma once

#include <string.h>

#include "engine/format/checkpoint.h"

/* Starts zeroed; the owner frees `bytes`. It may hold items of any type. */
struct buffer {
    char *bytes;
    size_t size, capacity;
};

/* Makes room for `extra` bytes after the first `size`, which may move. */
status buffer_reserve(struct buffer *buffer, size_t extra, struct error *error);
status buffer_append(struct buffer *buffer, const void *bytes, size_t size, struct error *error);

static inline struct span buffer_span(const struct buffer *buffer)
{
    return (struct span){buffer->bytes, buffer->size};
}

static inline struct span span_of(const char *text)
{
    return (struct span){text, strlen(text)};
}

static inline struct span span_part(struct span text, size_t start, size_t end)
{
    return (struct span){text.bytes + start, end - start};
}

static inline struct span span_from(struct span text, size_t start)
{
    return span_part(text, start, text.size);
}

static inline bool span_starts_with(struct span text, struct span start)
{
    return text.size >= start.size && memcmp(text.bytes, start.bytes, start.size) == 0;
}

/* The arguments for "%.*s", short enough for a message. */
#define SPAN_SHOWN(span) (int)MIN((span).size, 80), (span).bytes
