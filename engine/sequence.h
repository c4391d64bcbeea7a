/* What stands behind a sluice_sequence. */
#pragma once

#include "engine/model.h"

struct sluice_sequence {
    sluice_model *model;
    struct kv_table table;
    uint32_t doubted_count; /* of the table's last positions: drafts that are not yet part of the sequence */
    int32_t tokens[];       /* as many as the table is long */
};

/* Fails unless the tokens are the model's, and fit the context after `length` others. */
status sequence_check_tokens(const sluice_model *model, size_t length, const int32_t *tokens, size_t count,
                             struct error *error);

/* Each says why a pass finds no room, and returns FAILED. */
status sequence_lacks_blocks(const sluice_model *model, struct error *error);
status sequence_lacks_states(const sluice_model *model, struct error *error);

/* Makes an empty sequence `length` tokens long with made-up keys, values and state, to time work deep in a context. It
 * can be truncated to that length at no cost. */
status sequence_feign(sluice_sequence *sequence, uint32_t length, struct error *error);
