#include "engine/text/jinja/value.h"

const char *value_kind_name(struct value value)
{
    static const char *const names[] = {
        [ABSENT] = "nothing",     [UNDEFINED] = "an undefined value",
        [NONE] = "none",          [BOOLEAN] = "a boolean",
        [INTEGER] = "an integer", [REAL] = "a float",
        [STRING] = "a string",    [LIST] = "a list",
        [TUPLE] = "a tuple",      [RANGE] = "a range",
        [VIEW] = "a dict's view", [ITERATOR] = "an iterator",
        [DICT] = "a dict",        [NAMESPACE] = "a namespace",
        [CYCLER] = "a cycler",    [LOOP] = "a loop",
        [MACRO] = "a macro",      [FUNCTION] = "a function",
    };
    return names[value.kind];
}

void value_refuse(struct work *work, struct value value, const char *needs)
{
    if (value.kind == UNDEFINED && value.string.size)
        work_fail(work, "'%s' is undefined, where the template needs %s.", SHOWN(work, value.string), needs);
    work_fail(work, "the template needs %s here, but has %s.", needs, value_kind_name(value));
}

int64_t value_integer(struct work *work, struct value value)
{
    if (!is_whole(value))
        value_refuse(work, value, "an integer");
    return value.integer;
}

double value_real(struct work *work, struct value value)
{
    if (!is_number(value))
        value_refuse(work, value, "a number");
    return value.kind == REAL ? value.real : (double)value.integer;
}

struct string value_string(struct work *work, struct value value)
{
    if (value.kind != STRING)
        value_refuse(work, value, "a string");
    return value.string;
}

size_t value_length(struct work *work, struct value value)
{
    if (has_list(value))
        return value.list->count;
    if (value.kind == STRING)
        return value.string.size;
    if (value.kind == DICT)
        return value.dict->count;
    if (value.kind != UNDEFINED)
        value_refuse(work, value, "something with a length");
    return 0;
}

const struct list *value_items(struct work *work, struct value value)
{
    if (value.kind == ITERATOR) {
        struct list *unread = list_new(work, LIST).list;
        *unread = *value.list;
        *value.list = (struct list){0};
        return unread;
    }
    if (has_list(value))
        return value.list;
    if (value.kind == DICT)
        return dict_list(work, value.dict, DICT_KEYS, LIST).list;
    if (value.kind != STRING && value.kind != UNDEFINED)
        value_refuse(work, value, "something to loop over");
    struct list *characters = list_new(work, LIST).list;
    for (size_t i = 0; i < value_length(work, value); i++)
        list_append(work, characters, string_value(string_part(value.string, i, i + 1)));
    return characters;
}

bool value_is_true(struct value value)
{
    switch (value.kind) {
    case ABSENT:
    case UNDEFINED:
    case NONE:
        return false;
    case BOOLEAN:
    case INTEGER:
        return value.integer != 0;
    case REAL:
        return value.real != 0;
    case STRING:
        return value.string.size > 0;
    case LIST:
    case TUPLE:
    case RANGE:
    case VIEW:
        return value.list->count > 0;
    case DICT:
        return value.dict->count > 0;
    default:
        return true;
    }
}

/* How many items at the start are equal. */
static size_t common_count(struct work *work, const struct list *a, const struct list *b)
{
    size_t count = 0;
    while (count < MIN(a->count, b->count) && value_equals(work, list_at(a, count), list_at(b, count)))
        count++;
    return count;
}

static bool dicts_equal(struct work *work, const struct dict *a, const struct dict *b)
{
    if (a->count != b->count)
        return false;
    for (size_t i = 0; i < a->count; i++) {
        const struct dict_entry *twin = dict_find(work, b, a->entries[i].key, a->entries[i].hash);
        if (!twin || !value_equals(work, a->entries[i].value, twin->value))
            return false;
    }
    return true;
}

bool value_equals(struct work *work, struct value a, struct value b)
{
    if (a.kind == STRING && b.kind == STRING)
        return a.string.size == b.string.size && string_compare(work, a.string, b.string) == 0;
    work_descend(work);
    if (is_number(a) && is_number(b))
        return is_whole(a) && is_whole(b) ? a.integer == b.integer : value_real(work, a) == value_real(work, b);
    if (a.kind != b.kind)
        return false;
    switch (a.kind) {
    case LIST:
    case TUPLE:
    case RANGE:
    case VIEW:
        return a.list == b.list ||
               (a.list->count == b.list->count && common_count(work, a.list, b.list) == a.list->count);
    case DICT:
        return a.dict == b.dict || dicts_equal(work, a.dict, b.dict);
    case ITERATOR:
    case CYCLER:
        return a.list == b.list;
    case NAMESPACE:
        return a.dict == b.dict;
    case LOOP:
        return a.loop == b.loop;
    case MACRO:
        return a.macro.definition == b.macro.definition;
    case FUNCTION:
        return a.function.builtin == b.function.builtin;
    default:
        return true;
    }
}

bool value_is_less(struct work *work, struct value a, struct value b)
{
    work_descend(work);
    if (is_number(a) && is_number(b))
        return is_whole(a) && is_whole(b) ? a.integer < b.integer : value_real(work, a) < value_real(work, b);
    if (a.kind == UNDEFINED || b.kind == UNDEFINED)
        value_refuse(work, a.kind == UNDEFINED ? a : b, "something to compare");
    if (a.kind != b.kind || !is_indexed(a))
        work_fail(work, "%s and %s have no order.", value_kind_name(a), value_kind_name(b));
    if (a.kind == STRING)
        return string_compare(work, a.string, b.string) < 0;
    size_t same = common_count(work, a.list, b.list);
    if (same == MIN(a.list->count, b.list->count))
        return a.list->count < b.list->count;
    return value_is_less(work, list_at(a.list, same), list_at(b.list, same));
}

bool value_contains(struct work *work, struct value container, struct value item)
{
    if (container.kind == STRING)
        return string_find(work, container.string, 0, value_string(work, item)) != NOWHERE;
    if (container.kind == DICT)
        return dict_get(work, container.dict, item).kind != ABSENT;
    const struct list *items = value_items(work, container);
    size_t at = list_find(work, items, item);
    if (at != NOWHERE && container.kind == ITERATOR)
        *container.list = (struct list){.items = items->items + at + 1, .count = items->count - at - 1};
    return at != NOWHERE;
}
