/* The rows of a pass: what it knows of them before the first layer, and how it lets go of some. For pass.c. */
#pragma once

#include "engine/pass.h"

/* Describes the segments' rows, reads what the model has for each token, and queues the upload of all that. */
status rows_enter(struct pass *pass, struct error *error);

/* Of a segment's rows, the last so many give logits. */
static inline uint32_t wanted_rows(const struct segment *segment)
{
    return segment->logits ? segment->earlier_count + 1 : 0;
}

/* Keeps just those, in order. */
void rows_keep_wanted(struct pass *pass);
