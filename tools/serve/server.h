/* What all connections share. */
#pragma once

#include <limits.h>
#include <stdatomic.h>

#include "tools/serve/allowance.h"
#include "tools/serve/guard.h"
#include "tools/serve/keys.h"
#include "tools/serve/roster.h"

struct server {
    /* Set before the first connection. */
    const struct arguments *arguments;
    uint32_t parallel;
    sluice_ask defaults;
    uint64_t start_ns;
    struct keys keys;
    struct guard guard;
    struct allowance allowance;
    struct roster roster;

    /* Not to be read before `is_open`. The weights may still be loading then. */
    sluice_model *model;
    sluice_scheduler *scheduler;
    char model_name[256], model_path[PATH_MAX];
    int64_t opened_s; /* Unix time */

    atomic_bool is_open, is_stopping;
    atomic_uint answering_count; /* requests that have been read, and whose reply has not all been sent */
};
