#include "engine/text/jinja/letters.h"

#include <utf8proc.h>

enum { CAPITAL_DOTTED_I = 0x130, DOT_ABOVE = 0x307, CAPITAL_SIGMA = 0x3a3, FINAL_SIGMA = 0x3c2 };

static bool is_in(int32_t code, utf8proc_category_t first, utf8proc_category_t last)
{
    utf8proc_category_t category = utf8proc_category(code);
    return category >= first && category <= last;
}

bool code_is_space(int32_t code)
{
    if (code < 0x80)
        return (code >= '\t' && code <= '\r') || (code >= 0x1c && code <= ' ');
    return code == 0x85 || is_in(code, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool code_is_letter(int32_t code)
{
    return is_in(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO);
}

bool code_is_decimal(int32_t code)
{
    return utf8proc_category(code) == UTF8PROC_CATEGORY_ND;
}

bool code_is_numeric(int32_t code)
{
    return is_in(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

bool code_is_word(int32_t code)
{
    return code == '_' || code_is_letter(code) || code_is_numeric(code);
}

bool code_is_upper(int32_t code)
{
    return utf8proc_category(code) == UTF8PROC_CATEGORY_LU;
}

bool code_is_lower(int32_t code)
{
    return utf8proc_category(code) == UTF8PROC_CATEGORY_LL;
}

bool code_is_printable(int32_t code)
{
    return code == ' ' || is_in(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_SO);
}

bool code_is_among(int32_t code, const char *ascii)
{
    return code > 0 && code < 0x80 && strchr(ascii, code);
}

int code_digit(int32_t code)
{
    if (code >= '0' && code <= '9')
        return code - '0';
    return (code | ' ') >= 'a' && (code | ' ') <= 'z' ? (code | ' ') - 'a' + 10 : 36;
}

static bool has_case(int32_t code)
{
    return is_in(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LT);
}

static void put_lower(struct builder *out, struct string string, size_t at)
{
    int32_t code = string_at(string, at);
    rune mark = mark_of(string.runes[at]);
    bool ends_word =
        code == CAPITAL_SIGMA && has_case(string_at(string, at - 1)) && !has_case(string_at(string, at + 1));
    builder_put(out, (ends_word ? FINAL_SIGMA : utf8proc_tolower(code)) | mark);
    if (code == CAPITAL_DOTTED_I)
        builder_put(out, DOT_ABOVE | mark);
}

/* utf8proc lacks the capitals that are longer than their small letter, as SS is; folding gives their letters. */
static void put_other_case(struct builder *out, rune character, enum casing casing)
{
    int32_t codes[4], code = code_of(character);
    int boundary = 0;
    utf8proc_ssize_t count = utf8proc_decompose_char(code, codes, COUNT_OF(codes), UTF8PROC_CASEFOLD, &boundary);
    if (count < 1 || (casing != FOLDED_CASE && (count == 1 || !code_is_lower(code)))) {
        codes[0] = code;
        count = 1;
    }
    for (utf8proc_ssize_t i = 0; i < count; i++) {
        if (casing == UPPER_CASE)
            codes[i] = utf8proc_toupper(codes[i]);
        else if (casing == TITLE_CASE && i == 0)
            codes[i] = utf8proc_totitle(codes[i]);
        builder_put(out, codes[i] | mark_of(character));
    }
}

static enum casing casing_at(struct string string, size_t at, enum casing casing)
{
    int32_t before = string_at(string, at - 1);
    switch (casing) {
    case SWAPPED_CASE:
        return code_is_lower(string_at(string, at)) ? UPPER_CASE : LOWER_CASE;
    case CAPITALIZED:
        return at == 0 ? TITLE_CASE : LOWER_CASE;
    case TITLE_CASE:
        return has_case(before) ? LOWER_CASE : TITLE_CASE;
    case SPACED_TITLE_CASE:
        return at == 0 || code_is_space(before) || code_is_among(before, "-({[<") ? UPPER_CASE : LOWER_CASE;
    default:
        return casing;
    }
}

struct string string_recase(struct work *work, struct string string, enum casing casing)
{
    struct builder out = {.work = work};
    for (size_t at = 0; at < string.size; at++) {
        enum casing here = casing_at(string, at, casing);
        if (here == LOWER_CASE)
            put_lower(&out, string, at);
        else
            put_other_case(&out, string.runes[at], here);
    }
    return builder_finish(&out);
}

static bool is_dropped(struct work *work, struct string string, size_t at, const struct string *set)
{
    work_spend(work, 1);
    return set ? string_find(work, *set, 0, string_part(string, at, at + 1)) != NOWHERE
               : code_is_space(string_at(string, at));
}

struct string string_strip(struct work *work, struct string string, const struct string *set, enum sides sides)
{
    size_t start = 0, end = string.size;
    while (sides & LEFT_SIDE && start < end && is_dropped(work, string, start, set))
        start++;
    while (sides & RIGHT_SIDE && start < end && is_dropped(work, string, end - 1, set))
        end--;
    return string_part(string, start, end);
}
