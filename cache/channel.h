/* One drive's queue. It keeps the drive fed, continues short reads, and learns the drive's speed. The reader's lock
 * guards it. */
#pragma once

#include <sys/queue.h>

#include "cache/storage.h"
#include "io/histogram.h"
#include "policy/drive_choice.h"

/* Part of a transfer, for one drive. */
struct request {
    struct read read;
    uint64_t needed_end; /* in the read's file; what follows is padding, and may lie beyond the file's end */
    uint32_t bytes;      /* as first asked for */
    uint64_t start_ns;
    int failure; /* 0, an errno, or ENODATA if the file ended */
    STAILQ_ENTRY(request) link;
};

struct drive_stats {
    uint64_t read_bytes;
    double bytes_per_s; /* lately, while it was busy; 0 if that is not known */
    bool dropped;
    struct histogram latency;
};

struct channel {
    const struct mount *mount;
    STAILQ_HEAD(, request) waiting;
    uint64_t queued_bytes; /* waiting and in flight */
    uint64_t flying_bytes;
    uint32_t flying_count;

    struct gauge gauge;
    uint64_t stretch_start_ns, stretch_bytes; /* of being busy; or since when it is idle */
    bool told_of_sag;
    struct drive_stats stats;
};

void channel_init(struct channel *channel, const struct mount *mount);

void channel_push(struct channel *channel, struct request *request);

/* Starts as many waiting requests as the drive should have. Returns whether there were any. */
bool channel_refill(struct channel *channel);

/* A request that has ended, or NULL. `punctual` says that the caller was woken for it, so that the time is its own. */
struct request *channel_reap(struct channel *channel, bool punctual);

/* Takes back a request that has not started, or returns NULL. */
struct request *channel_recall(struct channel *channel);

struct drive_load channel_load(const struct channel *channel, uint64_t now_ns);
