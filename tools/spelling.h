/* Finds what a mistyped word was meant to be. */
#pragma once

#include <stddef.h>

/* Start with only `typed` and `length` set, and offer each candidate. */
struct guess {
    const char *typed;
    size_t length;
    const char *best; /* NULL while no candidate has come near */
    size_t distance;
};

void guess_offer(struct guess *guess, const char *candidate);
