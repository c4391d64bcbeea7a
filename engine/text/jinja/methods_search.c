/* The methods of strings that look for another string. */
#include "engine/text/jinja/access.h"
#include "engine/text/jinja/builtins.h"
#include "engine/text/jinja/letters.h"

enum { FROM_END = 1, MUST_FIND = 2 };

/* The part between the optional second and third arguments. */
static struct string window(const struct call *call)
{
    return value_slice(call->work, call->self, (struct value[]){call->at[1], call->at[2], NONE_VALUE}).string;
}

static size_t find_from(const struct call *call, struct string text, struct string part)
{
    return call->variant & FROM_END ? string_find_last(call->work, text, part) : string_find(call->work, text, 0, part);
}

static bool has_affix(const struct call *call, struct string text, struct value affix)
{
    struct string part = value_string(call->work, affix);
    return string_has_at(call->work, text, call->variant & FROM_END ? text.size - part.size : 0, part);
}

static struct value test_affix(struct call *call)
{
    struct string text = window(call);
    if (call->at[0].kind != TUPLE)
        return boolean_value(has_affix(call, text, call->at[0]));
    work_spend(call->work, call->at[0].list->count);
    for (size_t i = 0; i < call->at[0].list->count; i++)
        if (has_affix(call, text, list_at(call->at[0].list, i)))
            return boolean_value(true);
    return boolean_value(false);
}

static struct value remove_affix(struct call *call)
{
    struct string text = call->self.string;
    size_t size = has_affix(call, text, call->at[0]) ? call->at[0].string.size : 0;
    return string_value(call->variant & FROM_END ? string_part(text, 0, text.size - size) : string_from(text, size));
}

static struct value find(struct call *call)
{
    size_t at = find_from(call, window(call), value_string(call->work, call->at[0]));
    int64_t size = (int64_t)call->self.string.size, start = integer_or(call, 1, 0);
    if (at != NOWHERE && start <= size)
        return integer_value((int64_t)at + (start < 0 ? MAX(start + size, 0) : start));
    if (call->variant & MUST_FIND)
        work_fail(call->work, "the string does not hold '%s'.", SHOWN(call->work, call->at[0].string));
    return integer_value(-1);
}

static struct value count(struct call *call)
{
    struct string text = window(call), part = value_string(call->work, call->at[0]);
    int64_t found = 0;
    for (size_t at = 0; (at = string_find(call->work, text, at, part)) != NOWHERE; at += MAX(part.size, 1))
        found++;
    return integer_value(found);
}

static struct value replace(struct call *call)
{
    struct string text = call->self.string, old = value_string(call->work, call->at[0]);
    struct string new = value_string(call->work, call->at[1]);
    struct builder out = {.work = call->work};
    size_t kept = 0, at = 0;
    for (uint64_t left = integer_or(call, 2, -1); left > 0; left--, at += MAX(old.size, 1)) {
        at = string_find(call->work, text, at, old);
        if (at == NOWHERE)
            break;
        builder_add(&out, string_part(text, kept, at));
        builder_add(&out, new);
        kept = at + old.size;
    }
    return string_value(string_join(call->work, builder_finish(&out), string_from(text, kept)));
}

static struct string separator_of(const struct call *call)
{
    if (value_string(call->work, call->at[0]).size == 0)
        work_fail(call->work, "a separator cannot be empty.");
    return call->at[0].string;
}

static struct value partition(struct call *call)
{
    struct string text = call->self.string, separator = separator_of(call);
    size_t start = find_from(call, text, separator), end = start + separator.size;
    if (start == NOWHERE)
        start = end = call->variant & FROM_END ? 0 : text.size;
    struct value parts =
        list_pair(call->work, string_value(string_part(text, 0, start)), string_value(string_part(text, start, end)));
    list_append(call->work, parts.list, string_value(string_from(text, end)));
    return parts;
}

static size_t find_space(const struct call *call, struct string text)
{
    for (size_t i = 0; i < text.size; i++) {
        size_t at = call->variant & FROM_END ? text.size - 1 - i : i;
        work_spend(call->work, 1);
        if (code_is_space(string_at(text, at)))
            return at;
    }
    return NOWHERE;
}

static struct value split(struct call *call)
{
    bool at_spaces = !is_given(call->at[0]), from_end = call->variant & FROM_END;
    struct string rest = call->self.string, separator = at_spaces ? (struct string){0} : separator_of(call);
    struct value parts = list_new(call->work, LIST);
    for (uint64_t left = integer_or(call, 1, -1);; left--) {
        if (at_spaces)
            rest = string_strip(call->work, rest, NULL, from_end ? RIGHT_SIDE : LEFT_SIDE);
        size_t at = left == 0 ? NOWHERE : at_spaces ? find_space(call, rest) : find_from(call, rest, separator);
        if (at == NOWHERE)
            break;
        struct string before = string_part(rest, 0, at), after = string_from(rest, at + MAX(separator.size, 1));
        list_append(call->work, parts.list, string_value(from_end ? after : before));
        rest = from_end ? before : after;
    }
    if (rest.size > 0 || !at_spaces)
        list_append(call->work, parts.list, string_value(rest));
    if (from_end)
        list_reverse(call->work, parts.list);
    return parts;
}

static bool ends_line(int32_t code)
{
    return (code >= '\n' && code <= '\r') || (code >= 0x1c && code <= 0x1e) || code == 0x85 || code == 0x2028 ||
           code == 0x2029;
}

static struct value split_lines(struct call *call)
{
    struct string text = call->self.string;
    struct value lines = list_new(call->work, LIST);
    work_spend(call->work, text.size / 2);
    for (size_t start = 0, next; start < text.size; start = next) {
        size_t end = start;
        while (end < text.size && !ends_line(string_at(text, end)))
            end++;
        next = end + (end < text.size) + string_has_ascii_at(text, end, "\r\n");
        list_append(call->work, lines.list,
                    string_value(string_part(text, start, value_is_true(call->at[0]) ? next : end)));
    }
    return lines;
}

const struct builtin jinja_search_methods[] = {
    {"startswith", test_affix, "prefix ?start ?end", 0},
    {"endswith", test_affix, "suffix ?start ?end", FROM_END},
    {"removeprefix", remove_affix, "prefix", 0},
    {"removesuffix", remove_affix, "suffix", FROM_END},
    {"find", find, "sub ?start ?end", 0},
    {"rfind", find, "sub ?start ?end", FROM_END},
    {"index", find, "sub ?start ?end", MUST_FIND},
    {"rindex", find, "sub ?start ?end", FROM_END | MUST_FIND},
    {"count", count, "sub ?start ?end", 0},
    {"replace", replace, "old new ?count", 0},
    {"partition", partition, "sep", 0},
    {"rpartition", partition, "sep", FROM_END},
    {"split", split, "?sep ?maxsplit", 0},
    {"rsplit", split, "?sep ?maxsplit", FROM_END},
    {"splitlines", split_lines, "?keepends", 0},
    {0},
};
