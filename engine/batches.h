/* How a prompt is cut into passes, and what happens around each. */
#pragma once

#include "engine/model.h"

/* How many of `token_count` tokens, which follow `length` others, go into the next pass. While experts are read from
 * disk, each pass reads most of them, so a long prompt gets a larger batch than the plan's with memory from the cache.
 */
uint32_t batch_size(sluice_model *model, uint32_t length, size_t token_count);

/* Readies the pager and a workspace for a pass of that size, whose keys and values have their room. `borrowed` must
 * last until batch_end(). */
void batch_begin(sluice_model *model, uint32_t row_count, struct workspace *borrowed);
void batch_end(sluice_model *model);
