/* The logits at many positions of a text that is known beforehand, which is what perplexity needs. The text is cut into
 * chunks that do not see each other, and a pass takes several of them if it can. */
#pragma once

#include "engine/model.h"

struct scoring {
    const int32_t *tokens; /* the chunks, one after another */
    uint32_t chunk_count, chunk_tokens;
    uint32_t context_tokens;    /* the start of each chunk, 1 token or more, which is not predicted */
    struct logit_reader reader; /* gets the logits that predict each of the other tokens, in order */
};

/* Between sluice_open() and sluice_load(), with the same options but for a larger `reserved_bytes`: plans the memory
 * for chunks of that length, around all that the process holds by now. */
status scoring_plan(sluice_model *model, sluice_options options, uint32_t chunk_tokens, struct error *error);

/* The model is loaded and has no sequences. Progress is in tokens. */
status scoring_run(sluice_model *model, const struct scoring *scoring, const sluice_watcher *watcher,
                   struct error *error);
