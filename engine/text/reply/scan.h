/* Looking at text that is still being written. */
#pragma once

#include "engine/text/buffer.h"

enum { TAG_LIMIT = 8 }; /* in a list; NULL ends a shorter one */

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

/* Moves past the next `tag`, and sets `*before` to what came first. Returns false, and stays, if there is none. */
static inline bool skip_through(struct span *text, const char *tag, struct span *before)
{
    const char *found = text->size ? memmem(text->bytes, text->size, tag, strlen(tag)) : NULL;
    if (!found)
        return false;
    *before = span_part(*text, 0, (size_t)(found - text->bytes));
    *text = span_from(*text, before->size + strlen(tag));
    return true;
}

/* Moves to the first of the bytes in `ends`, or to the end, and returns what it passed. */
static inline struct span skip_until(struct span *text, const char *ends)
{
    struct span run = {text->bytes, 0};
    while (run.size < text->size && !(run.bytes[run.size] && strchr(ends, run.bytes[run.size])))
        run.size++;
    *text = span_from(*text, run.size);
    return run;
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
