#include "engine/text/jinja/spelling.h"

#include <inttypes.h>

#include "engine/text/jinja/letters.h"
#include "engine/text/jinja/numbers.h"

static void write_repr(struct builder *out, struct value value);

static int32_t quote_for(struct string string)
{
    bool has_single = false, has_double = false;
    for (size_t i = 0; i < string.size; i++) {
        has_single |= string_at(string, i) == '\'';
        has_double |= string_at(string, i) == '"';
    }
    return has_single && !has_double ? '"' : '\'';
}

static void write_string(struct builder *out, struct string string)
{
    int32_t quote = quote_for(string);
    builder_put(out, quote);
    for (size_t i = 0; i < string.size; i++) {
        int32_t code = string_at(string, i);
        rune mark = mark_of(string.runes[i]);
        if (code == quote || code_is_among(code, "\\\n\r\t"))
            builder_print(out, mark, "\\%c", code == '\n' ? 'n' : code == '\r' ? 'r' : code == '\t' ? 't' : code);
        else if (code_is_printable(code))
            builder_put(out, string.runes[i]);
        else
            builder_print(out, mark, code <= 0xff ? "\\x%02x" : code <= 0xffff ? "\\u%04x" : "\\U%08x", code);
    }
    builder_put(out, quote);
}

static void write_list(struct builder *out, const char *open, const struct list *list, const char *close)
{
    builder_ascii(out, open);
    for (size_t i = 0; i < list->count; i++) {
        builder_ascii(out, i ? ", " : "");
        write_repr(out, list_at(list, i));
    }
    builder_ascii(out, close);
}

static void write_dict(struct builder *out, const char *open, const struct dict *dict, const char *close)
{
    builder_ascii(out, open);
    for (size_t i = 0; i < dict->count; i++) {
        builder_ascii(out, i ? ", " : "");
        write_repr(out, dict->entries[i].key);
        builder_ascii(out, ": ");
        write_repr(out, dict->entries[i].value);
    }
    builder_ascii(out, close);
}

static void write_range(struct builder *out, const struct range *range)
{
    builder_print(out, 0, "range(%" PRId64 ", %" PRId64, range->start, range->stop);
    if (range->step != 1)
        builder_print(out, 0, ", %" PRId64, range->step);
    builder_put(out, ')');
}

static void write_repr(struct builder *out, struct value value)
{
    work_descend(out->work);
    switch (value.kind) {
    case UNDEFINED:
    case NONE:
        builder_ascii(out, value.kind == NONE ? "None" : "Undefined");
        break;
    case BOOLEAN:
        builder_ascii(out, value.integer ? "True" : "False");
        break;
    case INTEGER:
        builder_print(out, 0, "%" PRId64, value.integer);
        break;
    case REAL:
        number_write_real(out, value.real);
        break;
    case STRING:
        builder_ascii(out, value.is_markup ? "Markup(" : "");
        write_string(out, value.string);
        builder_ascii(out, value.is_markup ? ")" : "");
        break;
    case LIST:
    case ITERATOR:
        write_list(out, "[", value.list, "]");
        break;
    case TUPLE:
        write_list(out, "(", value.list, value.list->count == 1 ? ",)" : ")");
        break;
    case RANGE:
        write_range(out, value.list->range);
        break;
    case VIEW:
        builder_ascii(out, value.list->view_name);
        write_list(out, "([", value.list, "])");
        break;
    case DICT:
        write_dict(out, "{", value.dict, "}");
        break;
    case NAMESPACE:
        write_dict(out, "<Namespace {", value.dict, "}>");
        break;
    default: /* Python would show an address */
        builder_print(out, 0, "<%s>", value_kind_name(value));
    }
}

struct string value_repr(struct work *work, struct value value)
{
    struct builder out = {.work = work};
    write_repr(&out, value);
    return builder_finish(&out);
}

struct string value_text(struct work *work, struct value value)
{
    if (value.kind == STRING)
        return value.string;
    return value.kind == UNDEFINED ? (struct string){0} : value_repr(work, value);
}

struct value value_escape(struct work *work, struct value value)
{
    static const char special[] = "&<>'\"", *const entities[] = {"amp", "lt", "gt", "#39", "#34"};
    if (value.is_markup)
        return value;
    struct string text = value_text(work, value);
    struct builder out = {.work = work};
    for (size_t i = 0; i < text.size; i++) {
        int32_t code = string_at(text, i);
        if (code_is_among(code, special))
            builder_print(&out, mark_of(text.runes[i]), "&%s;", entities[strchr(special, code) - special]);
        else
            builder_put(&out, text.runes[i]);
    }
    return (struct value){.kind = STRING, .is_markup = true, .string = builder_finish(&out)};
}

struct string indentation_of(struct work *work, struct value width)
{
    if (width.kind == STRING)
        return width.string;
    struct builder out = {.work = work};
    builder_repeat(&out, ' ', value_integer(work, width));
    return builder_finish(&out);
}
