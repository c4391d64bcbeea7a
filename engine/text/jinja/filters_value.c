/* The filters that convert a value, and those for numbers. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "engine/text/jinja/access.h"
#include "engine/text/jinja/builtins.h"
#include "engine/text/jinja/numbers.h"
#include "engine/text/jinja/operators.h"
#include "engine/text/jinja/spelling.h"

static struct value or_default(struct call *call)
{
    bool is_lacking = value_is_true(call->at[1]) ? !value_is_true(call->self) : call->self.kind == UNDEFINED;
    return is_lacking ? value_or(call->at[0], string_value((struct string){0})) : call->self;
}

static struct value attribute(struct call *call)
{
    struct string name = value_string(call->work, call->at[0]);
    return value_or(value_own_attribute(call->work, call->self, call->at[0]), undefined_value(name));
}

static struct value to_string(struct call *call)
{
    struct value text = string_value(value_text(call->work, call->self));
    text.is_markup = call->variant || call->self.is_markup;
    return text;
}

static struct value escape(struct call *call)
{
    call->self.is_markup &= !call->variant;
    return value_escape(call->work, call->self);
}

static struct value to_json(struct call *call)
{
    struct work *work = call->work;
    struct value indent = call->at[1];
    struct json_style style = {
        .ensures_ascii = value_is_true(call->at[0]),
        .sorts_keys = value_is_true(call->at[3]),
        .has_lines = is_given(indent),
        .comma = string_of(work, is_given(indent) ? "," : ", "),
        .colon = string_of(work, ": "),
    };
    if (style.has_lines)
        style.indent = indentation_of(work, indent);
    if (is_given(call->at[2])) {
        const struct list *separators = value_items(work, call->at[2]);
        if (separators->count != 2)
            value_refuse(work, call->at[2], "two separators");
        style.comma = value_string(work, list_at(separators, 0));
        style.colon = value_string(work, list_at(separators, 1));
    }
    return string_value(value_json(work, call->self, &style));
}

/* float(), or ABSENT. */
static struct value as_real(struct work *work, struct value value)
{
    if (value.kind == STRING)
        return number_read_real(work, value.string);
    return is_number(value) || value.kind == UNDEFINED ? real_value(value_real(work, value)) : ABSENT_VALUE;
}

static struct value to_real(struct call *call)
{
    return value_or(as_real(call->work, call->self), value_or(call->at[0], real_value(0)));
}

static struct value to_integer(struct call *call)
{
    struct value number = call->self;
    if (number.kind == STRING)
        number = number_read_integer(call->work, number.string, integer_or(call, 1, 10));
    if (is_whole(number))
        return integer_value(number.integer);
    number = as_real(call->work, call->self);
    if (number.kind == ABSENT || !isfinite(number.real))
        return value_or(call->at[0], integer_value(0));
    return integer_value(number_truncate(call->work, number.real));
}

static struct value absolute(struct call *call)
{
    return value_operate(call->work, MULTIPLY, call->self,
                         integer_value(signbit(value_real(call->work, call->self)) ? -1 : 1));
}

/* Through decimal digits, for 2.675 is a little less than it looks. */
static double round_to_nearest(struct work *work, double real, int64_t decimals)
{
    char text[1024];
    if (decimals < 0) {
        double unit = pow(10, -(double)MAX(decimals, -308));
        return nearbyint(real / unit) * unit;
    }
    work_spend(work, 64 + MIN(decimals, 400));
    snprintf(text, sizeof text, "%.*f", (int)MIN(decimals, 400), real);
    return strtod(text, NULL);
}

static struct value round_number(struct call *call)
{
    struct work *work = call->work;
    double real = value_real(work, call->self);
    int64_t decimals = integer_or(call, 0, 0);
    if (!is_given(call->at[1]) || string_is(value_string(work, call->at[1]), "common")) {
        real = round_to_nearest(work, real, decimals);
        if (call->self.kind == REAL)
            return real_value(real);
        return integer_value(decimals < 0 ? number_truncate(work, real) : call->self.integer);
    }
    bool goes_up = string_is(call->at[1].string, "ceil");
    if (!goes_up && !string_is(call->at[1].string, "floor"))
        work_fail(work, "the method of 'round' is common, ceil or floor.");
    double scale = pow(10, (double)decimals);
    return real_value((goes_up ? ceil(real * scale) : floor(real * scale)) / scale + 0.0);
}

static struct value file_size(struct call *call)
{
    double size = value_real(call->work, value_or(as_real(call->work, call->self), NONE_VALUE));
    bool is_binary = value_is_true(call->at[0]);
    double base = is_binary ? 1024 : 1000, unit = base;
    const char *prefix = is_binary ? "KMGTPEZY" : "kMGTPEZY";
    for (; prefix[1] && size >= unit * base; prefix++)
        unit *= base;
    struct builder out = {.work = call->work};
    if (size < base)
        builder_print(&out, 0, "%.0f Byte%s", trunc(size), size == 1 ? "" : "s");
    else
        builder_print(&out, 0, "%.1f %c%s", size / unit, *prefix, is_binary ? "iB" : "B");
    return built_value(&out);
}

const struct builtin jinja_value_filters[] = {
    {"default", or_default, "?default_value ?boolean", 0},
    {"d", or_default, "?default_value ?boolean", 0},
    {"attr", attribute, "name", 0},
    {"string", to_string, "", false},
    {"safe", to_string, "", true},
    {"escape", escape, "", false},
    {"e", escape, "", false},
    {"forceescape", escape, "", true},
    {"tojson", to_json, "?ensure_ascii ?indent ?separators ?sort_keys", 0},
    {"float", to_real, "?default", 0},
    {"int", to_integer, "?default ?base", 0},
    {"abs", absolute, "", 0},
    {"round", round_number, "?precision ?method", 0},
    {"filesizeformat", file_size, "?binary", 0},
    {0},
};
