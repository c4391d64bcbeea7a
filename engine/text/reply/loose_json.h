/* JSON as models write it. It is handled as text, so that numbers and strings keep their spelling. */
#pragma once

#include "engine/text/buffer.h"

enum json_ending {
    JSON_CLOSED,
    JSON_BROKEN_OFF, /* something foreign came; the brackets that were open have been closed */
    JSON_RAN_OUT,
};

/* Appends the value that `*text` starts with, and moves past it. These faults are mended: raw control characters,
 * unknown escapes and lone surrogates in strings; single quotes; True, False and None; a comma before a bracket. Others
 * are left for a parser to find. */
status loose_json_mend(struct span *text, struct buffer *out, enum json_ending *ending, struct error *error);

/* Appends UTF-8 text as a string. */
status loose_json_quote(struct span text, struct buffer *out, struct error *error);

/* Takes the next element, key or value off the inside of a valid array or object; an empty one after the last. */
struct span loose_json_next(struct span *inside);

static inline struct span loose_json_inside(struct span container)
{
    return span_part(container, 1, container.size - 1);
}
