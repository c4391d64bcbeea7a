#include "engine/text/grammar/references.h"

#include <ctype.h>
#include <stdint.h>
#include <stdlib.h>

enum { REFERENCE_LIMIT = 1024 };

/* Reads one step of a JSON pointer in a URI fragment, and returns what follows it. */
static const char *read_step(const char *at, char *step)
{
    for (; *at && *at != '/'; at++) {
        if (at[0] == '~' && (at[1] == '0' || at[1] == '1')) {
            *step++ = *++at == '0' ? '~' : '/';
        } else if (at[0] == '%' && isxdigit((uint8_t)at[1]) && isxdigit((uint8_t)at[2])) {
            *step++ = (char)strtol((char[]){at[1], at[2], '\0'}, NULL, 16);
            at += 2;
        } else {
            *step++ = *at;
        }
    }
    *step = '\0';
    return at;
}

const json_t *schema_referred(const json_t *schema, const json_t *root)
{
    const json_t *reference = json_object_get(schema, "$ref");
    const char *at = json_string_value(reference);
    if (!at || *at++ != '#' || json_string_length(reference) > REFERENCE_LIMIT)
        return NULL;
    while (root && *at == '/') {
        char step[REFERENCE_LIMIT];
        at = read_step(at + 1, step);
        root = json_is_array(root) ? json_array_get(root, strtoul(step, NULL, 10)) : json_object_get(root, step);
    }
    return *at ? NULL : root;
}
