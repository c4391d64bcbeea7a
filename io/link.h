/* Ordered messages between rank 0 of a cluster and each of the other ranks. MPI is behind it (tools/mpi), or in tests
 * sockets. One thread at a time may call. */
#pragma once

#include "io/base.h"

/* So many sends and receives may be open with one rank. */
enum { LINK_DEPTH = 8 };

enum link_state {
    LINK_IDLE, /* all that was started has ended */
    LINK_BUSY,
    /* After either of these the link is of no more use, with any rank. */
    LINK_SILENT, /* the rank's process has given no sign of life for the time-out */
    LINK_BROKEN,
};

struct link;

struct link_ops {
    /* Both return at once, and the memory stays put until the link is idle. A message has a size above 0, and is
     * received with just that size. */
    void (*send)(struct link *link, unsigned rank, const void *bytes, size_t size);
    void (*receive)(struct link *link, unsigned rank, void *bytes, size_t size);
    /* Messages move only while both sides call this. It never waits. */
    enum link_state (*poll)(struct link *link, unsigned rank);
};

struct link {
    const struct link_ops *ops;
    unsigned rank, rank_count;
    unsigned timeout_s;
};
