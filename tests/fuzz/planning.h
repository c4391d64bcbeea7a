/* What the fuzzers of both model formats do with an input. */
#pragma once

#include "io/base.h"

/* Takes a bundle from its headers to a plan for its memory, as sluice_open() does, but for the tokenizer and all that
 * reads weights. Aborts if a matrix or a page lies outside its file, or a refusal says nothing. */
void plan_bundle(const uint8_t *input, size_t size);
