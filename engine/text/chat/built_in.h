/* Templates for the models that are published with a program in place of one. */
#pragma once

#include "engine/text/tokenizer.h"

/* The Jinja source for the format whose tokens the vocabulary has, or NULL. */
const char *built_in_template(const struct tokenizer *tokenizer);
