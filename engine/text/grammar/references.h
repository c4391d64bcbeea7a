/* A schema's "$ref", as far as it is a JSON pointer into the same document. */
#pragma once

#include <jansson.h>

/* NULL if the schema has no reference, or one that leads nowhere. */
const json_t *schema_referred(const json_t *schema, const json_t *root);
