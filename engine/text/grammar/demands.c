#include "engine/text/grammar/demands.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "engine/text/grammar/references.h"

enum { LEAST_COUNT_LIMIT = 4096 }; /* a model that was held to more might never finish */

void demands_add(struct demands *demands, const json_t *schema, const json_t *root)
{
    demands->is_impossible |= json_is_false(schema);
    if (!json_is_object(schema) || demands->count == DEMAND_LIMIT)
        return;
    for (uint32_t i = 0; i < demands->count; i++)
        if (demands->schemas[i] == schema)
            return;
    demands->schemas[demands->count++] = schema;
    demands_add(demands, schema_referred(schema, root), root);
    const json_t *parts = json_object_get(schema, "allOf");
    for (size_t i = 0; i < MIN(json_array_size(parts), DEMAND_LIMIT); i++)
        demands_add(demands, json_array_get(parts, i), root);
}

const json_t *demands_next_branches(struct demands *demands)
{
    while (demands->decided_count < 2 * demands->count) {
        uint32_t place = demands->decided_count++;
        const json_t *branches = json_object_get(demands->schemas[place / 2], place % 2 ? "oneOf" : "anyOf");
        if (json_array_size(branches))
            return branches;
    }
    return NULL;
}

static bool says_something(const json_t *schema)
{
    static const char *const silent[] = {"$ref",  "allOf",       "anyOf",   "oneOf",         "$defs",  "definitions",
                                         "title", "description", "default", "discriminator", "$schema"};
    size_t silent_count = 0;
    for (size_t i = 0; i < COUNT_OF(silent); i++)
        silent_count += json_object_get(schema, silent[i]) != NULL;
    return json_object_size(schema) > silent_count;
}

void demands_condense(struct demands *demands)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < demands->count; i++)
        if (says_something(demands->schemas[i]))
            demands->schemas[kept++] = demands->schemas[i];
    demands->count = kept;
}

const json_t *demands_find(const struct demands *demands, const char *keyword)
{
    const json_t *value = NULL;
    for (uint32_t i = 0; i < demands->count && !value; i++)
        value = json_object_get(demands->schemas[i], keyword);
    return value;
}

uint64_t weight_of_values(const json_t *values)
{
    return values ? json_array_size(values) + json_dumpb(values, NULL, 0, JSON_ENCODE_ANY) / 16 : 0;
}

uint64_t demands_weight(const struct demands *demands)
{
    static const char *const spelled[] = {"enum", "const", "required"};
    static const char *const counted[] = {"type", "items", "prefixItems"};
    uint64_t weight = 0;
    for (uint32_t i = 0; i < demands->count; i++) {
        for (size_t k = 0; k < COUNT_OF(spelled); k++)
            weight += weight_of_values(json_object_get(demands->schemas[i], spelled[k]));
        for (size_t k = 0; k < COUNT_OF(counted); k++)
            weight += json_array_size(json_object_get(demands->schemas[i], counted[k]));
    }
    return weight;
}

static unsigned kinds_named(const json_t *type)
{
    static const struct {
        const char *name;
        unsigned kinds;
    } types[] = {{"null", KIND_NULL},     {"boolean", KIND_BOOLEAN}, {"integer", KIND_INTEGER},
                 {"string", KIND_STRING}, {"array", KIND_ARRAY},     {"number", KIND_INTEGER | KIND_FRACTION},
                 {"object", KIND_OBJECT}};
    for (size_t i = 0; json_is_string(type) && i < COUNT_OF(types); i++)
        if (strcasecmp(json_string_value(type), types[i].name) == 0)
            return types[i].kinds;
    return EVERY_KIND;
}

static unsigned declared_kinds(const struct demands *demands)
{
    unsigned kinds = EVERY_KIND;
    for (uint32_t i = 0; i < demands->count; i++) {
        const json_t *type = json_object_get(demands->schemas[i], "type");
        unsigned listed = json_array_size(type) ? 0 : kinds_named(type);
        for (size_t j = 0; j < json_array_size(type); j++)
            listed |= kinds_named(json_array_get(type, j));
        kinds &= listed;
    }
    return kinds;
}

unsigned demanded_kinds(const struct demands *demands)
{
    unsigned kinds = declared_kinds(demands);
    if (kinds != EVERY_KIND)
        return kinds;
    /* Who describes properties or items and names no type still expects an object or an array. */
    unsigned implied = 0;
    if (demands_find(demands, "properties") || json_is_array(demands_find(demands, "required")))
        implied |= KIND_OBJECT;
    if (demands_find(demands, "items") || demands_find(demands, "prefixItems"))
        implied |= KIND_ARRAY;
    return implied ? implied : EVERY_KIND;
}

struct bounds demanded_count(const struct demands *demands, const char *least_keyword, const char *most_keyword)
{
    struct bounds count = {0, UINT32_MAX};
    for (uint32_t i = 0; i < demands->count; i++) {
        double least = json_number_value(json_object_get(demands->schemas[i], least_keyword));
        const json_t *most = json_object_get(demands->schemas[i], most_keyword);
        if (least > (double)count.least && least <= LEAST_COUNT_LIMIT)
            count.least = (int64_t)least;
        if (json_is_number(most) && json_number_value(most) >= 0 && json_number_value(most) < (double)count.most)
            count.most = (int64_t)json_number_value(most);
    }
    return count;
}

/* The lowest whole number that a lower bound allows. With a `sign` of -1 it reads an upper bound, negated. */
static int64_t lowest_allowed(const json_t *bound, int sign, bool is_exclusive, bool is_integer)
{
    if (!json_is_number(bound))
        return -INT64_MAX;
    long double value = json_is_integer(bound) ? (long double)json_integer_value(bound) : json_real_value(bound);
    value *= sign;
    value = is_integer && !is_exclusive ? ceill(value) : floorl(value) + is_integer;
    return fabsl(value) <= INT64_MAX ? (int64_t)value : -INT64_MAX;
}

static int64_t lowest_demanded(const struct demands *demands, const char *keyword, const char *exclusive_keyword,
                               int sign, bool is_integer)
{
    int64_t lowest = -INT64_MAX;
    for (uint32_t i = 0; i < demands->count; i++) {
        const json_t *bound = json_object_get(demands->schemas[i], keyword);
        const json_t *exclusive = json_object_get(demands->schemas[i], exclusive_keyword); /* a flag in draft 4 */
        int64_t first = lowest_allowed(bound, sign, json_is_true(exclusive), is_integer);
        int64_t second = lowest_allowed(exclusive, sign, true, is_integer);
        lowest = MAX(lowest, MAX(first, second));
    }
    return lowest;
}

struct bounds demanded_range(const struct demands *demands, bool is_integer)
{
    return (struct bounds){lowest_demanded(demands, "minimum", "exclusiveMinimum", 1, is_integer),
                           -lowest_demanded(demands, "maximum", "exclusiveMaximum", -1, is_integer)};
}

static unsigned kind_of(const json_t *value)
{
    static const unsigned kinds[] = {
        [JSON_OBJECT] = KIND_OBJECT,   [JSON_ARRAY] = KIND_ARRAY,   [JSON_STRING] = KIND_STRING,
        [JSON_INTEGER] = KIND_INTEGER, [JSON_REAL] = KIND_FRACTION, [JSON_TRUE] = KIND_BOOLEAN,
        [JSON_FALSE] = KIND_BOOLEAN,   [JSON_NULL] = KIND_NULL};
    bool is_whole = json_is_real(value) && json_real_value(value) == floor(json_real_value(value));
    return is_whole ? KIND_INTEGER : kinds[json_typeof(value)];
}

static bool fits_constants(const struct demands *demands, const json_t *value)
{
    for (uint32_t i = 0; i < demands->count; i++) {
        const json_t *constant = json_object_get(demands->schemas[i], "const");
        if (constant && !json_equal(constant, value))
            return false;
    }
    return true;
}

/* Equal values have equal spellings. */
static char *spelling_of(const json_t *value)
{
    return json_dumps(value, JSON_ENCODE_ANY | JSON_SORT_KEYS);
}

/* Takes over `values`, and gives those that `list` has too; NULL if memory is short. */
static json_t *also_listed(json_t *values, const json_t *list)
{
    json_t *listed = json_object(), *kept = json_array();
    bool is_whole = values;
    for (size_t i = 0; is_whole && i < json_array_size(list); i++) {
        char *spelling = spelling_of(json_array_get(list, i));
        is_whole = json_object_set(listed, spelling, json_true()) == 0;
        free(spelling);
    }
    for (size_t i = 0; is_whole && i < json_array_size(values); i++) {
        char *spelling = spelling_of(json_array_get(values, i));
        is_whole =
            spelling && (!json_object_get(listed, spelling) || json_array_append(kept, json_array_get(values, i)) == 0);
        free(spelling);
    }
    json_decref(listed);
    json_decref(values);
    if (is_whole)
        return kept;
    json_decref(kept);
    return NULL;
}

bool demanded_values(const struct demands *demands, json_t **values)
{
    const json_t *constant = demands_find(demands, "const"), *list = constant ? NULL : demands_find(demands, "enum");
    if (!constant && !json_is_array(list))
        return false;
    unsigned kinds = declared_kinds(demands);
    *values = json_array();
    for (size_t i = 0; i < (constant ? 1 : json_array_size(list)); i++) {
        const json_t *value = constant ? constant : json_array_get(list, i);
        if (kind_of(value) & kinds && fits_constants(demands, value))
            json_array_append(*values, (json_t *)value);
    }
    for (uint32_t i = 0; i < demands->count; i++) {
        const json_t *other = json_object_get(demands->schemas[i], "enum");
        if (json_is_array(other) && other != list)
            *values = also_listed(*values, other);
    }
    return true;
}

/* Older drafts write "prefixItems" and "items" as "items" and "additionalItems". */
static const json_t *prefix_of(const json_t *schema)
{
    const json_t *items = json_object_get(schema, "items");
    return json_is_array(items) ? items : json_object_get(schema, "prefixItems");
}

size_t demanded_prefix_size(const struct demands *demands)
{
    size_t size = 0;
    for (uint32_t i = 0; i < demands->count; i++)
        size = MAX(size, json_array_size(prefix_of(demands->schemas[i])));
    return size;
}

void demands_of_item(const struct demands *array, size_t index, const json_t *root, struct demands *item)
{
    *item = (struct demands){0};
    for (uint32_t i = 0; i < array->count; i++) {
        const json_t *own = json_array_get(prefix_of(array->schemas[i]), index);
        const json_t *rest = json_object_get(array->schemas[i], "items");
        if (json_is_array(rest))
            rest = json_object_get(array->schemas[i], "additionalItems");
        demands_add(item, own ? own : rest, root);
    }
}

json_t *demanded_names(const struct demands *demands)
{
    json_t *names = json_object();
    const char *name;
    const json_t *value;
    for (uint32_t i = 0; i < demands->count; i++)
        json_object_foreach (json_object_get(demands->schemas[i], "properties"), name, value)
            json_object_set_new(names, name, json_false());
    for (uint32_t i = 0; i < demands->count; i++) {
        const json_t *required = json_object_get(demands->schemas[i], "required");
        for (size_t j = 0; j < json_array_size(required); j++)
            json_object_set_new(names, json_string_value(json_array_get(required, j)), json_true());
    }
    return names;
}

bool demands_invite_others(const struct demands *demands)
{
    bool has_properties = false;
    for (uint32_t i = 0; i < demands->count; i++)
        has_properties |= json_object_size(json_object_get(demands->schemas[i], "properties")) > 0;
    return !has_properties || demands_find(demands, "additionalProperties") ||
           demands_find(demands, "patternProperties");
}

void demands_of_property(const struct demands *object, const char *name, const json_t *root, struct demands *property)
{
    *property = (struct demands){0};
    for (uint32_t i = 0; i < object->count; i++) {
        const json_t *schema = object->schemas[i];
        const json_t *own = json_object_get(json_object_get(schema, "properties"), name);
        /* Patterns are not matched, so any name might be one of theirs. */
        if (own || !json_object_get(schema, "patternProperties"))
            demands_add(property, own ? own : json_object_get(schema, "additionalProperties"), root);
    }
}
