/* What stored state knows a model by. */
#pragma once

#include "engine/models/blueprint.h"

/* A hash of the shape, the types, and small fixed samples of every layer's weights, so that a fine-tune at the same
 * path is another model, and a copy elsewhere is the same. It reads a few blocks for each layer, past the page cache.
 */
status model_identity(const struct checkpoint *checkpoint, const struct blueprint *blueprint, uint64_t *identity,
                      struct error *error);

/* A hash of the files' sizes and times, for what must not outlast a change that the samples miss. */
uint64_t files_stamp(const struct checkpoint *checkpoint);
