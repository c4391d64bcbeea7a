/* A drive that reorders, delays, shortens and fails reads, from a seed. A buffer holds rubbish until its read lands. */
#pragma once

#include <stdatomic.h>

#include "io/drive.h"

struct sim_drive {
    struct drive drive;
    uint64_t draw;
    /* The test may change these at any time. */
    atomic_uint short_percent, failure_percent;
    _Atomic uint64_t slow_offset; /* a read that covers this byte does not land */
    atomic_bool is_stalled;       /* no read lands */

    /* If set, it is shown each read as it is queued, on whichever thread does that. */
    void (*on_queue)(const struct read *read);

    atomic_uint most_in_flight;
    struct read *in_flight[DRIVE_DEPTH_LIMIT];
    unsigned count;
};

/* Close it through its operations. */
struct sim_drive *sim_drive_open(uint64_t seed);
