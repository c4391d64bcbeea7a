/* The patterns in tokenizer.json are written for Oniguruma. PCRE2 compiles most of them, but reads some differently. */
#pragma once

#include "engine/text/buffer.h"

/* Appends the PCRE2 pattern of the same meaning, and a NUL. Refuses what it cannot carry over. */
status pattern_translate(const char *pattern, struct buffer *out, struct error *error);

/* Appends a pattern that matches just `text`, and a NUL. */
status pattern_quote(const char *text, struct buffer *out, struct error *error);
