#include "engine/text/jinja/numbers.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "engine/text/jinja/letters.h"

void number_overflow(struct work *work)
{
    work_fail(work, "an integer does not fit in 64 bits.");
}

int64_t number_truncate(struct work *work, double real)
{
    if (!(fabs(real) < 0x1p63))
        number_overflow(work);
    return (int64_t)real;
}

static int prefix_base(struct string text, size_t at)
{
    int32_t letter = string_at(text, at) == '0' ? string_at(text, at + 1) | ' ' : 0;
    return letter == 'x' ? 16 : letter == 'o' ? 8 : letter == 'b' ? 2 : 0;
}

struct value number_read_integer(struct work *work, struct string text, int64_t base)
{
    text = string_strip(work, text, NULL, BOTH_SIDES);
    work_spend(work, text.size);
    size_t at = code_is_among(string_at(text, 0), "+-");
    int named_base = prefix_base(text, at);
    if (named_base && (base == 0 || base == named_base)) {
        base = named_base;
        at += 2;
    }
    base = base ? base : 10;
    int64_t integer = 0, sign = string_at(text, 0) == '-' ? -1 : 1;
    bool overflows = false;
    do {
        at += string_at(text, at) == '_' && code_is_word(string_at(text, at - 1));
        int digit = code_digit(string_at(text, at));
        if (digit >= base || base > 36)
            return ABSENT_VALUE;
        overflows |= __builtin_mul_overflow(integer, base, &integer);
        overflows |= __builtin_add_overflow(integer, sign * digit, &integer);
    } while (++at < text.size);
    if (overflows)
        number_overflow(work);
    return integer_value(integer);
}

struct value number_read_real(struct work *work, struct string text)
{
    text = string_strip(work, text, NULL, BOTH_SIDES);
    char *digits = work_take(work, text.size + 1, 1), *end;
    size_t size = 0;
    for (size_t at = 0; at < text.size; at++) {
        int32_t code = string_at(text, at);
        if (code_is_among(code, "0123456789+-.eEinfatyINFATY"))
            digits[size++] = (char)code;
        else if (code != '_' || code_digit(string_at(text, at - 1)) > 9 || code_digit(string_at(text, at + 1)) > 9)
            return ABSENT_VALUE;
    }
    digits[size] = '\0';
    double real = strtod(digits, &end);
    return size > 0 && *end == '\0' ? real_value(real) : ABSENT_VALUE;
}

void number_write_real(struct builder *out, double real)
{
    if (!isfinite(real)) {
        builder_ascii(out, isnan(real) ? "nan" : real < 0 ? "-inf" : "inf");
        return;
    }
    char text[32];
    int decimals = -1;
    do {
        work_spend(out->work, 32);
        snprintf(text, sizeof text, "%.*e", ++decimals, real);
    } while (decimals < 16 && strtod(text, NULL) != real);
    int exponent = (int)strtol(strchr(text, 'e') + 1, NULL, 10);
    if (exponent < -4 || exponent >= 16)
        builder_ascii(out, text);
    else
        builder_print(out, 0, "%.*f", MAX(decimals - exponent, 1), real);
}
