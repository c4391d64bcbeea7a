/* Shows long work on standard error, with its rate and the time left: one line redrawn on a terminal, otherwise a line
 * every few seconds. Work that ends within a second shows nothing. One thread uses a progress. */
#pragma once

#include "io/base.h"

enum progress_unit { PROGRESS_BYTES, PROGRESS_TOKENS };

struct progress {
    const char *label; /* "Loading"; it must outlive the progress */
    enum progress_unit unit;
    uint64_t first_done; /* what was done before it began, and so does not count towards the rate */
    uint64_t start_ns, shown_ns;
    bool on_terminal, shown;
};

struct progress progress_begin(const char *label, enum progress_unit unit, uint64_t done);
/* Cheap enough to call often. */
void progress_update(struct progress *progress, uint64_t done, uint64_t total);
/* Clears the line. A later update draws it again. */
void progress_end(struct progress *progress);
