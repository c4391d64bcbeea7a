#include <math.h>

#include "engine/text/jinja/letters.h"
#include "engine/text/jinja/spelling.h"

struct dump {
    struct builder out;
    const struct json_style *style;
    size_t depth;
};

static void dump_value(struct dump *dump, struct value value);

static void dump_string(struct dump *dump, struct string string)
{
    static const char special[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
    struct builder *out = &dump->out;
    builder_put(out, '"');
    for (size_t i = 0; i < string.size; i++) {
        int32_t code = string_at(string, i);
        rune mark = mark_of(string.runes[i]);
        if (code >= ' ' && code != '"' && code != '\\' && (code <= '~' || !dump->style->ensures_ascii))
            builder_put(out, string.runes[i]);
        else if (code_is_among(code, special))
            builder_print(out, mark, "\\%c", letters[strchr(special, code) - special]);
        else if (code <= 0xffff)
            builder_print(out, mark, "\\u%04x", code);
        else
            builder_print(out, mark, "\\u%04x\\u%04x", 0xd800 + ((code - 0x10000) >> 10), 0xdc00 + (code & 0x3ff));
    }
    builder_put(out, '"');
}

static void start_line(struct dump *dump)
{
    if (!dump->style->has_lines)
        return;
    builder_put(&dump->out, '\n');
    work_spend(dump->out.work, dump->depth);
    for (size_t i = 0; i < dump->depth; i++)
        builder_add(&dump->out, dump->style->indent);
}

static void dump_member(struct dump *dump, struct value pair)
{
    struct value key = list_at(pair.list, 0);
    if (key.kind != NONE && key.kind != STRING && !is_number(key))
        value_refuse(dump->out.work, key, "a key that JSON can hold");
    dump_string(dump, key.kind == STRING ? key.string : value_json(dump->out.work, key, dump->style));
    builder_add(&dump->out, dump->style->colon);
    dump_value(dump, list_at(pair.list, 1));
}

static void dump_items(struct dump *dump, const char brackets[2], const struct list *items,
                       void (*dump_item)(struct dump *, struct value))
{
    builder_put(&dump->out, (rune)brackets[0]);
    dump->depth++;
    for (size_t i = 0; i < items->count; i++) {
        if (i > 0)
            builder_add(&dump->out, dump->style->comma);
        start_line(dump);
        dump_item(dump, list_at(items, i));
    }
    dump->depth--;
    if (items->count > 0)
        start_line(dump);
    builder_put(&dump->out, (rune)brackets[1]);
}

static void dump_value(struct dump *dump, struct value value)
{
    struct work *work = dump->out.work;
    work_descend(work);
    if (value.kind == STRING) {
        dump_string(dump, value.string);
    } else if (value.kind == DICT) {
        struct list *pairs = dict_list(work, value.dict, DICT_ITEMS, LIST).list;
        if (dump->style->sorts_keys)
            list_sort(work, pairs, pairs, false);
        dump_items(dump, "{}", pairs, dump_member);
    } else if (has_list(value)) {
        dump_items(dump, "[]", value.list, dump_value);
    } else if (value.kind == NONE || value.kind == BOOLEAN) {
        builder_ascii(&dump->out, value.kind == NONE ? "null" : value.integer ? "true" : "false");
    } else if (value.kind == REAL && !isfinite(value.real)) {
        builder_ascii(&dump->out, isnan(value.real) ? "NaN" : value.real < 0 ? "-Infinity" : "Infinity");
    } else if (is_number(value)) {
        builder_add(&dump->out, value_repr(work, value));
    } else {
        value_refuse(work, value, "something that JSON can hold");
    }
}

struct string value_json(struct work *work, struct value value, const struct json_style *style)
{
    struct dump dump = {.out.work = work, .style = style};
    dump_value(&dump, value);
    return builder_finish(&dump.out);
}
