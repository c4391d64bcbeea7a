/* Fetches files, or the rest of them, and checks them before they get their names. */
#pragma once

#include "tools/progress.h"
#include "tools/pull/placing.h"

/* What the files of one pull share. */
struct transfers {
    struct hub *hub;
    const char *repo;
    struct progress progress;
    uint64_t done_bytes, total_bytes; /* of what was missing at the start, and what had to be fetched again */
};

status transfer_file(struct transfers *transfers, const struct placement *placement, struct error *error);
