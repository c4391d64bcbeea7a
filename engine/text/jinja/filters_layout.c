/* The filters that lay text out in lines, or take it out of HTML. */
#include "engine/text/jinja/builtins.h"
#include "engine/text/jinja/letters.h"
#include "engine/text/jinja/spelling.h"

struct wrapping {
    struct work *work;
    size_t width;
    bool breaks_words, breaks_at_hyphens;
    struct list *lines;
};

static bool is_blank(struct string text, size_t at)
{
    return code_is_among(string_at(text, at), " \t");
}

static bool has_two_letters(struct string text, size_t at)
{
    return code_is_letter(string_at(text, at)) && code_is_letter(string_at(text, at + 1));
}

/* Where the word, or the run of blanks, that starts at `start` ends. */
static size_t chunk_end(const struct wrapping *wrapping, struct string text, size_t start)
{
    size_t end = start + 1;
    for (; end < text.size && is_blank(text, end) == is_blank(text, start); end++)
        if (wrapping->breaks_at_hyphens && string_at(text, end - 1) == '-' && has_two_letters(text, end - 3) &&
            has_two_letters(text, end))
            break;
    work_spend(wrapping->work, end - start);
    return end;
}

static size_t line_size(const struct wrapping *wrapping, struct string text)
{
    size_t size = 0, next = 0;
    while (size < text.size && (next = chunk_end(wrapping, text, size)) <= wrapping->width)
        size = next;
    if (next - size <= wrapping->width)
        return size;
    return wrapping->breaks_words ? wrapping->width : size ? size : next;
}

static void wrap_paragraph(const struct wrapping *wrapping, struct string rest)
{
    size_t first_line = wrapping->lines->count;
    while (rest.size > 0) {
        size_t size = line_size(wrapping, rest);
        struct string line = string_strip(wrapping->work, string_part(rest, 0, size), NULL, RIGHT_SIDE);
        if (line.size > 0)
            list_append(wrapping->work, wrapping->lines, string_value(line));
        rest = string_strip(wrapping->work, string_from(rest, size), NULL, LEFT_SIDE);
    }
    if (wrapping->lines->count == first_line)
        list_append(wrapping->work, wrapping->lines, string_value(rest));
}

static struct value wrap(struct call *call)
{
    struct work *work = call->work;
    if (integer_or(call, 0, 79) < 1)
        value_refuse(work, call->at[0], "a width of 1 or more");
    struct value lines = list_new(work, LIST), yes = boolean_value(true);
    struct wrapping wrapping = {work, integer_or(call, 0, 79), value_is_true(value_or(call->at[1], yes)),
                                value_is_true(value_or(call->at[3], yes)), lines.list};
    const struct list *paragraphs = string_method(work, "splitlines", value_string(work, call->self), NULL, 0).list;
    for (size_t i = 0; i < paragraphs->count; i++)
        wrap_paragraph(&wrapping, list_at(paragraphs, i).string);
    struct string newline = is_given(call->at[2]) ? value_string(work, call->at[2]) : string_of(work, "\n");
    return string_method(work, "join", newline, &lines, 1);
}

static struct value with_sorted_keys(struct work *work, struct value value)
{
    work_descend(work);
    if (value.kind != DICT && value.kind != LIST && value.kind != TUPLE)
        return value;
    struct value items =
        value.kind == DICT ? dict_list(work, value.dict, DICT_ITEMS, LIST) : list_copy(work, value.kind, value.list);
    for (size_t i = 0; i < items.list->count; i++)
        items.list->items[i] = with_sorted_keys(work, items.list->items[i]);
    if (value.kind != DICT)
        return items;
    list_sort(work, items.list, items.list, false);
    value = dict_new(work, DICT);
    dict_update(work, value.dict, items);
    return value;
}

/* The value starts at `column`, and `tail_size` characters follow it on its last line. */
static void write_pretty(struct builder *out, struct value value, size_t column, size_t tail_size)
{
    struct work *work = out->work;
    work_descend(work);
    struct string flat = value_repr(work, value);
    bool is_dict = value.kind == DICT;
    if (column + flat.size + tail_size <= 80 || (!is_dict && value.kind != LIST && value.kind != TUPLE)) {
        builder_add(out, flat);
        return;
    }
    size_t count = value_length(work, value), close_size = 1 + (value.kind == TUPLE && count == 1);
    builder_put(out, flat.runes[0]);
    for (size_t i = 0; i < count; i++) {
        builder_ascii(out, i ? ",\n" : "");
        builder_repeat(out, ' ', i ? (int64_t)column + 1 : 0);
        size_t key_start = out->size;
        if (is_dict) {
            builder_add(out, value_repr(work, value.dict->entries[i].key));
            builder_ascii(out, ": ");
        }
        write_pretty(out, is_dict ? value.dict->entries[i].value : list_at(value.list, i),
                     column + 1 + out->size - key_start, i + 1 < count ? 1 : tail_size + close_size);
    }
    builder_add(out, string_from(flat, flat.size - close_size));
}

static struct value pretty(struct call *call)
{
    struct builder out = {.work = call->work};
    write_pretty(&out, with_sorted_keys(call->work, call->self), 0, 0);
    return built_value(&out);
}

static struct string without_spans(struct work *work, struct string text, const char *opening, const char *closing)
{
    struct string open = string_of(work, opening), close = string_of(work, closing);
    struct builder out = {.work = work};
    for (size_t start, end; (start = string_find(work, text, 0, open)) != NOWHERE &&
                            (end = string_find(work, text, start, close)) != NOWHERE;) {
        builder_add(&out, string_part(text, 0, start));
        text = string_from(text, end + close.size);
    }
    builder_add(&out, text);
    return builder_finish(&out);
}

static struct string without_entities(struct work *work, struct string text)
{
    static const struct {
        const char *name;
        rune code;
    } entities[] = {
        {"&amp;", '&'}, {"&lt;", '<'},    {"&gt;", '>'},   {"&quot;", '"'},
        {"&#34;", '"'}, {"&apos;", '\''}, {"&#39;", '\''}, {"&nbsp;", 0xa0},
    };
    struct builder out = {.work = work};
    for (size_t at = 0, size; at < text.size; at += size) {
        size_t i = 0;
        while (i < COUNT_OF(entities) && !string_has_ascii_at(text, at, entities[i].name))
            i++;
        size = i < COUNT_OF(entities) ? strlen(entities[i].name) : 1;
        builder_put(&out,
                    size == 1 ? text.runes[at] : entities[i].code | string_mark(string_part(text, at, at + size)));
    }
    return builder_finish(&out);
}

static struct value strip_tags(struct call *call)
{
    struct work *work = call->work;
    struct string text =
        without_spans(work, without_spans(work, value_text(work, call->self), "<!--", "-->"), "<", ">");
    struct value words = string_method(work, "split", text, NULL, 0);
    struct builder space = {.work = work};
    builder_put(&space, ' ' | string_mark(text));
    return string_value(without_entities(work, string_method(work, "join", builder_finish(&space), &words, 1).string));
}

static struct value to_attributes(struct call *call)
{
    if (call->self.kind != DICT)
        value_refuse(call->work, call->self, "a dict");
    struct builder out = {.work = call->work};
    work_spend(call->work, call->self.dict->count);
    for (size_t i = 0; i < call->self.dict->count; i++) {
        const struct dict_entry *entry = &call->self.dict->entries[i];
        if (entry->value.kind == NONE || entry->value.kind == UNDEFINED)
            continue;
        if (out.size > 0 || value_is_true(value_or(call->at[0], boolean_value(true))))
            builder_put(&out, ' ');
        builder_add(&out, value_escape(call->work, entry->key).string);
        builder_ascii(&out, "=\"");
        builder_add(&out, value_escape(call->work, entry->value).string);
        builder_put(&out, '"');
    }
    return built_value(&out);
}

const struct builtin jinja_layout_filters[] = {
    {"wordwrap", wrap, "?width ?break_long_words ?wrapstring ?break_on_hyphens", 0},
    {"pprint", pretty, "", 0},
    {"striptags", strip_tags, "", 0},
    {"xmlattr", to_attributes, "?autospace", 0},
    {0},
};
