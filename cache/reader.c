#include "cache/reader.h"

#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

#include "io/clock.h"
#include "io/thread.h"

#define REQUEST_BYTES (2 * MIB)
enum { QUEUE_DEPTH = 32 };
/* Waking from sleep would be a good part of a wait this short. */
#define SHORT_BURST_NS 5000000

struct transfer {
    struct arrival arrival;
    enum stage stage;
    uint8_t *buffer;           /* where the next read lands */
    uint64_t next, needed_end; /* in the file */
    uint32_t reads_in_flight;
    STAILQ_ENTRY(transfer) link;
};

struct request {
    struct read read;
    struct transfer *transfer;
};

STAILQ_HEAD(transfers, transfer);

struct reader {
    struct drive *drive;
    const struct weight_file *files;
    struct arena *arena;

    /* The leader's alone. */
    struct transfers unused, added;
    uint32_t unused_count;
    uint64_t commit_ns;

    pthread_mutex_t lock; /* guards the drive and all below */
    struct transfers backlog, ended;
    struct read *idle_requests;
    uint32_t reads_in_flight;
    bool in_bursts, holds_late;
    uint64_t read_bytes;
    bool leader_waits, thread_listens, closing;
    int leader_bell, thread_bell;
    pthread_t thread;

    struct transfer transfers[TRANSFER_LIMIT];
    struct request requests[QUEUE_DEPTH];
};

static void start_read(struct reader *reader, struct transfer *transfer)
{
    struct request *request = CONTAINER_OF(reader->idle_requests, struct request, read);
    reader->idle_requests = request->read.next;
    uint64_t left = align_up(transfer->needed_end, BLOCK_BYTES) - transfer->next;
    uint64_t even_share = align_up(left / divide_up(left, REQUEST_BYTES), BLOCK_BYTES);
    size_t bytes = arena_run_bytes(reader->arena, transfer->buffer, even_share);
    request->transfer = transfer;
    request->read = (struct read){
        .file = transfer->arrival.file,
        .offset = transfer->next,
        .buffer = transfer->buffer,
        .bytes = (uint32_t)bytes,
        .slab = arena_slab_of(reader->arena, transfer->buffer),
    };
    arena_warm(reader->arena, transfer->buffer);
    transfer->next += bytes;
    transfer->buffer += bytes;
    transfer->reads_in_flight++;
    if (reader->reads_in_flight++ == 0)
        reader->holds_late = reader->in_bursts && transfer->stage == STAGE_EARLY;
    reader->drive->ops->queue(reader->drive, &request->read);
}

/* Returns whether the read must go on, having moved it past what has landed. */
static bool account(struct reader *reader, struct read *read, struct transfer *transfer)
{
    if (read->result == -EINTR || read->result == -EAGAIN)
        return true;
    if (read->result < 0) {
        transfer->arrival.failure = -read->result;
        return false;
    }
    uint32_t got = (uint32_t)read->result;
    reader->read_bytes += got;
    if (got > 0)
        weight_file_forget(read->file, read->offset, align_up(got, BLOCK_BYTES));
    if (got == read->bytes || read->offset + got >= transfer->needed_end)
        return false;
    uint32_t progress = read->file->direct ? (uint32_t)align_down(got, BLOCK_BYTES) : got;
    if (progress == 0)
        transfer->arrival.failure = ENODATA;
    read->offset += progress;
    read->buffer += progress;
    read->bytes -= progress;
    return progress > 0;
}

static void finish_read(struct reader *reader, struct read *read)
{
    struct transfer *transfer = CONTAINER_OF(read, struct request, read)->transfer;
    if (account(reader, read, transfer)) {
        reader->drive->ops->queue(reader->drive, read);
        reader->drive->ops->commit(reader->drive);
        return;
    }
    reader->reads_in_flight--;
    reader->holds_late = false;
    read->next = reader->idle_requests;
    reader->idle_requests = read;
    if (--transfer->reads_in_flight == 0 && transfer->next >= transfer->needed_end)
        STAILQ_INSERT_TAIL(&reader->ended, transfer, link);
}

static struct transfer *next_to_start(const struct reader *reader)
{
    struct transfer *first = STAILQ_FIRST(&reader->backlog);
    return reader->idle_requests && first && !(first->stage == STAGE_LATE && reader->holds_late) ? first : NULL;
}

/* Reaps and refills until the drive has no more to give and no room to take. */
static void pump(struct reader *reader)
{
    for (;;) {
        for (struct read *read; (read = reader->drive->ops->reap(reader->drive));)
            finish_read(reader, read);
        if (!next_to_start(reader))
            return;
        for (struct transfer *first; (first = next_to_start(reader));) {
            start_read(reader, first);
            if (first->next >= first->needed_end)
                STAILQ_REMOVE_HEAD(&reader->backlog, link);
        }
        reader->drive->ops->commit(reader->drive);
    }
}

/* Waits, without the lock, until the bell rings or, if `on_drive`, a read lands. It sleeps from `awake_until_ns` on. */
static void doze(struct reader *reader, int bell, bool on_drive, uint64_t awake_until_ns)
{
    struct pollfd watched[] = {{.fd = bell, .events = POLLIN}, {.fd = reader->drive->landed_fd, .events = POLLIN}};
    pthread_mutex_unlock(&reader->lock);
    while (poll(watched, on_drive ? 2 : 1, clock_ns() < awake_until_ns ? 0 : -1) == 0)
        continue;
    if (watched[0].revents)
        bell_clear(bell);
    pthread_mutex_lock(&reader->lock);
}

static void *refill(void *argument)
{
    struct reader *reader = argument;
    pthread_mutex_lock(&reader->lock);
    while (!reader->closing) {
        pump(reader);
        if (reader->leader_waits && !STAILQ_EMPTY(&reader->ended))
            bell_ring(reader->leader_bell);
        reader->thread_listens = !STAILQ_EMPTY(&reader->backlog);
        doze(reader, reader->thread_bell, reader->thread_listens, 0);
    }
    pthread_mutex_unlock(&reader->lock);
    return NULL;
}

static void close_and_free(struct reader *reader)
{
    if (reader->leader_bell >= 0)
        close(reader->leader_bell);
    if (reader->thread_bell >= 0)
        close(reader->thread_bell);
    free(reader);
}

status reader_create(struct drive *drive, const struct weight_file *files, struct arena *arena, struct reader **result,
                     struct error *error)
{
    static_assert((int)QUEUE_DEPTH <= (int)DRIVE_DEPTH_LIMIT, "the drive takes every request");
    struct reader *reader = malloc(sizeof *reader);
    if (!reader)
        return FAIL_NO_MEMORY(error);
    *reader = (struct reader){
        .drive = drive,
        .files = files,
        .arena = arena,
        .unused = STAILQ_HEAD_INITIALIZER(reader->unused),
        .added = STAILQ_HEAD_INITIALIZER(reader->added),
        .unused_count = TRANSFER_LIMIT,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .backlog = STAILQ_HEAD_INITIALIZER(reader->backlog),
        .ended = STAILQ_HEAD_INITIALIZER(reader->ended),
        .leader_bell = -1,
        .thread_bell = -1,
    };
    for (size_t i = 0; i < TRANSFER_LIMIT; i++)
        STAILQ_INSERT_TAIL(&reader->unused, &reader->transfers[i], link);
    for (size_t i = 0; i < QUEUE_DEPTH; i++) {
        reader->requests[i].read.next = reader->idle_requests;
        reader->idle_requests = &reader->requests[i].read;
    }
    if (bell_open(&reader->leader_bell, error) != OK || bell_open(&reader->thread_bell, error) != OK ||
        thread_start(&reader->thread, "sluice-io", refill, reader, error) != OK) {
        close_and_free(reader);
        return FAILED;
    }
    *result = reader;
    return OK;
}

void reader_destroy(struct reader *reader)
{
    if (!reader)
        return;
    assert(reader->unused_count == TRANSFER_LIMIT);
    pthread_mutex_lock(&reader->lock);
    reader->closing = true;
    pthread_mutex_unlock(&reader->lock);
    bell_ring(reader->thread_bell);
    pthread_join(reader->thread, NULL);
    close_and_free(reader);
}

void reader_add(struct reader *reader, struct extent extent, enum stage stage, uint8_t *room, uint64_t tag)
{
    assert(reader->unused_count > 0 && extent.bytes > 0);
    struct transfer *transfer = STAILQ_FIRST(&reader->unused);
    STAILQ_REMOVE_HEAD(&reader->unused, link);
    reader->unused_count--;
    *transfer = (struct transfer){
        .arrival = {.tag = tag, .file = &reader->files[extent.file], .offset = extent.offset},
        .stage = stage,
        .buffer = room,
        .next = align_down(extent.offset, BLOCK_BYTES),
        .needed_end = extent.offset + extent.bytes,
    };
    STAILQ_INSERT_TAIL(&reader->added, transfer, link);
}

void reader_set_bursts(struct reader *reader, bool in_bursts)
{
    pthread_mutex_lock(&reader->lock);
    reader->in_bursts = in_bursts;
    pthread_mutex_unlock(&reader->lock);
}

void reader_commit(struct reader *reader)
{
    reader->commit_ns = clock_ns();
    pthread_mutex_lock(&reader->lock);
    STAILQ_CONCAT(&reader->backlog, &reader->added);
    pump(reader);
    bool hand_over = !STAILQ_EMPTY(&reader->backlog) && !reader->idle_requests && !reader->thread_listens;
    pthread_mutex_unlock(&reader->lock);
    if (hand_over)
        bell_ring(reader->thread_bell);
}

bool reader_take(struct reader *reader, bool wait, struct arrival *arrival)
{
    assert(STAILQ_EMPTY(&reader->added));
    if (reader->unused_count == TRANSFER_LIMIT)
        return false;
    pthread_mutex_lock(&reader->lock);
    for (pump(reader); wait && STAILQ_EMPTY(&reader->ended); pump(reader)) {
        reader->leader_waits = true;
        doze(reader, reader->leader_bell, true, reader->commit_ns + SHORT_BURST_NS);
        reader->leader_waits = false;
    }
    struct transfer *transfer = STAILQ_FIRST(&reader->ended);
    if (transfer)
        STAILQ_REMOVE_HEAD(&reader->ended, link);
    pthread_mutex_unlock(&reader->lock);
    if (!transfer)
        return false;
    *arrival = transfer->arrival;
    STAILQ_INSERT_HEAD(&reader->unused, transfer, link);
    reader->unused_count++;
    return true;
}

uint32_t reader_room(const struct reader *reader)
{
    return reader->unused_count;
}

uint64_t reader_read_bytes(struct reader *reader)
{
    pthread_mutex_lock(&reader->lock);
    uint64_t bytes = reader->read_bytes;
    pthread_mutex_unlock(&reader->lock);
    return bytes;
}

status arrival_explain(const struct arrival *arrival, struct error *error)
{
    if (arrival->failure == ENODATA)
        return FAIL(error,
                    "%s ends within the weights at byte %" PRIu64 ": it was cut short while in use. Fetch it again.",
                    arrival->file->path, arrival->offset);
    return FAIL(error, "Cannot read %s at byte %" PRIu64 ": %s. Check the drive and its cable (dmesg may say more).",
                arrival->file->path, arrival->offset, strerror(arrival->failure));
}
