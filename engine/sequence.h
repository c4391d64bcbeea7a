/* What stands behind a sluice_sequence. */
#pragma once

#include "engine/model.h"

struct sluice_sequence {
    sluice_model *model;
    struct kv_table table;
    int32_t tokens[]; /* as many as the table is long */
};

/* Makes an empty sequence `length` tokens long with made-up keys and values, to time work deep in a context. */
status sequence_feign(sluice_sequence *sequence, uint32_t length, struct error *error);
