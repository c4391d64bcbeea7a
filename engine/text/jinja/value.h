/* The values of a template, which are Python's. Lists and dicts are shared by reference. */
#pragma once

#include "engine/text/jinja/runes.h"

enum value_kind {
    ABSENT, /* an argument that was not given, or a search that found nothing; templates never see it */
    UNDEFINED,
    NONE,
    BOOLEAN,
    INTEGER,
    REAL,
    STRING,
    LIST, /* these five hold a list */
    TUPLE,
    RANGE,
    VIEW,     /* of a dict's keys, values or items */
    ITERATOR, /* what map, select and the like yield: always true, and used up by reading */
    DICT,     /* these two hold a dict */
    NAMESPACE,
    CYCLER, /* a list that starts with the position */
    LOOP,
    MACRO,
    FUNCTION,
};

struct value {
    enum value_kind kind;
    bool is_markup; /* a string from `safe` or `escape`, which escapes what is added to it */
    union {
        int64_t integer; /* of a boolean too */
        double real;
        struct string string; /* of an undefined value, the name that was asked for */
        struct list *list;
        struct dict *dict;
        struct loop *loop;
        struct {
            const struct node *definition;
            struct scope *scope;
        } macro;
        struct {
            const struct builtin *builtin;
            const struct value *self; /* of a method */
        } function;
    };
};

/* A zeroed list or dict is empty. */
struct list {
    struct value *items; /* NULL in a range */
    size_t count;
    size_t capacity; /* 0 while a slice shares the items */
    union {
        const struct range {
            int64_t start, stop, step;
        } * range;
        const char *view_name;
        const struct list *field_names; /* of a named tuple */
    };
};

/* Keeps the order of insertion. */
struct dict {
    struct dict_entry {
        uint64_t hash;
        struct value key, value;
    } * entries;
    size_t count, capacity;
    uint32_t *table; /* of a large dict: 2 * capacity places, each 0 or an entry's number from 1 */
};

#define NONE_VALUE ((struct value){.kind = NONE})
#define UNDEFINED_VALUE ((struct value){.kind = UNDEFINED})
#define ABSENT_VALUE ((struct value){.kind = ABSENT})

static inline struct value boolean_value(bool truth)
{
    return (struct value){.kind = BOOLEAN, .integer = truth};
}

static inline struct value integer_value(int64_t integer)
{
    return (struct value){.kind = INTEGER, .integer = integer};
}

static inline struct value real_value(double real)
{
    return (struct value){.kind = REAL, .real = real};
}

static inline struct value string_value(struct string string)
{
    return (struct value){.kind = STRING, .string = string};
}

static inline struct value built_value(struct builder *builder)
{
    return string_value(builder_finish(builder));
}

static inline struct value undefined_value(struct string name)
{
    return (struct value){.kind = UNDEFINED, .string = name};
}

static inline bool is_whole(struct value value)
{
    return value.kind == BOOLEAN || value.kind == INTEGER;
}

static inline bool is_number(struct value value)
{
    return is_whole(value) || value.kind == REAL;
}

static inline bool has_list(struct value value)
{
    return value.kind >= LIST && value.kind <= ITERATOR;
}

static inline bool is_indexed(struct value value)
{
    return value.kind >= STRING && value.kind <= RANGE;
}

/* Whether an optional argument was given as something other than none. */
static inline bool is_given(struct value value)
{
    return value.kind != ABSENT && value.kind != NONE;
}

/* Such as "a string". */
const char *value_kind_name(struct value value);

/* Fails, saying that the template `needs` something else, such as "a number". */
_Noreturn void value_refuse(struct work *work, struct value value, const char *needs);

/* Each fails on another kind. */
int64_t value_integer(struct work *work, struct value value);
double value_real(struct work *work, struct value value);
struct string value_string(struct work *work, struct value value);
size_t value_length(struct work *work, struct value value);
/* What a loop over the value would meet. */
const struct list *value_items(struct work *work, struct value value);

bool value_is_true(struct value value);
bool value_equals(struct work *work, struct value a, struct value b);
bool value_is_less(struct work *work, struct value a, struct value b);
bool value_contains(struct work *work, struct value container, struct value item);

/* Lists */

static inline struct value list_at(const struct list *list, size_t index)
{
    return list->items ? list->items[index] : integer_value(list->range->start + (int64_t)index * list->range->step);
}

struct value list_new(struct work *work, enum value_kind kind);
struct value list_copy(struct work *work, enum value_kind kind, const struct list *source);
struct value list_pair(struct work *work, struct value first, struct value second);
/* Shares the items until either list changes. */
struct value list_part(struct work *work, struct value list, size_t start, size_t count);

/* Must come before any direct change to the items. */
void list_reserve(struct work *work, struct list *list, size_t extra);
void list_append(struct work *work, struct list *list, struct value item);
void list_extend(struct work *work, struct list *list, const struct list *more);
void list_reverse(struct work *work, struct list *list);
/* Stable. `keys` has one for each item. */
void list_sort(struct work *work, struct list *list, const struct list *keys, bool descending);
size_t list_find(struct work *work, const struct list *list, struct value item);

/* Dicts */

struct value dict_new(struct work *work, enum value_kind kind);
uint64_t dict_hash(struct work *work, struct value key);
/* NULL if there is none. Valid until the dict changes. */
struct dict_entry *dict_find(struct work *work, const struct dict *dict, struct value key, uint64_t hash);
/* These two may return ABSENT. */
struct value dict_get(struct work *work, const struct dict *dict, struct value key);
struct value dict_remove(struct work *work, struct dict *dict, struct value key);
void dict_set(struct work *work, struct dict *dict, struct value key, struct value value);
void dict_merge(struct work *work, struct dict *dict, const struct dict *more);
/* From another dict, or from pairs. */
void dict_update(struct work *work, struct dict *dict, struct value source);
void dict_clear(struct dict *dict);

enum dict_part { DICT_KEYS, DICT_VALUES, DICT_ITEMS };

struct value dict_list(struct work *work, const struct dict *dict, enum dict_part part, enum value_kind kind);
