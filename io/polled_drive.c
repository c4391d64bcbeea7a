/* An IOPOLL ring, with a plain one behind it for files that cannot be polled. Only a read tells which those are. */
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "io/drive.h"
#include "io/log.h"
#include "io/thread.h"

struct polled_drive {
    struct drive drive;
    struct drive *polled, *plain;
    struct drive *_Atomic current;
    unsigned polled_count; /* in flight; no interrupt tells of these, so the bell rings while there are any */
    int bell;
};

static struct polled_drive *self_of(struct drive *drive)
{
    return CONTAINER_OF(drive, struct polled_drive, drive);
}

static void queue(struct drive *drive, struct read *read)
{
    struct polled_drive *self = self_of(drive);
    struct drive *ring = self->current;
    if (ring == self->polled && self->polled_count++ == 0)
        bell_ring(self->bell);
    ring->ops->queue(ring, read);
}

static void commit(struct drive *drive)
{
    struct polled_drive *self = self_of(drive);
    self->polled->ops->commit(self->polled);
    self->plain->ops->commit(self->plain);
}

static struct read *reap(struct drive *drive)
{
    struct polled_drive *self = self_of(drive);
    for (struct read *read; self->polled_count > 0 && (read = self->polled->ops->reap(self->polled));) {
        if (--self->polled_count == 0)
            bell_clear(self->bell);
        if (read->result != -EOPNOTSUPP)
            return read;
        if (atomic_exchange(&self->current, self->plain) == self->polled)
            log_line("io_uring's IOPOLL mode is refused for %s: using a plain ring.", read->file->path);
        drive->name = self->plain->name;
        queue(drive, read);
        commit(drive);
    }
    return self->plain->ops->reap(self->plain);
}

static bool pin(void *drive, uint32_t slab, void *base, size_t bytes)
{
    struct polled_drive *self = self_of(drive);
    struct drive *ring = self->current;
    if (!base && ring != self->polled) /* it may have been pinned before the change */
        self->polled->ops->pin(self->polled, slab, NULL, 0);
    return ring->ops->pin(ring, slab, base, bytes);
}

static void close_both(struct drive *drive)
{
    struct polled_drive *self = self_of(drive);
    if (drive->landed_fd >= 0)
        close(drive->landed_fd);
    if (self->bell >= 0)
        close(self->bell);
    if (self->polled)
        self->polled->ops->close(self->polled);
    if (self->plain)
        self->plain->ops->close(self->plain);
    free(self);
}

status polled_drive_open(struct drive **drive, struct error *error)
{
    static const struct drive_ops ops = {queue, commit, reap, pin, close_both, NULL};
    struct polled_drive *self = malloc(sizeof *self);
    if (!self)
        return FAIL_NO_MEMORY(error);
    *self = (struct polled_drive){.drive = {.ops = &ops, .landed_fd = -1}, .bell = -1};
    if (ring_drive_open(RING_IOPOLL, &self->polled, error) != OK ||
        ring_drive_open(RING_PLAIN, &self->plain, error) != OK || bell_open(&self->bell, error) != OK ||
        either_open(self->bell, self->plain->landed_fd, &self->drive.landed_fd, error) != OK) {
        close_both(&self->drive);
        return FAILED;
    }
    self->current = self->polled;
    self->drive.name = self->polled->name;
    *drive = &self->drive;
    return OK;
}
