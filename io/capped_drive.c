/* Emulates a slower drive. Reads start at once on the real one, and are held back until their turn would have ended.
 * Turns are fixed at commit(), so neither idle time nor a late reap moves them. */
#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "io/clock.h"
#include "io/drive.h"
#include "io/thread.h"

struct turn {
    struct read *read;
    uint64_t end_ns;
    bool landed;
};

struct capped_drive {
    struct drive drive;
    struct drive *inner;
    double ns_per_byte;
    uint64_t busy_until_ns;
    int timer;
    uint64_t alarm_ns; /* 0 if the timer is off */
    unsigned count, committed_count;
    struct turn turns[DRIVE_DEPTH_LIMIT]; /* in the order queued */
};

static struct capped_drive *self_of(struct drive *drive)
{
    return CONTAINER_OF(drive, struct capped_drive, drive);
}

static void queue(struct drive *drive, struct read *read)
{
    struct capped_drive *self = self_of(drive);
    assert(self->count < DRIVE_DEPTH_LIMIT);
    self->turns[self->count++] = (struct turn){.read = read};
}

static void commit(struct drive *drive)
{
    struct capped_drive *self = self_of(drive);
    uint64_t now_ns = clock_ns();
    for (; self->committed_count < self->count; self->committed_count++) {
        struct turn *turn = &self->turns[self->committed_count];
        turn->end_ns = MAX(now_ns, self->busy_until_ns) + (uint64_t)(turn->read->bytes * self->ns_per_byte) + 1;
        self->busy_until_ns = turn->end_ns;
        self->inner->ops->queue(self->inner, turn->read);
    }
    self->inner->ops->commit(self->inner);
}

static struct turn *first_landed(struct capped_drive *self)
{
    for (struct read *read; (read = self->inner->ops->reap(self->inner));)
        for (unsigned i = 0; i < self->count; i++)
            self->turns[i].landed |= self->turns[i].read == read;
    for (unsigned i = 0; i < self->count; i++)
        if (self->turns[i].landed)
            return &self->turns[i];
    return NULL;
}

/* Setting the timer also silences it. */
static void set_alarm(struct capped_drive *self, uint64_t alarm_ns)
{
    struct itimerspec when = {.it_value = {(time_t)(alarm_ns / 1000000000), (long)(alarm_ns % 1000000000)}};
    if (alarm_ns != self->alarm_ns)
        timerfd_settime(self->timer, TFD_TIMER_ABSTIME, &when, NULL);
    self->alarm_ns = alarm_ns;
}

static struct read *reap(struct drive *drive)
{
    struct capped_drive *self = self_of(drive);
    struct turn *turn = first_landed(self);
    if (!turn || turn->end_ns > clock_ns()) {
        set_alarm(self, turn ? turn->end_ns : 0);
        return NULL;
    }
    struct read *read = turn->read;
    self->count--;
    self->committed_count--;
    memmove(turn, turn + 1, (size_t)(self->turns + self->count - turn) * sizeof *turn);
    return read;
}

static bool pin(void *drive, uint32_t slab, void *base, size_t bytes)
{
    struct drive *inner = self_of(drive)->inner;
    return inner->ops->pin && inner->ops->pin(inner, slab, base, bytes);
}

static void forsake(struct drive *drive)
{
    struct drive *inner = self_of(drive)->inner;
    if (inner->ops->forsake)
        inner->ops->forsake(inner);
}

static void close_cap(struct drive *drive)
{
    struct capped_drive *self = self_of(drive);
    if (drive->landed_fd >= 0)
        close(drive->landed_fd);
    if (self->timer >= 0)
        close(self->timer);
    self->inner->ops->close(self->inner);
    free(self);
}

status capped_drive_open(struct drive *inner, double bytes_per_s, struct drive **drive, struct error *error)
{
    static const struct drive_ops ops = {queue, commit, reap, pin, close_cap, forsake};
    assert(bytes_per_s >= 1);
    struct capped_drive *self = malloc(sizeof *self);
    if (!self) {
        inner->ops->close(inner);
        return FAIL_NO_MEMORY(error);
    }
    *self = (struct capped_drive){.drive = {&ops, inner->name, -1}, .inner = inner, .ns_per_byte = 1e9 / bytes_per_s};
    self->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    status result =
        self->timer >= 0
            ? either_open(inner->landed_fd, self->timer, &self->drive.landed_fd, error)
            : FAIL(error, "Cannot open a timer: %s. Raise the limit on open files (ulimit -n).", strerror(errno));
    if (result == OK)
        *drive = &self->drive;
    else
        close_cap(&self->drive);
    return result;
}
