/* Text that remembers which of its bytes came from outside, such as a user's message within a rendered template. */
#pragma once

#include "engine/text/buffer.h"

/* Starts zeroed; the owner frees both buffers. */
struct marked_text {
    struct buffer text;
    struct buffer quoted; /* a bool for each byte of the text */
};

/* Gives one mark to all the bytes that were appended to the text since the last were marked. */
static inline status marked_text_mark_rest(struct marked_text *marked, bool is_quoted, struct error *error)
{
    size_t count = marked->text.size - marked->quoted.size;
    if (count == 0)
        return OK;
    TRY(buffer_reserve(&marked->quoted, count, error));
    memset(marked->quoted.bytes + marked->quoted.size, is_quoted, count);
    marked->quoted.size += count;
    return OK;
}
