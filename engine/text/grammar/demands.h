/* The schemas that one value must fit all at once, and what their keywords come to together. "$ref", "allOf" and a
 * chosen branch of "anyOf" each add a schema, so none is ever merged or copied. */
#pragma once

#include <jansson.h>

#include "io/base.h"

enum { DEMAND_LIMIT = 32 }; /* further schemas are let through */

enum json_kind {
    KIND_NULL = 1,
    KIND_BOOLEAN = 2,
    KIND_INTEGER = 4,
    KIND_FRACTION = 8,
    KIND_STRING = 16,
    KIND_ARRAY = 32,
    KIND_OBJECT = 64,
    EVERY_KIND = 127,
};

/* Starts zeroed, which allows any value. It borrows the schemas. */
struct demands {
    const json_t *schemas[DEMAND_LIMIT];
    uint32_t count;
    uint32_t decided_count; /* of the places for "anyOf" and "oneOf", two to a schema */
    bool is_impossible;
};

struct bounds {
    int64_t least, most;
};

/* Adds a schema and those it includes. NULL, a dangling "$ref" and a schema that is there already add nothing. */
void demands_add(struct demands *demands, const json_t *schema, const json_t *root);

/* The next list of branches, of which the caller is to add one; NULL once all are decided. */
const json_t *demands_next_branches(struct demands *demands);

/* Leaves out schemas that only name others, so that all references to a definition come to the same demands. */
void demands_condense(struct demands *demands);

/* The first value of a keyword, or NULL. */
const json_t *demands_find(const struct demands *demands, const char *keyword);

/* The steps that it takes to go through the keywords' lists, and through one list of values, which may be NULL. */
uint64_t demands_weight(const struct demands *demands);
uint64_t weight_of_values(const json_t *values);

unsigned demanded_kinds(const struct demands *demands);

/* A length, from keywords such as "minItems" and "maxItems". Without an upper bound, `most` is UINT32_MAX. */
struct bounds demanded_count(const struct demands *demands, const char *least_keyword, const char *most_keyword);

/* Exact for integers; for other numbers, widened to whole ones. */
struct bounds demanded_range(const struct demands *demands, bool is_integer);

/* Sets `*values` to a new array of what "enum" and "const" leave, if there is either. It is NULL if memory is short. */
bool demanded_values(const struct demands *demands, json_t **values);

/* How many items have a schema of their own. */
size_t demanded_prefix_size(const struct demands *demands);
void demands_of_item(const struct demands *array, size_t index, const json_t *root, struct demands *item);

/* A new object with the names of the properties in order, each true if required; NULL if memory is short. */
json_t *demanded_names(const struct demands *demands);

/* Whether properties besides the named ones are worth offering. */
bool demands_invite_others(const struct demands *demands);

/* A NULL `name` stands for those others. */
void demands_of_property(const struct demands *object, const char *name, const json_t *root, struct demands *property);
