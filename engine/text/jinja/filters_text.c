/* The filters for text. Most take any value, as the text that it prints. */
#include "engine/text/jinja/builtins.h"
#include "engine/text/jinja/letters.h"
#include "engine/text/jinja/spelling.h"

static struct string input_of(const struct call *call)
{
    return value_text(call->work, call->self);
}

static struct value like_input(const struct call *call, struct string text)
{
    return (struct value){.kind = STRING, .is_markup = call->self.is_markup, .string = text};
}

static struct value recase(struct call *call)
{
    return like_input(call, string_recase(call->work, input_of(call), call->variant));
}

static struct value trim(struct call *call)
{
    return like_input(call, string_method(call->work, "strip", input_of(call), call->at, is_given(call->at[0])).string);
}

static struct value center(struct call *call)
{
    struct value width = integer_value(integer_or(call, 0, 80));
    return string_method(call->work, "center", input_of(call), &width, 1);
}

static struct value replace(struct call *call)
{
    for (size_t i = 0; i < 2; i++)
        call->at[i] = string_value(value_text(call->work, call->at[i]));
    return string_method(call->work, "replace", input_of(call), call->at, 2 + is_given(call->at[2]));
}

static struct value format(struct call *call)
{
    struct value values = call->rest.named.count ? arguments_dict(call->work, &call->rest)
                                                 : list_copy(call->work, TUPLE, &call->rest.positional);
    return format_with_percent(call->work, input_of(call), values);
}

static struct value indent(struct call *call)
{
    struct work *work = call->work;
    struct string margin = indentation_of(work, value_or(call->at[0], integer_value(4)));
    struct string text = string_join(work, value_string(work, call->self), string_of(work, "\n"));
    const struct list *lines = string_method(work, "splitlines", text, NULL, 0).list;
    struct builder out = {.work = work};
    for (size_t i = 0, at = 0; i < lines->count; i++) {
        struct string line = list_at(lines, i).string;
        if (i == 0 ? value_is_true(call->at[1]) : line.size > 0 || value_is_true(call->at[2]))
            builder_add(&out, margin);
        builder_add(&out, line);
        at += line.size;
        if (i + 1 < lines->count)
            builder_put(&out, '\n' | mark_of(text.runes[at]));
        at += 1 + string_has_ascii_at(text, at, "\r\n");
    }
    return like_input(call, builder_finish(&out));
}

static struct value truncate_text(struct call *call)
{
    struct work *work = call->work;
    struct string text = input_of(call),
                  end = is_given(call->at[2]) ? value_string(work, call->at[2]) : string_of(work, "...");
    int64_t length = integer_or(call, 0, 255), leeway = integer_or(call, 3, 5);
    if (length < (int64_t)end.size || leeway < 0)
        work_fail(work, "'truncate' needs a length that holds its ending, and a leeway of 0 or more.");
    if ((int64_t)text.size - length <= leeway)
        return string_value(text);
    text = string_part(text, 0, length - end.size);
    size_t space = value_is_true(call->at[1]) ? NOWHERE : string_find_last(work, text, string_of(work, " "));
    return string_value(string_join(work, string_part(text, 0, MIN(space, text.size)), end));
}

static struct value count_words(struct call *call)
{
    struct string text = input_of(call);
    int64_t count = 0;
    work_spend(call->work, text.size);
    for (size_t i = 0; i < text.size; i++)
        count += code_is_word(string_at(text, i)) && !code_is_word(string_at(text, i - 1));
    return integer_value(count);
}

static void write_for_url(struct builder *out, struct value value, bool is_query)
{
    struct string text = value_text(out->work, value);
    for (size_t i = 0; i < text.size; i++) {
        int32_t code = string_at(text, i);
        rune mark = mark_of(text.runes[i]);
        if (code_digit(code) < 36 || code_is_among(code, is_query ? "_.-~" : "_.-~/")) {
            builder_put(out, text.runes[i]);
        } else if (code == ' ' && is_query) {
            builder_put(out, '+' | mark);
        } else {
            const char *byte = SHOWN(out->work, string_part(text, i, i + 1));
            do
                builder_print(out, mark, "%%%02X", (uint8_t)*byte);
            while (*byte && *++byte);
        }
    }
}

static struct value encode_for_url(struct call *call)
{
    struct builder out = {.work = call->work};
    struct dict query = {0};
    if (call->self.kind == DICT || has_list(call->self))
        dict_update(call->work, &query, call->self);
    else
        write_for_url(&out, call->self, false);
    for (size_t i = 0; i < query.count; i++) {
        builder_ascii(&out, i ? "&" : "");
        write_for_url(&out, query.entries[i].key, true);
        builder_put(&out, '=');
        write_for_url(&out, query.entries[i].value, true);
    }
    return built_value(&out);
}

const struct builtin jinja_text_filters[] = {
    {"upper", recase, "", UPPER_CASE},
    {"lower", recase, "", LOWER_CASE},
    {"capitalize", recase, "", CAPITALIZED},
    {"title", recase, "", SPACED_TITLE_CASE},
    {"trim", trim, "?chars", 0},
    {"center", center, "?width", 0},
    {"replace", replace, "old new ?count", 0},
    {"format", format, "*", 0},
    {"indent", indent, "?width ?first ?blank", 0},
    {"truncate", truncate_text, "?length ?killwords ?end ?leeway", 0},
    {"wordcount", count_words, "", 0},
    {"urlencode", encode_for_url, "", 0},
    {0},
};
