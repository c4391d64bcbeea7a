/* The methods of strings that reshape or classify them. */
#include "engine/text/jinja/builtins.h"
#include "engine/text/jinja/letters.h"
#include "engine/text/jinja/spelling.h"

static struct value strip(struct call *call)
{
    bool has_set = is_given(call->at[0]);
    struct string set = has_set ? value_string(call->work, call->at[0]) : (struct string){0};
    return string_value(string_strip(call->work, call->self.string, has_set ? &set : NULL, call->variant));
}

static struct value recase(struct call *call)
{
    return string_value(string_recase(call->work, call->self.string, call->variant));
}

static struct value join(struct call *call)
{
    const struct list *items = value_items(call->work, call->at[0]);
    struct builder out = {.work = call->work};
    work_spend(call->work, items->count);
    for (size_t i = 0; i < items->count; i++) {
        if (i > 0)
            builder_add(&out, call->self.string);
        builder_add(&out, value_string(call->work, list_at(items, i)));
    }
    return built_value(&out);
}

static struct value format(struct call *call)
{
    return format_with_braces(call->work, call->self.string, &call->rest.positional, &call->rest.named);
}

static struct value format_map(struct call *call)
{
    if (call->at[0].kind != DICT)
        value_refuse(call->work, call->at[0], "a dict");
    return format_with_braces(call->work, call->self.string, &call->rest.positional, call->at[0].dict);
}

static int64_t room_in_width(const struct call *call)
{
    int64_t width = value_integer(call->work, call->at[0]), size = (int64_t)call->self.string.size;
    return width > size ? width - size : 0;
}

static struct value pad(struct call *call)
{
    if (is_given(call->at[1]) && value_string(call->work, call->at[1]).size != 1)
        value_refuse(call->work, call->at[1], "one character");
    rune fill = is_given(call->at[1]) ? call->at[1].string.runes[0] : ' ';
    int64_t room = room_in_width(call), left = call->variant == LEFT_SIDE ? room : 0;
    if (call->variant == BOTH_SIDES)
        left = room / 2 + (room & call->at[0].integer & 1);
    struct builder out = {.work = call->work};
    builder_repeat(&out, fill, left);
    builder_add(&out, call->self.string);
    builder_repeat(&out, fill, room - left);
    return built_value(&out);
}

static struct value pad_with_zeros(struct call *call)
{
    size_t sign_size = code_is_among(string_at(call->self.string, 0), "+-");
    struct builder out = {.work = call->work};
    builder_add(&out, string_part(call->self.string, 0, sign_size));
    builder_repeat(&out, '0', room_in_width(call));
    builder_add(&out, string_from(call->self.string, sign_size));
    return built_value(&out);
}

static struct value expand_tabs(struct call *call)
{
    struct string text = call->self.string;
    struct builder out = {.work = call->work};
    int64_t width = integer_or(call, 0, 8);
    work_spend(call->work, text.size);
    for (size_t i = 0, line_start = 0; i < text.size; i++) {
        if (string_at(text, i) != '\t')
            builder_put(&out, text.runes[i]);
        else if (width > 0)
            builder_repeat(&out, ' ' | mark_of(text.runes[i]), width - (int64_t)(out.size - line_start) % width);
        if (code_is_among(string_at(text, i), "\r\n"))
            line_start = out.size;
    }
    return built_value(&out);
}

static bool is_alphanumeric(int32_t code)
{
    return code != '_' && code_is_word(code);
}

static bool is_ascii(int32_t code)
{
    return code < 0x80;
}

static size_t count_in_class(const struct call *call, bool (*is_in_class)(int32_t code))
{
    size_t count = 0;
    work_spend(call->work, call->self.string.size);
    for (size_t i = 0; i < call->self.string.size; i++)
        count += is_in_class(string_at(call->self.string, i));
    return count;
}

enum { SPACES, LETTERS, DECIMALS, NUMERALS, ALPHANUMERICS, ASCII, PRINTABLES };

static struct value is_all(struct call *call)
{
    static bool (*const classes[])(int32_t) = {
        code_is_space, code_is_letter, code_is_decimal, code_is_numeric, is_alphanumeric, is_ascii, code_is_printable,
    };
    size_t size = call->self.string.size;
    return boolean_value(size ? count_in_class(call, classes[call->variant]) == size : call->variant >= ASCII);
}

static struct value is_in_case(struct call *call)
{
    size_t upper_count = count_in_class(call, code_is_upper), lower_count = count_in_class(call, code_is_lower);
    if (call->variant == TITLE_CASE)
        return boolean_value(upper_count && value_equals(call->work, call->self, recase(call)));
    return boolean_value(call->variant == UPPER_CASE ? upper_count && !lower_count : lower_count && !upper_count);
}

const struct builtin jinja_string_methods[] = {
    {"strip", strip, "?chars", BOTH_SIDES},
    {"lstrip", strip, "?chars", LEFT_SIDE},
    {"rstrip", strip, "?chars", RIGHT_SIDE},
    {"upper", recase, "", UPPER_CASE},
    {"lower", recase, "", LOWER_CASE},
    {"casefold", recase, "", FOLDED_CASE},
    {"swapcase", recase, "", SWAPPED_CASE},
    {"capitalize", recase, "", CAPITALIZED},
    {"title", recase, "", TITLE_CASE},
    {"join", join, "iterable", 0},
    {"format", format, "*", 0},
    {"format_map", format_map, "mapping", 0},
    {"center", pad, "width ?fillchar", BOTH_SIDES},
    {"ljust", pad, "width ?fillchar", RIGHT_SIDE},
    {"rjust", pad, "width ?fillchar", LEFT_SIDE},
    {"zfill", pad_with_zeros, "width", 0},
    {"expandtabs", expand_tabs, "?tabsize", 0},
    {"isspace", is_all, "", SPACES},
    {"isalpha", is_all, "", LETTERS},
    {"isdecimal", is_all, "", DECIMALS},
    {"isdigit", is_all, "", DECIMALS},
    {"isnumeric", is_all, "", NUMERALS},
    {"isalnum", is_all, "", ALPHANUMERICS},
    {"isascii", is_all, "", ASCII},
    {"isprintable", is_all, "", PRINTABLES},
    {"isupper", is_in_case, "", UPPER_CASE},
    {"islower", is_in_case, "", LOWER_CASE},
    {"istitle", is_in_case, "", TITLE_CASE},
    {0},
};
