/* The tools that a request declares, and what their schemas say of the arguments. */
#pragma once

#include <jansson.h>

#include "engine/text/buffer.h"

struct tool {
    const char *name;
    json_t *parameters; /* the schema of an object */
};

/* Starts zeroed. */
struct toolbox {
    struct tool *tools;
    size_t count;
};

/* `list` is in the form of OpenAI's chat completions, or NULL, and outlives the toolbox. MISUSED names the field at
 * fault. Free the toolbox after a failure too. */
status toolbox_read(struct toolbox *toolbox, const json_t *list, struct error *error);
void toolbox_free(struct toolbox *toolbox);

/* NULL if there is none of that name. */
const struct tool *toolbox_find(const struct toolbox *toolbox, struct span name);

enum value_types {
    VALUE_NULL = 1,
    VALUE_BOOLEAN = 2,
    VALUE_INTEGER = 4,
    VALUE_FRACTION = 8,
    VALUE_STRING = 16,
    VALUE_ARRAY = 32,
    VALUE_OBJECT = 64,
    VALUE_ANY = 127,
};

unsigned value_type_of(const json_t *value);

/* The types that an argument may have; 0 if the tool does not declare it. */
unsigned tool_argument_types(const struct tool *tool, struct span name);

/* Follows "$ref" from a part of the tool's schema for as long as it leads somewhere. */
const json_t *tool_resolve(const struct tool *tool, const json_t *schema);
