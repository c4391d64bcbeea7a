/* Python's classes of characters, and its rules of case. */
#pragma once

#include "engine/text/jinja/runes.h"

/* Each takes a code point, or the -1 of string_at(). */
bool code_is_space(int32_t code);
bool code_is_letter(int32_t code);
bool code_is_decimal(int32_t code);
bool code_is_numeric(int32_t code);
bool code_is_word(int32_t code); /* \w */
bool code_is_upper(int32_t code);
bool code_is_lower(int32_t code);
bool code_is_printable(int32_t code);
bool code_is_among(int32_t code, const char *ascii);

/* The value of 0-9, a-z and A-Z; for all others 36. */
int code_digit(int32_t code);

enum casing {
    UPPER_CASE,
    LOWER_CASE,
    FOLDED_CASE,
    SWAPPED_CASE,
    CAPITALIZED,
    TITLE_CASE,       /* str.title(): a word starts after anything without case */
    SPACED_TITLE_CASE /* the filter: a word starts after a space, a hyphen or an opening bracket */
};

struct string string_recase(struct work *work, struct string string, enum casing casing);

enum sides { LEFT_SIDE = 1, RIGHT_SIDE = 2, BOTH_SIDES = 3 };

/* Drops the characters of `set`, or white space if that is NULL. */
struct string string_strip(struct work *work, struct string string, const struct string *set, enum sides sides);
