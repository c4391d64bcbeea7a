/* The methods of lists and dicts. */
#include "engine/text/jinja/builtins.h"
#include "engine/text/jinja/spelling.h"

static struct value append(struct call *call)
{
    list_append(call->work, call->self.list, call->at[0]);
    return NONE_VALUE;
}

static struct value extend(struct call *call)
{
    list_extend(call->work, call->self.list, value_items(call->work, call->at[0]));
    return NONE_VALUE;
}

static struct value insert(struct call *call)
{
    struct list *list = call->self.list;
    int64_t count = (int64_t)list->count, index = value_integer(call->work, call->at[0]);
    index = index < 0 ? MAX(index + count, 0) : MIN(index, count);
    work_spend(call->work, (count - index) / 4);
    list_append(call->work, list, call->at[1]);
    memmove(list->items + index + 1, list->items + index, (count - index) * sizeof *list->items);
    list->items[index] = call->at[1];
    return NONE_VALUE;
}

static struct value take_out(struct work *work, struct list *list, size_t index)
{
    if (index >= list->count)
        work_fail(work, "the list has no such item to take out.");
    work_spend(work, (list->count - index) / 4);
    list_reserve(work, list, 0);
    struct value item = list->items[index];
    list->count--;
    memmove(list->items + index, list->items + index + 1, (list->count - index) * sizeof item);
    return item;
}

static struct value pop_item(struct call *call)
{
    int64_t index = integer_or(call, 0, -1);
    return take_out(call->work, call->self.list, (size_t)index + (index < 0 ? call->self.list->count : 0));
}

static struct value index_of(struct call *call)
{
    size_t index = list_find(call->work, call->self.list, call->at[0]);
    if (index == NOWHERE)
        work_fail(call->work, "the list does not hold %s.", SHOWN(call->work, value_repr(call->work, call->at[0])));
    return integer_value((int64_t)index);
}

static struct value remove_item(struct call *call)
{
    take_out(call->work, call->self.list, index_of(call).integer);
    return NONE_VALUE;
}

static struct value count_of(struct call *call)
{
    int64_t count = 0;
    work_spend(call->work, call->self.list->count);
    for (size_t i = 0; i < call->self.list->count; i++)
        count += value_equals(call->work, list_at(call->self.list, i), call->at[0]);
    return integer_value(count);
}

static struct value reverse(struct call *call)
{
    list_reverse(call->work, call->self.list);
    return NONE_VALUE;
}

static struct value sort(struct call *call)
{
    list_sort(call->work, call->self.list, call->self.list, value_is_true(call->at[0]));
    return NONE_VALUE;
}

static struct value copy(struct call *call)
{
    if (call->self.kind == LIST)
        return list_copy(call->work, LIST, call->self.list);
    struct value dict = dict_new(call->work, DICT);
    dict_merge(call->work, dict.dict, call->self.dict);
    return dict;
}

static struct value clear(struct call *call)
{
    if (call->self.kind == LIST)
        call->self.list->count = 0;
    else
        dict_clear(call->self.dict);
    return NONE_VALUE;
}

static struct value get(struct call *call)
{
    return value_or(dict_get(call->work, call->self.dict, call->at[0]), value_or(call->at[1], NONE_VALUE));
}

static struct value set_default(struct call *call)
{
    struct value value = get(call);
    dict_set(call->work, call->self.dict, call->at[0], value);
    return value;
}

static struct value view(struct call *call)
{
    return dict_list(call->work, call->self.dict, call->variant, VIEW);
}

static struct value update(struct call *call)
{
    for (size_t i = 0; i < call->rest.positional.count; i++)
        dict_update(call->work, call->self.dict, list_at(&call->rest.positional, i));
    dict_merge(call->work, call->self.dict, &call->rest.named);
    return NONE_VALUE;
}

static struct value pop_key(struct call *call)
{
    struct value value = value_or(dict_remove(call->work, call->self.dict, call->at[0]), call->at[1]);
    if (value.kind == ABSENT)
        work_fail(call->work, "the dict has no key %s.", SHOWN(call->work, value_repr(call->work, call->at[0])));
    return value;
}

static struct value pop_last(struct call *call)
{
    struct dict *dict = call->self.dict;
    if (dict->count == 0)
        work_fail(call->work, "the dict is empty.");
    struct dict_entry last = dict->entries[dict->count - 1];
    dict_remove(call->work, dict, last.key);
    return list_pair(call->work, last.key, last.value);
}

const struct builtin jinja_list_methods[] = {
    {"append", append, "object", 0},
    {"extend", extend, "iterable", 0},
    {"insert", insert, "index object", 0},
    {"pop", pop_item, "?index", 0},
    {"remove", remove_item, "value", 0},
    {"index", index_of, "value", 0},
    {"count", count_of, "value", 0},
    {"reverse", reverse, "", 0},
    {"sort", sort, "?reverse", 0},
    {"copy", copy, "", 0},
    {"clear", clear, "", 0},
    {0},
};

const struct builtin jinja_dict_methods[] = {
    {"get", get, "key ?default", 0},
    {"keys", view, "", DICT_KEYS},
    {"values", view, "", DICT_VALUES},
    {"items", view, "", DICT_ITEMS},
    {"setdefault", set_default, "key ?default", 0},
    {"update", update, "*", 0},
    {"pop", pop_key, "key ?default", 0},
    {"popitem", pop_last, "", 0},
    {"copy", copy, "", 0},
    {"clear", clear, "", 0},
    {0},
};
