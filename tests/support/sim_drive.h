/* A drive that reorders, delays, shortens, loses and fails reads, from a seed. A buffer holds rubbish until its read
 * lands, and gets more of it for as long as the read hangs. Its time passes in looks: calls of reap(). */
#pragma once

#include <stdatomic.h>

#include "io/drive.h"

enum sim_event {
    SIM_READ,
    SIM_REORDERED,
    SIM_SHORT,
    SIM_PUT_OFF, /* EAGAIN and its like */
    SIM_FAILED,
    SIM_PAUSE, /* of a few looks, which is no stall */
    SIM_HUNG,
    SIM_LATE, /* a read that had hung landed */
    SIM_EVENT_COUNT,
};

/* Unless reads are lost or stalled, one lands within fewer looks than a channel needs to give up on it. This patience
 * ends as soon as it has had those. */
#define SIM_PATIENCE_NS 3200

struct sim_read {
    struct read *read;
    bool is_lost, has_hung;
};

struct sim_drive {
    struct drive drive;
    uint64_t draw;
    /* The test may change these at any time. */
    atomic_uint delay_percent; /* of looks; 60 at first */
    atomic_uint short_percent; /* a quarter as many are put off, or followed by a pause */
    atomic_uint failure_percent;
    atomic_int failure;           /* EIO at first */
    atomic_uint loss_percent;     /* such a read does not land until this is 0 */
    _Atomic uint64_t slow_offset; /* a read that covers this byte does not land */
    atomic_bool is_stalled;       /* no read lands */
    atomic_bool naps;             /* a look at a read that hangs takes 10 ms, so that a long wait is cheap */

    /* If set, it is shown each read as it is queued, on whichever thread does that. */
    void (*on_queue)(const struct read *read);
    /* If set, these stand for every file. */
    const uint8_t *contents;

    atomic_uint most_in_flight, event_counts[SIM_EVENT_COUNT];
    struct sim_read in_flight[DRIVE_DEPTH_LIMIT]; /* oldest first */
    unsigned count, delay_count, pause_looks;
    bool has_put_off;
};

/* Close it through its operations. */
struct sim_drive *sim_drive_open(uint64_t seed);

/* Ends all faults and delays. What has hung lands at the next look. */
void sim_drive_heal(struct sim_drive *self);
