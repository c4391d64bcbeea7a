/* What differs between the ways to write a JSON value. Brackets, numbers, true, false and null are the same in all. */
#pragma once

#include "engine/text/grammar/rules.h"

/* The caller frees the text, which is NULL if memory is short. */
typedef char *value_speller(const json_t *value);

struct notation {
    const char *comma, *colon, *quote;
    bool sorts_keys; /* whatever their case; or else they come as declared */

    /* One character of a key. The next two are given its rule, which takes a while to build. */
    rule (*character)(struct grammar *grammar);
    rule (*string)(struct grammar *grammar, rule character, uint32_t least, uint32_t most);
    rule (*other_key)(struct grammar *grammar, rule character, const json_t *names); /* none of the object's */
    rule (*key)(struct grammar *grammar, const char *name);

    value_speller *spell;
};

extern const struct notation json_notation;
