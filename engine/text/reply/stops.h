/* Ends a text at the first of some strings, holding back what may yet become one. */
#pragma once

#include "engine/text/buffer.h"

/* The owner sets the first two fields, zeroes the rest, and frees `held`. */
struct stops {
    const struct span *texts; /* UTF-8; an empty one never matches */
    size_t count;
    struct buffer held;
    bool is_hit;
    size_t hit_index; /* of those that end at the same place, the longest */
};

/* Appends to `out` what is known to come before any stop. After a hit, nothing more passes. */
status stops_pass(struct stops *stops, struct span text, struct buffer *out, struct error *error);

/* Appends what is held, as the text breaks off there. */
status stops_release(struct stops *stops, struct buffer *out, struct error *error);
