#include "tests/support/sim_drive.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/thread.h"

enum { DELAY_LOOK_LIMIT = 4, PAUSE_LOOKS = 12 };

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
    self->in_flight[self->count++] = (struct sim_read){read, happens(self, self->loss_percent), false};
    self->event_counts[SIM_READ]++;
    self->most_in_flight = MAX(self->most_in_flight, self->count);
}

static void commit(struct drive *drive)
{
    if (((struct sim_drive *)drive)->count > 0)
        bell_ring(drive->landed_fd);
}

static bool dawdles(struct sim_drive *self)
{
    if (self->delay_percent == 0)
        return false;
    if (self->pause_looks > 0) {
        self->pause_looks--;
        return true;
    }
    self->delay_count =
        self->delay_count < DELAY_LOOK_LIMIT && happens(self, self->delay_percent) ? self->delay_count + 1 : 0;
    return self->delay_count > 0;
}

static bool hangs(struct sim_drive *self, struct sim_read *flying)
{
    const struct read *read = flying->read;
    if (!self->is_stalled && !(flying->is_lost && self->loss_percent > 0) &&
        self->slow_offset - read->offset >= read->bytes)
        return false;
    self->event_counts[SIM_HUNG] += !flying->has_hung;
    flying->has_hung = true;
    memset(read->buffer, 0xff, read->bytes);
    if (self->naps)
        usleep(10000);
    return true;
}

static int32_t deliver(struct sim_drive *self, const struct read *read)
{
    size_t bytes = read->bytes;
    if (happens(self, self->short_percent))
        bytes = (1 + scramble(self->draw++) % (bytes / BLOCK_BYTES)) * BLOCK_BYTES;
    self->event_counts[SIM_SHORT] += bytes < read->bytes;
    if (happens(self, self->short_percent / 4)) {
        self->pause_looks = PAUSE_LOOKS;
        self->event_counts[SIM_PAUSE]++;
    }
    if (!self->contents)
        return (int32_t)pread(read->file->fd, read->buffer, bytes, (off_t)read->offset);
    bytes = MIN(bytes, left_after(read->file->bytes, read->offset));
    memcpy(read->buffer, self->contents + read->offset, bytes);
    return (int32_t)bytes;
}

static int32_t result_of(struct sim_drive *self, const struct read *read)
{
    static const int excuses[] = {EAGAIN, EINTR, EBUSY, ENOMEM, ECANCELED};
    self->has_put_off = !self->has_put_off && happens(self, self->short_percent / 4);
    self->event_counts[SIM_PUT_OFF] += self->has_put_off;
    if (self->has_put_off)
        return -excuses[scramble(self->draw++) % COUNT_OF(excuses)];
    if (!happens(self, self->failure_percent))
        return deliver(self, read);
    self->event_counts[SIM_FAILED]++;
    return -self->failure;
}

static struct read *reap(struct drive *drive)
{
    struct sim_drive *self = (struct sim_drive *)drive;
    if (self->count == 0 || dawdles(self))
        return NULL;
    unsigned index = (unsigned)(scramble(self->draw++) % self->count);
    struct sim_read *flying = &self->in_flight[index];
    if (hangs(self, flying))
        return NULL;
    struct read *read = flying->read;
    self->event_counts[SIM_REORDERED] += index > 0;
    self->event_counts[SIM_LATE] += flying->has_hung;
    memmove(flying, flying + 1, (--self->count - index) * sizeof *flying);
    if (self->count == 0)
        bell_clear(drive->landed_fd);
    read->result = result_of(self, read);
    return read;
}

static void forsake(struct drive *drive)
{
    ((struct sim_drive *)drive)->count = 0;
}

static void close_drive(struct drive *drive)
{
    assert(((struct sim_drive *)drive)->count == 0);
    close(drive->landed_fd);
    free(drive);
}

struct sim_drive *sim_drive_open(uint64_t seed)
{
    static const struct drive_ops ops = {queue, commit, reap, NULL, close_drive, forsake};
    struct sim_drive *self = malloc(sizeof *self);
    struct error error;
    if (!self)
        abort();
    *self = (struct sim_drive){.drive = {&ops, "simulated", -1},
                               .draw = scramble(seed),
                               .delay_percent = 60,
                               .failure = EIO,
                               .slow_offset = UINT64_MAX};
    if (bell_open(&self->drive.landed_fd, &error) != OK)
        abort();
    return self;
}

void sim_drive_heal(struct sim_drive *self)
{
    self->delay_percent = self->short_percent = self->failure_percent = self->loss_percent = 0;
    self->is_stalled = false;
}
