/* Looking at text that is still being written. */
#pragma once

#include "engine/text/buffer.h"

enum sighting { SIGHTING_NONE, SIGHTING_PART, SIGHTING_WHOLE };

/* Whether the text starts with `tag`, or ends before that can be told. */
static inline enum sighting sight(struct span text, const char *tag)
{
    size_t size = strlen(tag);
    if (text.size && memcmp(text.bytes, tag, MIN(size, text.size)) != 0)
        return SIGHTING_NONE;
    return text.size >= size ? SIGHTING_WHOLE : SIGHTING_PART;
}

/* As sight(), and moves past a whole tag. */
static inline enum sighting skip_tag(struct span *text, const char *tag)
{
    enum sighting sighting = sight(*text, tag);
    if (sighting == SIGHTING_WHOLE)
        *text = span_from(*text, strlen(tag));
    return sighting;
}

/* These two take NULL for a tag that does not exist. */
static inline bool ends_with_tag(struct span text, const char *tag)
{
    return tag && text.size >= strlen(tag) && sight(span_from(text, text.size - strlen(tag)), tag) == SIGHTING_WHOLE;
}

static inline bool is_tag(struct span text, const char *tag)
{
    return ends_with_tag(text, tag) && text.size == strlen(tag);
}

static inline bool is_blank(char byte)
{
    return byte == ' ' || byte == '\n' || byte == '\t' || byte == '\r';
}

static inline struct span skip_blanks(struct span text)
{
    while (text.size && is_blank(text.bytes[0]))
        text = span_from(text, 1);
    return text;
}

static inline struct span trim_blanks(struct span text)
{
    while (text.size && is_blank(text.bytes[text.size - 1]))
        text.size--;
    return skip_blanks(text);
}
