/* One drive's queue. It keeps the drive fed, continues short reads, and learns the drive's speed. The reader's lock
 * guards it.
 *
 * A read cannot be taken back from a drive. So when one falls silent its reads are written off as overdue, but stay the
 * kernel's. Until all are back the drive is stalled, and fails further requests at once. */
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
    int failure; /* 0, an errno, ENODATA if the file ended, or ETIME if the drive is stalled */
    bool is_overdue;
    LIST_ENTRY(request) flight;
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
    LIST_HEAD(, request) flying;
    struct read *unfinished; /* of those, the ones to be queued again */

    uint64_t silent_ns, listened_ns; /* how long nothing has landed, as of when */
    uint32_t overdue_count;          /* these no longer count as flying */

    struct gauge gauge;
    uint64_t stretch_start_ns, stretch_bytes; /* of being busy; or since when it is idle */
    bool told_of_sag;
    struct drive_stats stats;
};

void channel_init(struct channel *channel, const struct mount *mount);

void channel_push(struct channel *channel, struct request *request);

static inline bool channel_is_stalled(const struct channel *channel)
{
    return channel->overdue_count > 0;
}

/* Starts as many waiting requests as the drive should have. Returns whether any were started, or are ready to fail. */
bool channel_refill(struct channel *channel);

/* A request that has ended, or NULL. `punctual` says that the caller was woken for it, so that the time is its own. */
struct request *channel_reap(struct channel *channel, bool punctual);

/* Call whenever that has returned NULL, and often. Returns whether the flying requests should be written off. */
bool channel_is_silent(struct channel *channel, uint64_t patience_ns);

/* Makes a flying request overdue, or returns NULL. It is reaped as a failure, if ever. */
struct request *channel_write_off(struct channel *channel);

/* For the end: the overdue requests may then be freed. Returns whether there are any. */
bool channel_forsake(struct channel *channel);

/* Takes back a request that has not started, or returns NULL. */
struct request *channel_recall(struct channel *channel);

struct drive_load channel_load(const struct channel *channel, uint64_t now_ns);
