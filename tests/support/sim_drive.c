#include "tests/support/sim_drive.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/thread.h"

static bool happens(struct sim_drive *self, unsigned percent)
{
    return scramble(self->draw++) % 100 < percent;
}

static void queue(struct drive *drive, struct read *read)
{
    struct sim_drive *self = (struct sim_drive *)drive;
    assert(self->count < DRIVE_DEPTH_LIMIT && read->bytes > 0);
    assert((read->offset | read->bytes | (uintptr_t)read->buffer) % BLOCK_BYTES == 0);
    if (self->on_queue)
        self->on_queue(read);
    memset(read->buffer, 0xff, read->bytes);
    self->in_flight[self->count++] = read;
    self->most_in_flight = MAX(self->most_in_flight, self->count);
}

static void commit(struct drive *drive)
{
    if (((struct sim_drive *)drive)->count > 0)
        bell_ring(drive->landed_fd);
}

static struct read *reap(struct drive *drive)
{
    struct sim_drive *self = (struct sim_drive *)drive;
    if (self->count == 0 || self->is_stalled || happens(self, 60))
        return NULL;
    unsigned index = (unsigned)(scramble(self->draw++) % self->count);
    struct read *read = self->in_flight[index];
    if (self->slow_offset - read->offset < read->bytes)
        return NULL;
    self->in_flight[index] = self->in_flight[--self->count];
    if (self->count == 0)
        bell_clear(drive->landed_fd);

    size_t bytes = read->bytes;
    if (happens(self, self->short_percent))
        bytes = (1 + scramble(self->draw++) % (bytes / BLOCK_BYTES)) * BLOCK_BYTES;
    if (happens(self, self->failure_percent))
        read->result = -EIO;
    else if (happens(self, self->short_percent / 4))
        read->result = -EINTR;
    else
        read->result = (int32_t)pread(read->file->fd, read->buffer, bytes, (off_t)read->offset);
    return read;
}

static void close_drive(struct drive *drive)
{
    assert(((struct sim_drive *)drive)->count == 0);
    close(drive->landed_fd);
    free(drive);
}

struct sim_drive *sim_drive_open(uint64_t seed)
{
    static const struct drive_ops ops = {queue, commit, reap, NULL, close_drive};
    struct sim_drive *self = malloc(sizeof *self);
    struct error error;
    if (!self)
        abort();
    *self = (struct sim_drive){.drive = {&ops, "simulated", -1}, .draw = scramble(seed), .slow_offset = UINT64_MAX};
    if (bell_open(&self->drive.landed_fd, &error) != OK)
        abort();
    return self;
}
