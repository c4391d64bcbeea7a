/* Which rank owns which expert, as the state folder keeps it (docs/state.md). */
#pragma once

#include "io/state.h"

struct shares_file {
    const char *state_folder;
    uint64_t identity; /* of the model and the ranks' hosts together */
    uint32_t rank_count, layer_count, expert_count;
};

/* `owners` is [layer][expert]. False if the file is absent or damaged. */
bool shares_load(const struct shares_file *file, uint8_t *owners);
status shares_save(const struct shares_file *file, const uint8_t *owners, struct error *error);
