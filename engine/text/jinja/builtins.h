/* Filters, tests, methods and global functions: rows of tables, all called in one way. */
#pragma once

#include "engine/text/jinja/value.h"

struct arguments {
    struct list positional; /* its items may lie on the caller's stack */
    struct dict named;
};

enum { PARAMETER_LIMIT = 4 };

struct call {
    struct work *work;
    struct value self;                /* the input of a filter or test, or the owner of a method */
    struct value at[PARAMETER_LIMIT]; /* by parameter; ABSENT where an optional one was left out */
    struct arguments rest;
    int variant;
};

struct builtin {
    const char *name; /* NULL ends a table */
    struct value (*run)(struct call *call);
    const char *parameters; /* such as "old new ?count"; a last "*" takes the rest */
    int variant;            /* tells apart the rows that share a function */
};

/* Each is NULL if there is none of that name. */
const struct builtin *builtin_filter(struct string name);
const struct builtin *builtin_test(struct string name);
const struct builtin *builtin_global(struct string name);
const struct builtin *builtin_method(enum value_kind owner, struct string name);

/* Returns the filter or test that was found, and fails if none was. */
const struct builtin *builtin_known(struct work *work, const struct builtin *found, struct string name);

struct value builtin_call(struct work *work, const struct builtin *builtin, struct value self,
                          const struct arguments *arguments);

/* Without the first `count` positional ones. */
struct arguments arguments_after(const struct arguments *arguments, size_t count);
/* A copy of the named ones. */
struct value arguments_dict(struct work *work, const struct arguments *arguments);

static inline int64_t integer_or(const struct call *call, size_t parameter, int64_t fallback)
{
    return is_given(call->at[parameter]) ? value_integer(call->work, call->at[parameter]) : fallback;
}

static inline struct value value_or(struct value value, struct value fallback)
{
    return value.kind == ABSENT ? fallback : value;
}

/* Calls a method of strings, for the filters that are built on one. */
struct value string_method(struct work *work, const char *name, struct string self, const struct value *arguments,
                           size_t count);

extern const struct builtin jinja_text_filters[], jinja_layout_filters[], jinja_sequence_filters[],
    jinja_value_filters[], jinja_tests[], jinja_globals[], jinja_string_methods[], jinja_search_methods[],
    jinja_list_methods[], jinja_dict_methods[], jinja_loop_methods[], jinja_cycler_methods[];
