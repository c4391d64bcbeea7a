/* Attention to some of a layer's entries: see kernels/entries.h. Rows go a few at a time, as the workspace has room. */
#pragma once

#include "engine/pass.h"

/* In the sequences' blocks. */
struct entries layer_entries(const struct pass *pass, uint32_t layer, enum layer_part_kind kind, uint32_t size);

/* Stores the workspace's index keys, and fills its `chosen` from its index queries and weights. */
void choose_entries(struct pass *pass, uint32_t layer);

/* `gathering` says what rows see, and `attention` how they attend to that. Both are for all rows of the pass, of which
 * this takes some. */
void attend_to_entries(struct pass *pass, struct gathering gathering, struct attention attention, uint32_t first_row,
                       uint32_t row_count);
