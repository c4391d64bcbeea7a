/* Rules for strings and numbers, and for values given in full. */
#pragma once

#include "engine/text/grammar/notation.h"

/* Tells the ASCII bytes that stand for themselves. */
typedef bool byte_test(uint8_t byte);

/* One of those, or a character beyond ASCII. */
rule plain_character(struct grammar *grammar, byte_test *is_plain);

/* Any characters that spell none of the keys of `names`. */
rule text_other_than(struct grammar *grammar, rule character, byte_test *is_plain, const json_t *names);

/* Sets `*string` if `format` is one that is enforced. */
bool string_in_format(struct grammar *grammar, const char *quote, const char *format, rule *string);

/* Both bounds are included; -INT64_MAX and INT64_MAX stand for none. */
rule integer_between(struct grammar *grammar, int64_t least, int64_t most);
rule number_between(struct grammar *grammar, int64_t least, int64_t most);

/* Any item of the array `values`. */
rule value_among(struct grammar *grammar, value_speller *spell, const json_t *values);
