/* Cuts transfers into requests, and decides when each starts and on which drive. It has no thread and never waits; the
 * reader's lock guards it. */
#pragma once

#include "cache/channel.h"
#include "cache/pages.h"

/* Only demand may keep a drive's queue full. The others get in when it is about to run dry. */
enum urgency {
    URGENCY_DEMAND, /* someone waits */
    URGENCY_SOON,   /* needed after a good deal of computing: the trunk's next pages, a batch's next layer */
    URGENCY_GUESS,  /* may be needed within a layer's time */
    URGENCY_FILL,   /* of an empty cache */
    URGENCY_COUNT,
};

enum fill_gate {
    FILL_SHUT,
    FILL_WHEN_QUIET, /* once there has been no demand for a while */
    FILL_IN_GAPS,    /* and gently between demands */
};

/* The blocks that enclose an extent, on their way to `room` in the arena. The caller sets the first four fields. */
struct transfer {
    struct extent extent;
    uint8_t *room;
    enum urgency urgency;
    enum stage stage;

    int failure; /* 0, ECANCELED, or as in a request or from file_watch_check(); the first stays */
    const struct copy *failed_copy;
    uint32_t started_bytes, request_count;
    bool is_queued;
    bool is_overdue, is_news; /* one of its requests is or was; it is on the list of those */
    TAILQ_ENTRY(transfer) link;
};

TAILQ_HEAD(transfers, transfer);

/* Told of each request that has ended, on whichever thread reaped it. */
struct read_watcher {
    void (*landed)(void *context, uint32_t drive, enum urgency urgency, uint32_t bytes, uint64_t start_ns);
    void *context;
};

enum { ERRAND_LIMIT = 512 };

/* A request, and what is needed to send it elsewhere. */
struct errand {
    struct request request;
    struct transfer *transfer;
    struct copy *copy;
    uint32_t inset_bytes; /* from the start of the transfer's room */
    uint32_t tried;       /* drives on which it has failed */
    enum urgency urgency;
    struct errand *next_idle;
};

/* What the pager is doing, as far as that bears on reads that nobody waits for. */
struct pace {
    enum fill_gate fill_gate;
    bool in_bursts;        /* a single token's: see `holds_late` */
    float guess_precision; /* the share of guessed reads that will be wanted */
};

/* A drive that has failed is dropped for a while, and for twice as long each time. */
struct probation {
    uint64_t end_ns;
    unsigned failure_count;
};

struct dispatch {
    const struct storage *storage;
    struct arena *arena;
    struct channel channels[DRIVE_LIMIT];
    uint32_t preferred, dropped; /* drives; any but the first, and the second, serve only what no other can */
    struct probation probations[DRIVE_LIMIT];
    struct transfers queues[URGENCY_COUNT], ended;
    struct transfers overdue; /* failed, but not ended; whoever has seen one takes it off with dispatch_take() */
    uint32_t overdue_count;   /* seen or not */
    uint32_t last_stalled;    /* drive */
    struct pace pace;
    /* In a single token's short bursts, late transfers start only once a read has landed. A drive that answers read by
     * read is still busy at that point; one that answers for its whole queue at once, as virtual disks do, is thus made
     * to deliver the early pieces early. The leader is never long away then, and sees to it. */
    bool holds_late;
    uint64_t last_demand_ns;
    struct read_watcher watcher;
    struct errand *idle, errands[ERRAND_LIMIT];
};

#define QUIET_NS 50000000

void dispatch_init(struct dispatch *dispatch, const struct storage *storage, struct arena *arena);

/* Each transfer comes out on `ended`, once the kernel no longer writes to its room. */
void dispatch_add(struct dispatch *dispatch, struct transfer *transfer);

/* The first of `ended`, or else of `overdue`, or NULL. */
struct transfer *dispatch_take(struct dispatch *dispatch, bool *has_ended);

/* Makes what has not started of it at least that urgent. */
void dispatch_hurry(struct dispatch *dispatch, struct transfer *transfer, enum urgency urgency);

/* Starts no more of it. Returns true if it is thereby over, and will not come out. */
bool dispatch_cancel(struct dispatch *dispatch, struct transfer *transfer);

/* Reaps and refills until the drives have no more to give and no room to take. See channel_reap() for `punctual`. */
void dispatch_pump(struct dispatch *dispatch, bool punctual);

/* Whether there is work that waits for a read to land, or for quiet. */
bool dispatch_has_backlog(const struct dispatch *dispatch);
