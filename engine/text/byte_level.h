/* GPT-2's way of writing any byte as one printable character, in which byte-level vocabularies are stored. */
#pragma once

#include "io/base.h"

/* Writes the character for `byte` as UTF-8, with no NUL after it, and returns its size. */
size_t byte_level_spell(uint8_t byte, char spelling[2]);

/* The reverse, for a whole token. `bytes` has room for `size`. False if some character stands for no byte. */
bool byte_level_read(const char *spelling, size_t size, char *bytes, size_t *byte_count);
