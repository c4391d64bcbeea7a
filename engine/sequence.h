/* What stands behind a sluice_sequence. */
#pragma once

#include "engine/model.h"

struct sluice_sequence {
    sluice_model *model;
    struct kv_table table;
    int32_t tokens[]; /* as many as the table is long */
};

/* Fails unless the tokens are the model's, and fit the context after `length` others. */
status sequence_check_tokens(const sluice_model *model, size_t length, const int32_t *tokens, size_t count,
                             struct error *error);

/* Adds positions for a pass to write, or says why there is no room. */
status sequence_extend(sluice_sequence *sequence, uint32_t count, struct error *error);

/* Makes an empty sequence `length` tokens long with made-up keys and values, to time work deep in a context. */
status sequence_feign(sluice_sequence *sequence, uint32_t length, struct error *error);
