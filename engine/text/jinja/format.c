/* Python's two languages of formatting, which differ in how a field is written and agree in what it does. */
#include <math.h>
#include <stdio.h>

#include "engine/text/jinja/access.h"
#include "engine/text/jinja/letters.h"
#include "engine/text/jinja/numbers.h"
#include "engine/text/jinja/spelling.h"

enum { PRECISION_LIMIT = 100 };

struct field {
    rune fill;
    int32_t align, sign, grouping, type; /* each 0, or its character in a format specification */
    bool is_alternate;
    int64_t width, precision; /* the precision is -1 if there is none */
};

#define PLAIN_FIELD ((struct field){.fill = ' ', .precision = -1})

static void write_padded(struct builder *out, const struct field *field, const char *prefix, struct string body)
{
    int64_t room = MAX(field->width - (int64_t)(strlen(prefix) + body.size), 0);
    int64_t before = field->align == '>' ? room : field->align == '^' ? room / 2 : 0;
    int64_t between = field->align == '=' ? room : 0;
    builder_repeat(out, field->fill, before);
    builder_ascii(out, prefix);
    builder_repeat(out, field->fill, between);
    builder_add(out, body);
    builder_repeat(out, field->fill, room - before - between);
}

static struct string integer_digits(struct work *work, const struct field *field, int64_t integer)
{
    unsigned base = code_is_among(field->type, "xX") ? 16 : field->type == 'o' ? 8 : field->type == 'b' ? 2 : 10;
    char text[PRECISION_LIMIT + 1] = "", *end = text + PRECISION_LIMIT, *start = end;
    uint64_t rest = integer < 0 ? -(uint64_t)integer : (uint64_t)integer;
    for (; rest > 0 || end - start < MAX(field->precision, 1); rest /= base)
        *--start = "0123456789abcdef"[rest % base];
    return string_of(work, start);
}

static struct string real_digits(struct work *work, const struct field *field, double real)
{
    if (!field->type && field->precision < 0)
        return value_repr(work, real_value(real));
    char text[PRECISION_LIMIT + 320];
    int precision = field->precision < 0 ? 6 : (int)field->precision;
    work_spend(work, 64);
    char pattern[8];
    bool is_percent = field->type == '%';
    snprintf(pattern, sizeof pattern, "%%%s.*%c%s", field->is_alternate ? "#" : "",
             is_percent    ? 'f'
             : field->type ? field->type
                           : 'g',
             is_percent ? "%%" : "");
    snprintf(text, sizeof text, pattern, precision, is_percent ? 100 * real : real);
    return string_join(work, string_of(work, text), string_of(work, field->type || strpbrk(text, ".en") ? "" : ".0"));
}

static struct string grouped(struct work *work, struct string digits, int32_t separator)
{
    size_t whole_size = 0;
    while (code_digit(string_at(digits, whole_size)) < 10)
        whole_size++;
    struct builder out = {.work = work};
    for (size_t i = 0; i < digits.size; i++) {
        if (i > 0 && i < whole_size && (whole_size - i) % 3 == 0)
            builder_put(&out, separator);
        builder_put(&out, digits.runes[i]);
    }
    return builder_finish(&out);
}

static void write_number(struct builder *out, struct field field, struct value number)
{
    struct work *work = out->work;
    if (field.precision > PRECISION_LIMIT)
        work_fail(work, "a number can have at most %d decimals.", PRECISION_LIMIT);
    double real = value_real(work, number);
    bool is_integer = field.type ? code_is_among(field.type, "diuxXob") : is_whole(number);
    if (!is_integer && field.type && !code_is_among(field.type, "eEfFgG%"))
        work_fail(work, "a format has an unknown type.");
    int64_t integer = !is_integer ? 0 : is_whole(number) ? number.integer : number_truncate(work, real);
    struct string digits = is_integer ? integer_digits(work, &field, integer) : real_digits(work, &field, fabs(real));
    if (code_is_among(field.type, "XEFG"))
        digits = string_recase(work, digits, UPPER_CASE);

    char prefix[4] = "", *end = prefix;
    if (is_integer ? integer < 0 : signbit(real) && !isnan(real))
        *end++ = '-';
    else if (code_is_among(field.sign, "+ "))
        *end++ = (char)field.sign;
    if (field.is_alternate && code_is_among(field.type, "xXob")) {
        end[0] = '0';
        end[1] = (char)field.type;
    }
    field.align = field.align ? field.align : '>';
    write_padded(out, &field, prefix, field.grouping ? grouped(work, digits, field.grouping) : digits);
}

/* A number may come from outside, and so may the character that it names. */
static struct string character_of(struct work *work, struct value value)
{
    if (value.kind == STRING)
        return value.string;
    if (value_integer(work, value) < 0 || value.integer > 0x10ffff)
        value_refuse(work, value, "a code point");
    struct builder out = {.work = work};
    builder_put(&out, (rune)value.integer | QUOTED);
    return builder_finish(&out);
}

static void write_field(struct builder *out, struct field field, struct value value)
{
    if (field.type ? !code_is_among(field.type, "src") : is_number(value)) {
        write_number(out, field, value);
        return;
    }
    struct string text = field.type == 'r'   ? value_repr(out->work, value)
                         : field.type == 'c' ? character_of(out->work, value)
                                             : value_text(out->work, value);
    write_padded(out, &field, "", string_part(text, 0, MIN(text.size, (size_t)field.precision)));
}

/* These three read from the front of `*rest`. */

static int32_t take_among(struct string *rest, const char *ascii)
{
    int32_t code = string_at(*rest, 0);
    if (!code_is_among(code, ascii))
        return 0;
    *rest = string_from(*rest, 1);
    return code;
}

static int64_t take_count(struct string *rest)
{
    int64_t count = 0;
    for (int32_t digit; (digit = take_among(rest, "0123456789"));)
        count = MIN(10 * count + digit - '0', INT32_MAX);
    return count;
}

static struct string take_until(struct string *rest, const char *stops)
{
    size_t size = 0;
    while (size < rest->size && !code_is_among(string_at(*rest, size), stops))
        size++;
    struct string taken = string_part(*rest, 0, size);
    *rest = string_from(*rest, size);
    return taken;
}

struct supply {
    struct work *work;
    const struct list *positional;
    const struct dict *named;
    size_t used_count;
};

static struct value supplied_at(const struct supply *supply, uint64_t index)
{
    if (index >= supply->positional->count)
        work_fail(supply->work, "a format has more fields than values.");
    return list_at(supply->positional, index);
}

static struct value supplied_as(const struct supply *supply, struct string name)
{
    struct value value = supply->named ? dict_get(supply->work, supply->named, string_value(name)) : ABSENT_VALUE;
    if (value.kind == ABSENT)
        work_fail(supply->work, "a format has no value for '%s'.", SHOWN(supply->work, name));
    return value;
}

static int64_t take_percent_count(struct string *rest, struct supply *supply)
{
    if (!take_among(rest, "*"))
        return take_count(rest);
    int64_t count = value_integer(supply->work, supplied_at(supply, supply->used_count++));
    return MAX(MIN(count, INT32_MAX), 0);
}

static void write_percent_field(struct builder *out, struct string *rest, struct supply *supply)
{
    struct value value = ABSENT_VALUE;
    if (take_among(rest, "(")) {
        value = supplied_as(supply, take_until(rest, ")"));
        take_among(rest, ")");
    }
    struct field field = PLAIN_FIELD;
    bool is_left = false, has_zeros = false;
    for (int32_t flag; (flag = take_among(rest, "-+ #0"));) {
        is_left |= flag == '-';
        has_zeros |= flag == '0';
        field.is_alternate |= flag == '#';
        field.sign = code_is_among(flag, "+ ") ? MAX(flag, field.sign) : field.sign;
    }
    field.width = take_percent_count(rest, supply);
    if (take_among(rest, "."))
        field.precision = take_percent_count(rest, supply);
    field.type = take_among(rest, "srcdiuxXoeEfFgG");
    if (!field.type)
        work_fail(out->work, "a format has an unknown type after %%.");
    field.align = is_left ? '<' : has_zeros && !code_is_among(field.type, "src") ? '=' : '>';
    field.fill = field.align == '=' ? '0' : ' ';
    write_field(out, field, value.kind == ABSENT ? supplied_at(supply, supply->used_count++) : value);
}

struct value format_with_percent(struct work *work, struct string pattern, struct value values)
{
    struct list single = {.items = &values, .count = 1};
    struct supply supply = {work, values.kind == TUPLE ? values.list : &single,
                            values.kind == DICT ? values.dict : NULL, 0};
    struct builder out = {.work = work};
    work_spend(work, pattern.size);
    for (builder_add(&out, take_until(&pattern, "%")); pattern.size; builder_add(&out, take_until(&pattern, "%"))) {
        rune percent = pattern.runes[0];
        take_among(&pattern, "%");
        if (take_among(&pattern, "%"))
            builder_put(&out, percent);
        else
            write_percent_field(&out, &pattern, &supply);
    }
    if (supply.used_count < supply.positional->count && !supply.named)
        work_fail(work, "a format has more values than fields.");
    return built_value(&out);
}

static struct field read_specification(struct work *work, struct string text)
{
    struct field field = PLAIN_FIELD;
    if (code_is_among(string_at(text, 1), "<>^=")) {
        field.fill = text.runes[0];
        text = string_from(text, 1);
    }
    field.align = take_among(&text, "<>^=");
    field.sign = take_among(&text, "+- ");
    field.is_alternate = take_among(&text, "#");
    if (take_among(&text, "0")) {
        field.fill = field.fill == ' ' ? '0' : field.fill;
        field.align = field.align ? field.align : '=';
    }
    field.width = take_count(&text);
    field.grouping = take_among(&text, ",_");
    if (take_among(&text, "."))
        field.precision = take_count(&text);
    field.type = take_among(&text, "scdxXobeEfFgG%");
    if (text.size)
        work_fail(work, "a format has '%s' in a field.", SHOWN(work, text));
    return field;
}

/* Reads a reference such as `0`, `user.name` or `rows[2]`. */
static struct value take_reference(struct string *rest, struct supply *supply)
{
    struct work *work = supply->work;
    struct value name = path_key(work, take_until(rest, ".[!:}")), value;
    if (name.kind == INTEGER)
        value = supplied_at(supply, name.integer);
    else
        value = name.string.size ? supplied_as(supply, name.string) : supplied_at(supply, supply->used_count++);
    for (int32_t step; (step = take_among(rest, ".["));) {
        value = value_item(work, value, path_key(work, take_until(rest, step == '.' ? ".[!:}" : "]")));
        take_among(rest, "]");
    }
    return value;
}

static void write_brace_field(struct builder *out, struct string *rest, struct supply *supply)
{
    struct work *work = out->work;
    work_descend(work);
    struct value value = take_reference(rest, supply);
    if (take_among(rest, "!"))
        value = string_value(take_among(rest, "rs") == 'r' ? value_repr(work, value) : value_text(work, value));
    struct builder specification = {.work = work};
    if (take_among(rest, ":"))
        for (builder_add(&specification, take_until(rest, "{}")); take_among(rest, "{");) {
            write_brace_field(&specification, rest, supply);
            builder_add(&specification, take_until(rest, "{}"));
        }
    if (!take_among(rest, "}"))
        work_fail(work, "a field of a format lacks its }.");
    if (specification.size)
        write_field(out, read_specification(work, builder_finish(&specification)), value);
    else
        builder_add(out, value_text(work, value));
}

struct value format_with_braces(struct work *work, struct string pattern, const struct list *positional,
                                const struct dict *named)
{
    struct supply supply = {work, positional, named, 0};
    struct builder out = {.work = work};
    work_spend(work, pattern.size);
    for (builder_add(&out, take_until(&pattern, "{}")); pattern.size; builder_add(&out, take_until(&pattern, "{}"))) {
        rune brace = pattern.runes[0];
        bool opens = take_among(&pattern, "{}") == '{';
        if (take_among(&pattern, opens ? "{" : "}"))
            builder_put(&out, brace);
        else if (opens)
            write_brace_field(&out, &pattern, &supply);
        else
            work_fail(work, "a format has a lone }.");
    }
    return built_value(&out);
}
