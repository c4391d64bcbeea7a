#include "engine/text/jinja/value.h"

struct value list_new(struct work *work, enum value_kind kind)
{
    return (struct value){.kind = kind, .list = WORK_NEW(work, struct list, 0)};
}

struct value list_copy(struct work *work, enum value_kind kind, const struct list *source)
{
    struct value copy = list_new(work, kind);
    list_extend(work, copy.list, source);
    return copy;
}

struct value list_pair(struct work *work, struct value first, struct value second)
{
    return list_copy(work, TUPLE, &(struct list){.items = (struct value[]){first, second}, .count = 2});
}

struct value list_part(struct work *work, struct value list, size_t start, size_t count)
{
    struct value part = list_new(work, list.kind);
    if (count > 0) {
        *part.list = (struct list){.items = list.list->items + start, .count = count};
        list.list->capacity = 0;
    }
    return part;
}

void list_reserve(struct work *work, struct list *list, size_t extra)
{
    if (list->count + extra <= list->capacity)
        return;
    size_t capacity = list->count + MAX(extra, list->count);
    struct value *items = work_take(work, capacity, sizeof *items);
    for (size_t i = 0; i < list->count; i++)
        items[i] = list_at(list, i);
    list->items = items;
    list->capacity = capacity;
}

void list_append(struct work *work, struct list *list, struct value item)
{
    list_reserve(work, list, 1);
    list->items[list->count++] = item;
}

void list_extend(struct work *work, struct list *list, const struct list *more)
{
    size_t count = more->count; /* the two may be one */
    work_spend(work, 1 + count / 4);
    list_reserve(work, list, count);
    for (size_t i = 0; i < count; i++)
        list->items[list->count++] = list_at(more, i);
}

void list_reverse(struct work *work, struct list *list)
{
    work_spend(work, list->count);
    list_reserve(work, list, 0);
    for (size_t low = 0, high = list->count; low + 1 < high; low++, high--) {
        struct value item = list->items[low];
        list->items[low] = list->items[high - 1];
        list->items[high - 1] = item;
    }
}

struct sorting {
    struct work *work;
    const struct list *keys;
    bool descending;
    size_t *order, *spare;
};

static bool goes_before(const struct sorting *sorting, size_t a, size_t b)
{
    bool down = sorting->descending;
    return value_is_less(sorting->work, list_at(sorting->keys, down ? b : a), list_at(sorting->keys, down ? a : b));
}

/* A comparison may fail, and a jump out of qsort() would leak its memory. */
static void merge_sort(const struct sorting *sorting, size_t start, size_t end)
{
    if (end - start < 2)
        return;
    size_t middle = start + (end - start) / 2, *order = sorting->order;
    merge_sort(sorting, start, middle);
    merge_sort(sorting, middle, end);
    for (size_t left = start, right = middle, at = start; at < end; at++) {
        bool takes_right = left == middle || (right < end && goes_before(sorting, order[right], order[left]));
        sorting->spare[at] = order[takes_right ? right++ : left++];
    }
    memcpy(order + start, sorting->spare + start, (end - start) * sizeof *order);
}

void list_sort(struct work *work, struct list *list, const struct list *keys, bool descending)
{
    size_t count = list->count, *order = work_take(work, 2 * count, sizeof *order);
    for (size_t i = 0; i < count; i++)
        order[i] = i;
    merge_sort(&(struct sorting){work, keys, descending, order, order + count}, 0, count);
    struct value *items = work_take(work, count, sizeof *items);
    for (size_t i = 0; i < count; i++)
        items[i] = list_at(list, order[i]);
    *list = (struct list){.items = items, .count = count, .capacity = count};
}

size_t list_find(struct work *work, const struct list *list, struct value item)
{
    for (size_t i = 0; i < list->count; i++) {
        work_spend(work, 1);
        if (value_equals(work, list_at(list, i), item))
            return i;
    }
    return NOWHERE;
}
