/* How a prompt is cut into passes, and what happens around each. */
#pragma once

#include "engine/model.h"

/* Once a second, has the cache make way for a system that is short of memory. That changes what can be lent, so it
 * comes before a batch is sized. */
void batch_mind_memory(sluice_model *model);

/* How many of `token_count` tokens, which follow `length` others, go into the next pass. While experts are read from
 * disk, each pass reads most of them, so a long prompt gets a larger batch than the plan's with memory from the cache.
 */
uint32_t batch_size(sluice_model *model, uint32_t length, size_t token_count);

/* The workspace for a pass of that size, whose keys and values have their room: the model's own, or `borrowed`, laid
 * out in memory of the cache. One can be out at a time. NULL if a drive has just stalled with reads into that memory.
 */
struct workspace *batch_borrow(sluice_model *model, uint32_t row_count, struct workspace *borrowed);
void batch_repay(sluice_model *model, const struct workspace *work);

/* `done` of `total` tokens came before a pass. The watcher may be NULL. */
struct headway {
    const sluice_watcher *watcher;
    uint64_t done, total;
};

/* A whole pass in such a workspace, which the watcher may cancel between layers. It closes the segments' trails. */
status batch_run(sluice_model *model, const struct segment *segments, uint32_t segment_count, struct headway headway,
                 struct error *error);
