/* Rules for JSON's strings and numbers, and for values given in full. */
#pragma once

#include "engine/text/grammar/rules.h"

/* One character of a string, plain or escaped. */
rule string_character(struct grammar *grammar);

/* A string, with its quotes, of so many characters. */
rule quoted_repeat(struct grammar *grammar, rule character, uint32_t least, uint32_t most);

/* Sets `*string` if `format` is one that is enforced. */
bool string_in_format(struct grammar *grammar, const char *format, rule *string);

/* A string that is none of the keys of `names`. */
rule string_other_than(struct grammar *grammar, rule character, const json_t *names);

/* Both bounds are included; -INT64_MAX and INT64_MAX stand for none. */
rule integer_between(struct grammar *grammar, int64_t least, int64_t most);
rule number_between(struct grammar *grammar, int64_t least, int64_t most);

/* Any item of the array `values`. */
rule value_among(struct grammar *grammar, const json_t *values);

/* The string `name`, with its quotes. */
rule string_literal(struct grammar *grammar, const char *name);
