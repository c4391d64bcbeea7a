#include "engine/text/reply/tools.h"

#include <stdlib.h>

#include "engine/text/grammar/references.h"
#include "engine/text/reply/scan.h"

/* References may go in circles, so a walk over a schema has only so many steps. Of a long list it takes a sample. */
enum { STEP_LIMIT = 256, SAMPLE_SIZE = 256, ITEMS_PER_STEP = 16 };

static status read_tool(struct tool *tool, const json_t *entry, size_t index, struct error *error)
{
    const json_t *function = json_object_get(entry, "function");
    function = function ? function : entry;
    const json_t *name = json_object_get(function, "name");
    json_t *parameters = json_object_get(function, "parameters");
    tool->name = json_string_value(name);
    if (!tool->name || !*tool->name || strlen(tool->name) != json_string_length(name))
        return MISUSE(error, "tools[%zu].function.name must be a string that names the tool.", index);
    if (parameters && !json_is_null(parameters) && !json_is_object(parameters))
        return MISUSE(error, "tools[%zu].function.parameters must be an object: the JSON schema of the arguments.",
                      index);
    tool->parameters =
        json_is_object(parameters) ? json_copy(parameters) : json_pack("{sb}", "additionalProperties", false);
    return json_object_set_new(tool->parameters, "type", json_string("object")) == 0 ? OK : FAIL_NO_MEMORY(error);
}

status toolbox_read(struct toolbox *toolbox, const json_t *list, struct error *error)
{
    if (list && !json_is_null(list) && !json_is_array(list))
        return MISUSE(error, "tools must be a list of functions.");
    toolbox->tools = calloc(json_array_size(list) + 1, sizeof *toolbox->tools);
    if (!toolbox->tools)
        return FAIL_NO_MEMORY(error);
    toolbox->count = json_array_size(list);
    for (size_t i = 0; i < toolbox->count; i++)
        TRY(read_tool(&toolbox->tools[i], json_array_get(list, i), i, error));
    return OK;
}

void toolbox_free(struct toolbox *toolbox)
{
    for (size_t i = 0; i < toolbox->count; i++)
        json_decref(toolbox->tools[i].parameters);
    free(toolbox->tools);
}

const struct tool *toolbox_find(const struct toolbox *toolbox, struct span name)
{
    for (size_t i = 0; i < toolbox->count; i++)
        if (is_tag(name, toolbox->tools[i].name))
            return &toolbox->tools[i];
    return NULL;
}

unsigned value_type_of(const json_t *value)
{
    static const unsigned types[] = {
        [JSON_OBJECT] = VALUE_OBJECT,   [JSON_ARRAY] = VALUE_ARRAY,   [JSON_STRING] = VALUE_STRING,
        [JSON_INTEGER] = VALUE_INTEGER, [JSON_REAL] = VALUE_FRACTION, [JSON_TRUE] = VALUE_BOOLEAN,
        [JSON_FALSE] = VALUE_BOOLEAN,   [JSON_NULL] = VALUE_NULL,
    };
    return types[json_typeof(value)];
}

static unsigned types_named(const json_t *name)
{
    static const struct {
        const char *name;
        unsigned types;
    } names[] = {
        {"null", VALUE_NULL},       {"boolean", VALUE_BOOLEAN},
        {"integer", VALUE_INTEGER}, {"number", VALUE_INTEGER | VALUE_FRACTION},
        {"string", VALUE_STRING},   {"array", VALUE_ARRAY},
        {"object", VALUE_OBJECT},
    };
    for (size_t i = 0; json_is_string(name) && i < COUNT_OF(names); i++)
        if (strcasecmp(json_string_value(name), names[i].name) == 0)
            return names[i].types;
    return VALUE_ANY;
}

const json_t *tool_resolve(const struct tool *tool, const json_t *schema)
{
    const json_t *target;
    for (int step = 0; step < STEP_LIMIT && (target = schema_referred(schema, tool->parameters)); step++)
        schema = target;
    return schema;
}

struct walk {
    const struct tool *tool;
    int steps_left;
};

/* A sample has both ends, where a null is apt to stand. */
static unsigned types_of_each(struct walk *walk, const json_t *list, unsigned (*types_of_one)(const json_t *))
{
    size_t size = json_array_size(list), count = MIN(size, SAMPLE_SIZE);
    unsigned types = 0;
    for (size_t i = 0; i < count; i++)
        types |= types_of_one(json_array_get(list, i ? i * (size - 1) / (count - 1) : 0));
    walk->steps_left -= (int)count / ITEMS_PER_STEP;
    return types ? types : VALUE_ANY;
}

static unsigned allowed_types(struct walk *walk, const json_t *schema);

static unsigned types_of_any(struct walk *walk, const json_t *options)
{
    unsigned types = 0;
    for (size_t i = 0; i < json_array_size(options) && types != VALUE_ANY; i++)
        types |= allowed_types(walk, json_array_get(options, i));
    return types ? types : VALUE_ANY;
}

static unsigned allowed_types(struct walk *walk, const json_t *schema)
{
    if (!schema || walk->steps_left-- <= 0)
        return VALUE_ANY;
    const json_t *type = json_object_get(schema, "type"), *constant = json_object_get(schema, "const");
    const json_t *all = json_object_get(schema, "allOf");
    unsigned types = json_is_array(type) ? types_of_each(walk, type, types_named) : types_named(type);
    types &= constant ? value_type_of(constant) : types_of_each(walk, json_object_get(schema, "enum"), value_type_of);
    types &= types_of_any(walk, json_object_get(schema, "anyOf"));
    types &= types_of_any(walk, json_object_get(schema, "oneOf"));
    types &= allowed_types(walk, schema_referred(schema, walk->tool->parameters));
    for (size_t i = 0; i < json_array_size(all) && walk->steps_left > 0; i++)
        types &= allowed_types(walk, json_array_get(all, i));
    if (json_is_true(json_object_get(schema, "nullable")))
        types |= VALUE_NULL;
    return types ? types : VALUE_ANY;
}

/* What any part of an object's schema allows the property. */
static unsigned property_types(struct walk *walk, const json_t *schema, struct span name)
{
    static const char *const lists[] = {"anyOf", "oneOf", "allOf"};
    if (!schema || walk->steps_left-- <= 0)
        return 0;
    const json_t *property = json_object_getn(json_object_get(schema, "properties"), name.bytes, name.size);
    if (property)
        return allowed_types(walk, property);
    unsigned types = property_types(walk, schema_referred(schema, walk->tool->parameters), name);
    for (size_t l = 0; l < COUNT_OF(lists); l++) {
        const json_t *parts = json_object_get(schema, lists[l]);
        for (size_t i = 0; i < json_array_size(parts) && walk->steps_left > 0; i++)
            types |= property_types(walk, json_array_get(parts, i), name);
    }
    return types;
}

unsigned tool_argument_types(const struct tool *tool, struct span name)
{
    return property_types(&(struct walk){tool, STEP_LIMIT}, tool->parameters, name);
}
