/* How fast an open model would decode, with the plan's drives and with typical ones, and what would limit it. */
#pragma once

#include "engine/trunk/offers.h"

enum { TYPICAL_DRIVE_COUNT = 4 };

struct limit {
    const char *name, *advice;
};

struct outlook {
    struct prediction token;
    double read_bytes; /* for each token */
    struct speed {
        double drive_bytes_per_s, tok_s;
        const struct limit *limit;
    } typical[TYPICAL_DRIVE_COUNT], here; /* the last is zero unless every drive's rate is known */
    struct trunk_offers trunks;
};

/* Times the processor for a fraction of a second. `options` are those that the model was opened with. */
status outlook_make(const sluice_model *model, const sluice_options *options, struct outlook *outlook,
                    struct error *error);
