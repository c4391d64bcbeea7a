#include "cache/reader.h"

#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/clock.h"
#include "io/thread.h"

/* Waking from sleep would be a good part of a wait this short. */
#define SHORT_BURST_NS 5000000

struct reader {
    /* The leader's alone. */
    uint32_t untaken_count;
    bool has_news;
    uint64_t commit_ns;

    pthread_mutex_t lock; /* guards all below */
    bool always_listens, thread_listens, leader_waits, closing;
    int leader_bell, thread_bell;
    pthread_t thread;
    struct dispatch dispatch;
};

static bool is_busy(const struct reader *reader)
{
    for (uint32_t m = 0; m < reader->dispatch.storage->mount_count; m++)
        if (reader->dispatch.channels[m].flying_count > 0)
            return true;
    return false;
}

static bool has_outcome(const struct reader *reader)
{
    return !TAILQ_EMPTY(&reader->dispatch.ended) || !TAILQ_EMPTY(&reader->dispatch.overdue);
}

/* Waits, without the lock, until the bell rings or, if `on_drives`, until a read lands or it may have become quiet. It
 * sleeps from `awake_until_ns` on. */
static void doze(struct reader *reader, int bell, bool on_drives, uint64_t awake_until_ns)
{
    const struct storage *storage = reader->dispatch.storage;
    struct pollfd watched[1 + DRIVE_LIMIT] = {{.fd = bell, .events = POLLIN}};
    nfds_t count = 1;
    for (uint32_t m = 0; on_drives && m < storage->mount_count; m++)
        if (!channel_is_stalled(&reader->dispatch.channels[m])) /* a polled ring would never let us sleep */
            watched[count++] = (struct pollfd){.fd = storage->mounts[m].drive->landed_fd, .events = POLLIN};
    pthread_mutex_unlock(&reader->lock);
    int ready_count = 0;
    while (ready_count == 0 && clock_ns() < awake_until_ns)
        ready_count = poll(watched, count, 0);
    if (ready_count == 0)
        poll(watched, count, on_drives ? QUIET_NS / 1000000 : -1);
    if (watched[0].revents)
        bell_clear(bell);
    pthread_mutex_lock(&reader->lock);
}

static bool thread_is_needed(const struct reader *reader)
{
    return dispatch_has_backlog(&reader->dispatch) || (reader->always_listens && is_busy(reader));
}

static void *refill(void *argument)
{
    struct reader *reader = argument;
    thread_ask_for_short_turns();
    pthread_mutex_lock(&reader->lock);
    while (!reader->closing) {
        dispatch_pump(&reader->dispatch, reader->thread_listens);
        if (reader->leader_waits && has_outcome(reader))
            bell_ring(reader->leader_bell);
        reader->thread_listens = thread_is_needed(reader);
        doze(reader, reader->thread_bell, reader->thread_listens, 0);
    }
    pthread_mutex_unlock(&reader->lock);
    return NULL;
}

/* The leader's way out: the I/O thread carries on if there is more to do. */
static void hand_over_and_unlock(struct reader *reader)
{
    bool wake = !reader->thread_listens && thread_is_needed(reader);
    reader->thread_listens |= wake;
    pthread_mutex_unlock(&reader->lock);
    if (wake)
        bell_ring(reader->thread_bell);
}

static void close_and_free(struct reader *reader)
{
    if (reader->leader_bell >= 0)
        close(reader->leader_bell);
    if (reader->thread_bell >= 0)
        close(reader->thread_bell);
    free(reader);
}

status reader_create(const struct storage *storage, struct arena *arena, struct reader **result, struct error *error)
{
    struct reader *reader = calloc(1, sizeof *reader);
    if (!reader)
        return FAIL_NO_MEMORY(error);
    pthread_mutex_init(&reader->lock, NULL);
    reader->always_listens = storage->mount_count > 1; /* to learn each one's speed */
    reader->leader_bell = reader->thread_bell = -1;
    dispatch_init(&reader->dispatch, storage, arena);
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
    pthread_mutex_lock(&reader->lock);
    reader->closing = true;
    pthread_mutex_unlock(&reader->lock);
    bell_ring(reader->thread_bell);
    pthread_join(reader->thread, NULL);
    assert(!is_busy(reader));
    for (uint32_t m = 0; m < reader->dispatch.storage->mount_count; m++)
        if (channel_forsake(&reader->dispatch.channels[m]))
            arena_forsake(reader->dispatch.arena);
    close_and_free(reader);
}

void reader_add(struct reader *reader, struct transfer *transfer)
{
    assert(transfer->extent.bytes > 0);
    reader->untaken_count++;
    reader->has_news = true;
    pthread_mutex_lock(&reader->lock);
    dispatch_add(&reader->dispatch, transfer);
    pthread_mutex_unlock(&reader->lock);
}

void reader_hurry(struct reader *reader, struct transfer *transfer, enum urgency urgency)
{
    reader->has_news = true;
    pthread_mutex_lock(&reader->lock);
    dispatch_hurry(&reader->dispatch, transfer, urgency);
    pthread_mutex_unlock(&reader->lock);
}

bool reader_cancel(struct reader *reader, struct transfer *transfer)
{
    pthread_mutex_lock(&reader->lock);
    bool is_over = dispatch_cancel(&reader->dispatch, transfer);
    pthread_mutex_unlock(&reader->lock);
    reader->untaken_count -= is_over;
    return is_over;
}

void reader_commit(struct reader *reader)
{
    if (!reader->has_news)
        return;
    reader->has_news = false;
    reader->commit_ns = clock_ns();
    pthread_mutex_lock(&reader->lock);
    dispatch_pump(&reader->dispatch, reader->thread_listens);
    hand_over_and_unlock(reader);
}

struct transfer *reader_take(struct reader *reader, bool wait, bool *has_ended)
{
    if (reader->untaken_count == 0)
        return NULL;
    struct dispatch *dispatch = &reader->dispatch;
    pthread_mutex_lock(&reader->lock);
    if (!has_outcome(reader))
        dispatch_pump(dispatch, reader->thread_listens);
    while (wait && !has_outcome(reader) && (dispatch->overdue_count == 0 || is_busy(reader))) {
        reader->leader_waits = true;
        doze(reader, reader->leader_bell, true, reader->commit_ns + SHORT_BURST_NS);
        reader->leader_waits = false;
        dispatch_pump(dispatch, true);
    }
    struct transfer *transfer = dispatch_take(dispatch, has_ended);
    reader->untaken_count -= *has_ended;
    hand_over_and_unlock(reader);
    return transfer;
}

void reader_set_pace(struct reader *reader, struct pace pace)
{
    pthread_mutex_lock(&reader->lock);
    reader->dispatch.pace = pace;
    hand_over_and_unlock(reader);
}

void reader_prefer(struct reader *reader, uint32_t drives)
{
    pthread_mutex_lock(&reader->lock);
    reader->dispatch.preferred = drives;
    pthread_mutex_unlock(&reader->lock);
}

void reader_watch(struct reader *reader, const struct read_watcher *watcher)
{
    pthread_mutex_lock(&reader->lock);
    reader->dispatch.watcher = watcher ? *watcher : (struct read_watcher){0};
    reader->always_listens = watcher || reader->dispatch.storage->mount_count > 1;
    pthread_mutex_unlock(&reader->lock);
}

uint64_t reader_read_bytes(struct reader *reader)
{
    uint64_t bytes = 0;
    pthread_mutex_lock(&reader->lock);
    for (uint32_t m = 0; m < reader->dispatch.storage->mount_count; m++)
        bytes += reader->dispatch.channels[m].stats.read_bytes;
    pthread_mutex_unlock(&reader->lock);
    return bytes;
}

void reader_drive_stats(struct reader *reader, uint32_t drive, struct drive_stats *stats)
{
    pthread_mutex_lock(&reader->lock);
    *stats = reader->dispatch.channels[drive].stats;
    stats->dropped = reader->dispatch.dropped >> drive & 1;
    pthread_mutex_unlock(&reader->lock);
}

static status blame_drive(const struct reader *reader, uint32_t drive, struct error *error)
{
    return FAIL(error,
                "The drive of %s does not answer: reads from it have timed out. Check the drive and its cable, or the "
                "network (dmesg may say more). If it does not come back, restart sluice.",
                reader->dispatch.storage->mounts[drive].folder);
}

status reader_explain(struct reader *reader, const struct transfer *transfer, struct error *error)
{
    const char *path = transfer->failed_copy->file.path;
    switch (transfer->failure) {
    case ETIME:
        return blame_drive(reader, transfer->failed_copy->mount, error);
    case ENODATA:
        return FAIL(error, "%s was cut short while in use. Fetch it again, then restart sluice.", path);
    case ESTALE:
        return FAIL(error,
                    "%s was changed while in use, and may hold other weights now. Let whatever writes it finish, then "
                    "restart sluice.",
                    path);
    default:
        return FAIL(error,
                    "Cannot read %s at byte %" PRIu64 ": %s. Check the drive and its cable (dmesg may say more).", path,
                    transfer->extent.offset, strerror(transfer->failure));
    }
}

status reader_explain_stall(struct reader *reader, struct error *error)
{
    pthread_mutex_lock(&reader->lock);
    uint32_t drive = reader->dispatch.last_stalled;
    for (uint32_t m = 0; m < reader->dispatch.storage->mount_count; m++)
        drive = channel_is_stalled(&reader->dispatch.channels[m]) ? m : drive;
    pthread_mutex_unlock(&reader->lock);
    return blame_drive(reader, drive, error);
}
