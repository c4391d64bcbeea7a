/* Walks through JSON without building a tree: a safetensors index and its headers may list half a million tensors. It
 * takes punctuation, plain strings and counts itself, and hands anything else to json_parse().
 *
 * The first mistake sets `failed`, and every call after it does nothing. */
#pragma once

#include <jansson.h>

#include "io/base.h"

/* Starts with the first two set. The text is overwritten as it is read. */
struct scanner {
    char *at, *end;
    bool failed;
    bool has_just_entered;
};

/* Goes into an object or a list, by its opening bracket. */
void scan_enter(struct scanner *scanner, char bracket);

/* The name of the next member, whose value the caller must then take. NULL after the last, which leaves the object. */
const char *scan_member(struct scanner *scanner);
/* The same for a list: whether there is another item. */
bool scan_item(struct scanner *scanner);

/* A string with no NUL in it. Like a member's name, it lies in the text. NULL after a mistake. */
const char *scan_text(struct scanner *scanner);
/* A whole number from 0 to INT64_MAX. */
uint64_t scan_count(struct scanner *scanner);
/* Any value, for the caller to release. NULL after a mistake. */
json_t *scan_value(struct scanner *scanner);

/* Whether all was well, and only white space is left. */
bool scan_finish(struct scanner *scanner);
