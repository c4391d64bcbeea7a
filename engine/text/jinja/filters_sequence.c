/* The filters for lists and dicts. */
#include "engine/text/jinja/access.h"
#include "engine/text/jinja/builtins.h"
#include "engine/text/jinja/letters.h"
#include "engine/text/jinja/operators.h"
#include "engine/text/jinja/spelling.h"

static const struct list *input_of(const struct call *call)
{
    const struct list *items = value_items(call->work, call->self);
    work_spend(call->work, items->count);
    return items;
}

static struct value length(struct call *call)
{
    return integer_value((int64_t)value_length(call->work, call->self));
}

static struct value to_list(struct call *call)
{
    return list_copy(call->work, LIST, input_of(call));
}

static struct value pairs(struct call *call)
{
    if (call->self.kind == UNDEFINED)
        return list_new(call->work, ITERATOR);
    if (call->self.kind != DICT)
        value_refuse(call->work, call->self, "a dict");
    return dict_list(call->work, call->self.dict, DICT_ITEMS, ITERATOR);
}

enum { FIRST, LAST, ANY };

static struct value pick_one(struct call *call)
{
    struct value all = call->self;
    if (!is_indexed(all))
        all = to_list(call);
    size_t count = value_length(call->work, all);
    if (count == 0)
        return UNDEFINED_VALUE;
    if (call->self.kind == ITERATOR && call->variant == FIRST)
        *call->self.list = *list_part(call->work, all, 1, count - 1).list;
    /* Drawn from the steps so far, so that the same request gives the same prompt. */
    size_t index = call->variant == FIRST  ? 0
                   : call->variant == LAST ? count - 1
                                           : scramble(call->work->step_count) % count;
    return value_item(call->work, all, integer_value((int64_t)index));
}

static struct value reverse(struct call *call)
{
    if (call->self.kind == STRING)
        return value_slice(call->work, call->self, (struct value[]){NONE_VALUE, NONE_VALUE, integer_value(-1)});
    struct value reversed = list_copy(call->work, call->self.kind == ITERATOR ? LIST : ITERATOR, input_of(call));
    list_reverse(call->work, reversed.list);
    return reversed;
}

static struct value join(struct call *call)
{
    struct work *work = call->work;
    const struct list *items = input_of(call);
    struct string separator = value_text(work, value_or(call->at[0], UNDEFINED_VALUE));
    struct builder out = {.work = work};
    for (size_t i = 0; i < items->count; i++) {
        if (i > 0)
            builder_add(&out, separator);
        builder_add(&out, value_text(work, value_at_path(work, list_at(items, i), call->at[1])));
    }
    return built_value(&out);
}

static struct value sum(struct call *call)
{
    const struct list *items = input_of(call);
    struct value total = value_or(call->at[1], integer_value(0));
    for (size_t i = 0; i < items->count; i++)
        total = value_operate(call->work, ADD, total, value_at_path(call->work, list_at(items, i), call->at[0]));
    return total;
}

static struct value at_path_or(struct work *work, struct value item, struct value path, struct value fallback)
{
    struct value found = value_at_path(work, item, path);
    return found.kind == UNDEFINED && is_given(fallback) ? fallback : found;
}

/* map, select and reject take anything false, even none, for an empty list. */
static const struct list *lenient_input_of(struct call *call)
{
    return value_is_true(call->self) ? input_of(call) : list_new(call->work, LIST).list;
}

/* Calls the filter or test that the first of the arguments names, with the others. */
static struct value call_named(struct work *work, const struct builtin *(*find)(struct string), struct value item,
                               const struct arguments *arguments)
{
    struct string name = value_string(work, list_at(&arguments->positional, 0));
    struct arguments others = arguments_after(arguments, 1);
    work_spend(work, 4);
    return builtin_call(work, builtin_known(work, find(name), name), item, &others);
}

static struct value map(struct call *call)
{
    struct work *work = call->work;
    struct value path = dict_get(work, &call->rest.named, string_value(string_of(work, "attribute")));
    struct value fallback = dict_get(work, &call->rest.named, string_value(string_of(work, "default")));
    if (call->rest.positional.count == 0 && path.kind == ABSENT)
        work_fail(work, "'map' needs a filter or an attribute.");
    struct value mapped = list_copy(work, ITERATOR, lenient_input_of(call));
    for (size_t i = 0; i < mapped.list->count; i++) {
        struct value *item = &mapped.list->items[i];
        *item = call->rest.positional.count ? call_named(work, builtin_filter, *item, &call->rest)
                                            : at_path_or(work, *item, path, fallback);
    }
    return mapped;
}

static struct value keep(struct call *call)
{
    const struct list *items = lenient_input_of(call);
    struct value kept = list_new(call->work, ITERATOR);
    for (size_t i = 0; i < items->count; i++) {
        struct value item = list_at(items, i), verdict = value_at_path(call->work, item, call->at[0]);
        if (call->rest.positional.count > 0)
            verdict = call_named(call->work, builtin_test, verdict, &call->rest);
        if (value_is_true(verdict) == call->variant)
            list_append(call->work, kept.list, item);
    }
    return kept;
}

static struct value folded(struct work *work, struct value key, struct value minds_case)
{
    return key.kind == STRING && !value_is_true(minds_case) ? string_value(string_recase(work, key.string, LOWER_CASE))
                                                            : key;
}

static struct value key_of(struct work *work, struct value item, struct value path, struct value minds_case)
{
    return folded(work, value_at_path(work, item, path), minds_case);
}

/* The path may be several, with commas between them. */
static struct value sorted(struct work *work, struct value list, struct value path, struct value minds_case,
                           bool descending)
{
    struct value comma = string_value(string_of(work, ","));
    const struct list *paths = path.kind == STRING ? string_method(work, "split", path.string, &comma, 1).list
                                                   : &(struct list){.items = &path, .count = 1};
    struct list keys = {0};
    for (size_t i = 0; i < list.list->count; i++) {
        struct value key = list_new(work, LIST);
        for (size_t j = 0; j < paths->count; j++)
            list_append(work, key.list, key_of(work, list_at(list.list, i), list_at(paths, j), minds_case));
        list_append(work, &keys, key);
    }
    list_sort(work, list.list, &keys, descending);
    return list;
}

static struct value sort(struct call *call)
{
    return sorted(call->work, to_list(call), call->at[2], call->at[1], value_is_true(call->at[0]));
}

static struct value sort_dict(struct call *call)
{
    struct work *work = call->work;
    if (call->self.kind != DICT)
        value_refuse(work, call->self, "a dict");
    bool by_value = is_given(call->at[1]) && string_is(value_string(work, call->at[1]), "value");
    struct value items = dict_list(work, call->self.dict, DICT_ITEMS, LIST);
    return sorted(work, items, integer_value(by_value), call->at[0], value_is_true(call->at[2]));
}

static struct value unique(struct call *call)
{
    const struct list *items = input_of(call);
    struct dict firsts = {0};
    for (size_t i = 0; i < items->count; i++) {
        struct value key = key_of(call->work, list_at(items, i), call->at[1], call->at[0]);
        if (dict_get(call->work, &firsts, key).kind == ABSENT)
            dict_set(call->work, &firsts, key, list_at(items, i));
    }
    return dict_list(call->work, &firsts, DICT_VALUES, ITERATOR);
}

static struct value extreme(struct call *call)
{
    const struct list *items = input_of(call);
    struct value best = UNDEFINED_VALUE, best_key = UNDEFINED_VALUE;
    for (size_t i = 0; i < items->count; i++) {
        struct value key = key_of(call->work, list_at(items, i), call->at[1], call->at[0]);
        if (i == 0 || value_operate(call->work, call->variant, key, best_key).integer) {
            best = list_at(items, i);
            best_key = key;
        }
    }
    return best;
}

static struct value group(struct call *call)
{
    struct work *work = call->work;
    const struct list *items = input_of(call);
    struct value names =
        list_pair(work, string_value(string_of(work, "grouper")), string_value(string_of(work, "list")));
    struct dict by_key = {0};
    for (size_t i = 0; i < items->count; i++) {
        struct value grouper = at_path_or(work, list_at(items, i), call->at[0], call->at[1]);
        struct value key = folded(work, grouper, call->at[2]), pair = dict_get(work, &by_key, key);
        if (pair.kind == ABSENT) {
            pair = list_pair(work, grouper, list_new(work, LIST));
            pair.list->field_names = names.list;
            dict_set(work, &by_key, key, pair);
        }
        list_append(work, list_at(pair.list, 1).list, list_at(items, i));
    }
    struct value groups = dict_list(work, &by_key, DICT_VALUES, LIST);
    list_sort(work, groups.list, dict_list(work, &by_key, DICT_KEYS, LIST).list, false);
    return groups;
}

enum { INTO_ROWS, INTO_COLUMNS };

/* batch makes rows of a given size, and slice a given number of columns. */
static struct value divide(struct call *call)
{
    struct work *work = call->work;
    struct value all = to_list(call), parts = list_new(work, ITERATOR);
    if (value_integer(work, call->at[0]) < 1)
        value_refuse(work, call->at[0], "a count of 1 or more");
    size_t given = (size_t)call->at[0].integer, count = all.list->count, start = 0;
    bool into_rows = call->variant == INTO_ROWS;
    for (size_t i = 0; into_rows ? start < count : i < given; i++) {
        size_t size = into_rows ? MIN(given, count - start) : count / given + (i < count % given);
        struct value part = list_part(work, all, start, size);
        while (is_given(call->at[1]) && part.list->count < (into_rows ? given : count / given + 1))
            list_append(work, part.list, call->at[1]);
        list_append(work, parts.list, part);
        start += size;
    }
    return parts;
}

const struct builtin jinja_sequence_filters[] = {
    {"length", length, "", 0},
    {"count", length, "", 0},
    {"list", to_list, "", 0},
    {"items", pairs, "", 0},
    {"first", pick_one, "", FIRST},
    {"last", pick_one, "", LAST},
    {"random", pick_one, "", ANY},
    {"reverse", reverse, "", 0},
    {"join", join, "?d ?attribute", 0},
    {"sum", sum, "?attribute ?start", 0},
    {"map", map, "*", 0},
    {"select", keep, "*", true},
    {"reject", keep, "*", false},
    {"selectattr", keep, "attribute *", true},
    {"rejectattr", keep, "attribute *", false},
    {"sort", sort, "?reverse ?case_sensitive ?attribute", 0},
    {"dictsort", sort_dict, "?case_sensitive ?by ?reverse", 0},
    {"unique", unique, "?case_sensitive ?attribute", 0},
    {"min", extreme, "?case_sensitive ?attribute", LESS},
    {"max", extreme, "?case_sensitive ?attribute", GREATER},
    {"groupby", group, "attribute ?default ?case_sensitive", 0},
    {"batch", divide, "linecount ?fill_with", INTO_ROWS},
    {"slice", divide, "slices ?fill_with", INTO_COLUMNS},
    {0},
};
