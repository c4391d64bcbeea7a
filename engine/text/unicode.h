/* What tokenizers need of Unicode, for text that may not be UTF-8 throughout. */
#pragma once

#include "engine/text/buffer.h"

/* The size of the first character; 0 if the text is empty or does not start with UTF-8. */
size_t unicode_character_size(struct span text);

/* How many bytes at the start are UTF-8. */
size_t unicode_valid_size(struct span text);

/* How many bytes at the start, or at the end, are white space. */
size_t unicode_leading_space_size(struct span text);
size_t unicode_trailing_space_size(struct span text);

/* Appends `text` in Normalization Form C. Bytes that are not UTF-8 stay as they are. */
status unicode_append_nfc(struct buffer *out, struct span text, struct error *error);
