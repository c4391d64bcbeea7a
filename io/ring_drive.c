/* Reads through io_uring, into registered buffers where limits allow. */
#include <assert.h>
#include <errno.h>
#include <liburing.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "io/arena.h"
#include "io/clock.h"
#include "io/drive.h"
#include "io/log.h"

/* Some kernels compare each new huge page with every registered one, and block reads while they do. */
#define SLOW_REGISTRATION_NS 100000000

/* How long the kernel's thread polls an idle queue: longer than a layer computes, far shorter than a user thinks. */
enum { SQPOLL_IDLE_MS = 20 };

struct ring_drive {
    struct drive drive;
    struct io_uring ring;
    int table_refusal; /* why there is no table of buffers, as -errno */
    struct read *queued[DRIVE_DEPTH_LIMIT];
    unsigned queued_count;
    struct read *refused; /* those that the kernel did not take */
    atomic_bool registered[ARENA_SLAB_LIMIT];
};

static struct ring_drive *self_of(struct drive *drive)
{
    return CONTAINER_OF(drive, struct ring_drive, drive);
}

static void queue(struct drive *drive, struct read *read)
{
    struct ring_drive *self = self_of(drive);
    assert(self->queued_count < DRIVE_DEPTH_LIMIT);
    self->queued[self->queued_count++] = read;
    struct io_uring_sqe *entry = io_uring_get_sqe(&self->ring);
    if (read->slab != NO_SLAB && self->registered[read->slab])
        io_uring_prep_read_fixed(entry, read->file->fd, read->buffer, read->bytes, read->offset, (int)read->slab);
    else
        io_uring_prep_read(entry, read->file->fd, read->buffer, read->bytes, read->offset);
    io_uring_sqe_set_data(entry, read);
}

/* Takes the last reads out of the ring again, or a later submission would start them. */
static void withdraw(struct ring_drive *self, unsigned count, int reason)
{
    struct io_uring_sq *entries = &self->ring.sq;
    *entries->ktail = entries->sqe_head = entries->sqe_tail -= count;
    for (unsigned i = self->queued_count - count; i < self->queued_count; i++) {
        self->queued[i]->result = reason;
        self->queued[i]->next = self->refused;
        self->refused = self->queued[i];
    }
}

/* A polling thread takes them all, sooner or later, whatever the result says. Otherwise the kernel stops at an entry
 * that it finds fault with, or takes none if it is short of memory. */
static void commit(struct drive *drive)
{
    struct ring_drive *self = self_of(drive);
    for (unsigned left = self->queued_count; left > 0;) {
        int result = io_uring_submit(&self->ring);
        left = self->ring.flags & IORING_SETUP_SQPOLL ? 0 : io_uring_sq_ready(&self->ring);
        if (result <= 0 && left > 0) {
            withdraw(self, left, result < 0 ? result : -EAGAIN);
            break;
        }
    }
    self->queued_count = 0;
}

static struct read *reap(struct drive *drive)
{
    struct ring_drive *self = self_of(drive);
    struct read *read = self->refused;
    struct io_uring_cqe *completion;
    if (read) {
        self->refused = read->next;
    } else if (io_uring_peek_cqe(&self->ring, &completion) == 0) {
        read = io_uring_cqe_get_data(completion);
        read->result = completion->res;
        io_uring_cqe_seen(&self->ring, completion);
    }
    return read;
}

static uint64_t thread_cpu_ns(void)
{
    return clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
}

static bool pin(void *drive, uint32_t slab, void *base, size_t bytes)
{
    struct ring_drive *self = self_of(drive);
    struct iovec range = {base, bytes};
    __u64 tag = 0;
    uint64_t start_ns = thread_cpu_ns();
    if (!base && !atomic_exchange(&self->registered[slab], false))
        return true;
    int result = self->table_refusal ? self->table_refusal
                                     : io_uring_register_buffers_update_tag(&self->ring, slab, &range, &tag, 1);
    if (result < 0) {
        log_line("Cannot register more read buffers (%s): using unregistered ones, which cost a little more CPU.%s",
                 strerror(-result), result == -ENOMEM ? " Raising the memlock limit (ulimit -l) avoids that." : "");
        return false;
    }
    if (!base || thread_cpu_ns() - start_ns < SLOW_REGISTRATION_NS) {
        self->registered[slab] = base != NULL;
        return true;
    }
    io_uring_register_buffers_update_tag(&self->ring, slab, &(struct iovec){0}, &tag, 1);
    log_line("This kernel is slow to register read buffers: using unregistered ones for the rest of the cache.");
    return false;
}

static void close_ring(struct drive *drive)
{
    struct ring_drive *self = self_of(drive);
    io_uring_queue_exit(&self->ring);
    free(self);
}

/* A sandbox may allow the ring and forbid entering it; kernels before 5.6 have no read operation, and those
 * before 5.11 poll for registered files alone. */
static int try_ring(struct io_uring *ring)
{
    if (!(ring->features & IORING_FEAT_RW_CUR_POS))
        return -ENOSYS;
    if (ring->flags & IORING_SETUP_SQPOLL && !(ring->features & IORING_FEAT_SQPOLL_NONFIXED))
        return -ENOSYS;
    io_uring_prep_nop(io_uring_get_sqe(ring));
    int result = io_uring_submit_and_wait(ring, 1);
    io_uring_cq_advance(ring, io_uring_cq_ready(ring));
    return result;
}

status ring_drive_open(enum ring_mode mode, struct drive **drive, struct error *error)
{
    static const struct drive_ops ops = {queue, commit, reap, pin, close_ring, NULL};
    static const struct {
        const char *name;
        unsigned flags;
    } modes[] = {[RING_PLAIN] = {"uring", 0},
                 [RING_SQPOLL] = {"uring-sqpoll", IORING_SETUP_SQPOLL},
                 [RING_IOPOLL] = {"uring-iopoll", IORING_SETUP_IOPOLL}};
    struct ring_drive *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_NO_MEMORY(error);
    struct io_uring_params parameters = {.flags = modes[mode].flags, .sq_thread_idle = SQPOLL_IDLE_MS};
    /* Twice the depth, as a polling thread may finish reads before it frees their entries. */
    int result = io_uring_queue_init_params(2 * DRIVE_DEPTH_LIMIT, &self->ring, &parameters);
    if (result == 0 && (result = try_ring(&self->ring)) < 0)
        io_uring_queue_exit(&self->ring);
    if (result < 0) {
        free(self);
        return FAIL(error, "io_uring is refused here (%s)", strerror(-result));
    }
    self->table_refusal = io_uring_register_buffers_sparse(&self->ring, ARENA_SLAB_LIMIT);
    self->drive = (struct drive){&ops, modes[mode].name, self->ring.ring_fd};
    *drive = &self->drive;
    return OK;
}
