/* Gathers every reason why a model cannot run, so that its user hears them all at once. */
#pragma once

#include "io/error.h"

struct objections {
    struct error *error;
    const char *subject; /* the model's name */
    size_t count;
};

/* Starts another line of the message; error_append() continues it. */
#define OBJECT(objections, ...) error_append(objection_begin(objections), __VA_ARGS__)

static inline struct error *objection_begin(struct objections *objections)
{
    if (objections->count++ == 0)
        error_set(objections->error, "%s cannot be run:", objections->subject);
    error_append(objections->error, "\n- ");
    return objections->error;
}
