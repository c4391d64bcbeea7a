/* Results as JSON. */
#pragma once

#include <jansson.h>

#include "engine/sluice.h"
#include "io/error.h"

/* A JSON string of any bytes: what is not UTF-8 becomes U+FFFD. NULL if memory is short. */
json_t *json_lenient_string(const char *bytes, size_t size);
/* The same of a C string. JSON's null stands for NULL. */
json_t *json_lenient_text(const char *text);

/* A list with an object for each rank of the model's cluster; empty without one, or for NULL. */
json_t *json_ranks(const sluice_model *model);

/* Prints the object on one line of standard output and frees it. NULL stands for a lack of memory. */
status print_json(json_t *object, struct error *error);

/* Per second; 0 if nothing was timed. */
static inline double rate_of(double count, double seconds)
{
    return seconds > 0 ? count / seconds : 0;
}
