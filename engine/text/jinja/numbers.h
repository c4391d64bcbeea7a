/* Numbers as Python reads and writes them, but with integers of 64 bits. */
#pragma once

#include "engine/text/jinja/value.h"

/* As int() and float(); ABSENT if the text is no such number. With base 0 a prefix decides. */
struct value number_read_integer(struct work *work, struct string text, int64_t base);
struct value number_read_real(struct work *work, struct string text);

/* The fewest digits that read back as the same float. */
void number_write_real(struct builder *out, double real);

/* Drops the fraction. */
int64_t number_truncate(struct work *work, double real);

_Noreturn void number_overflow(struct work *work);
