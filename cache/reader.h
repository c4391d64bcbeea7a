/* Keeps a drive's queue full. It cuts transfers into reads, starts them in order and continues short ones.
 *
 * One thread, the leader, calls these functions. It starts and reaps reads itself whenever it is here, which saves two
 * wake-ups on the way of every miss; an I/O thread takes over while there is a backlog and the leader is computing. */
#pragma once

#include "cache/pages.h"
#include "io/arena.h"
#include "io/drive.h"

/* The most transfers that may be between reader_add() and reader_take(). */
enum { TRANSFER_LIMIT = 256 };

struct arrival {
    uint64_t tag;
    const struct weight_file *file;
    uint64_t offset;
    int failure; /* 0, an errno, or ENODATA if the file ended */
};

struct reader;

/* The drive, the files and the arena outlive the reader. */
status reader_create(struct drive *drive, const struct weight_file *files, struct arena *arena, struct reader **result,
                     struct error *error);
/* Every transfer must have been taken. */
void reader_destroy(struct reader *reader);

/* Queues the blocks that enclose `extent`, to land at `room` in the arena. */
void reader_add(struct reader *reader, struct extent extent, enum stage stage, uint8_t *room, uint64_t tag);

/* Says whether reads come in a token's short bursts, between which the leader is never long away. Late transfers then
 * start only once a read has landed. A drive that answers read by read is still busy at that point; one that answers
 * for its whole queue at once, as virtual disks do, is thus made to deliver the early pieces early. */
void reader_set_bursts(struct reader *reader, bool in_bursts);

/* Starts what was added. */
void reader_commit(struct reader *reader);

/* Yields a transfer that has ended, well or not: the kernel no longer writes to its room. Returns false if there is
 * none yet, or with `wait`, none in flight. */
bool reader_take(struct reader *reader, bool wait, struct arrival *arrival);

/* How many more transfers may be added. */
uint32_t reader_room(const struct reader *reader);

uint64_t reader_read_bytes(struct reader *reader);

/* Words a failed arrival. */
status arrival_explain(const struct arrival *arrival, struct error *error);
