/* All that `plan` has found out, and its two ways of saying it. */
#pragma once

#include <jansson.h>

#include "tools/plan/assumptions.h"
#include "tools/plan/cluster.h"
#include "tools/plan/download.h"
#include "tools/plan/outlook.h"

struct plan_drive {
    const char *folder; /* NULL for an assumed drive */
    double bytes_per_s; /* 0 if it is unknown */
    bool is_capped;
};

struct plan {
    sluice_model *model;
    struct assumptions assumptions;
    const struct download *download; /* NULL for a model that is here */
    struct plan_drive drives[DRIVE_LIMIT];
    uint32_t drive_count;
    bool is_merely_split; /* over several drives, with no byte on two of them */
    struct outlook outlook;
    struct cluster_outlook cluster;
};

void plan_print(const struct plan *plan);
json_t *plan_describe(const struct plan *plan);

/* NULL unless the plan is for the drives that the open files lie on. */
static inline const struct storage *plan_storage(const struct plan *plan)
{
    return plan->model->assumed.has_drives ? NULL : &plan->model->storage;
}

static inline uint64_t context_bytes(const sluice_model *model)
{
    return kv_blocks_for(model->budget.context_tokens) * model->budget.kv_block_bytes;
}
