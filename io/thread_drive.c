/* Reads through a pool of threads that call pread(): the fallback where io_uring is refused, and its control. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "io/drive.h"
#include "io/thread.h"

enum { READER_COUNT = 16 };

struct hand {
    struct thread_drive *pool;
    pthread_t thread;
    bool is_reading;
};

struct thread_drive {
    struct drive drive;
    pthread_mutex_t lock;
    pthread_cond_t has_work;
    struct read *waiting, **waiting_end, *landed;
    bool closing;
    unsigned hand_count;
    unsigned user_count; /* the hands and the owner; the last frees this */
    struct hand hands[READER_COUNT];
};

static struct thread_drive *self_of(struct drive *drive)
{
    return CONTAINER_OF(drive, struct thread_drive, drive);
}

static void leave_and_unlock(struct thread_drive *self)
{
    bool is_last = --self->user_count == 0;
    pthread_mutex_unlock(&self->lock);
    if (is_last)
        free(self);
}

/* Lets go of the lock meanwhile. If the read is forsaken by then, the record is gone. */
static void carry_out(struct hand *hand, struct read *read)
{
    struct thread_drive *self = hand->pool;
    struct read wish = *read;
    int fd = read->file->fd;
    hand->is_reading = true;
    pthread_mutex_unlock(&self->lock);
    ssize_t got = pread(fd, wish.buffer, wish.bytes, (off_t)wish.offset);
    int32_t result = got < 0 ? -errno : (int32_t)got;
    pthread_mutex_lock(&self->lock);
    if (self->closing)
        return;
    hand->is_reading = false;
    if (!self->landed)
        bell_ring(self->drive.landed_fd);
    read->result = result;
    read->next = self->landed;
    self->landed = read;
}

static void *serve(void *argument)
{
    struct hand *hand = argument;
    struct thread_drive *self = hand->pool;
    pthread_mutex_lock(&self->lock);
    while (!self->closing) {
        struct read *read = self->waiting;
        if (!read) {
            pthread_cond_wait(&self->has_work, &self->lock);
            continue;
        }
        self->waiting = read->next;
        if (!self->waiting)
            self->waiting_end = &self->waiting;
        carry_out(hand, read);
    }
    leave_and_unlock(self);
    return NULL;
}

static void queue(struct drive *drive, struct read *read)
{
    struct thread_drive *self = self_of(drive);
    read->next = NULL;
    pthread_mutex_lock(&self->lock);
    *self->waiting_end = read;
    self->waiting_end = &read->next;
    pthread_mutex_unlock(&self->lock);
    pthread_cond_signal(&self->has_work);
}

static void commit(struct drive *drive)
{
    (void)drive; /* queue() has woken a thread already */
}

static struct read *reap(struct drive *drive)
{
    struct thread_drive *self = self_of(drive);
    pthread_mutex_lock(&self->lock);
    struct read *read = self->landed;
    if (read && !(self->landed = read->next))
        bell_clear(drive->landed_fd);
    pthread_mutex_unlock(&self->lock);
    return read;
}

static void forsake(struct drive *drive)
{
    struct thread_drive *self = self_of(drive);
    pthread_mutex_lock(&self->lock);
    self->closing = true;
    pthread_cond_broadcast(&self->has_work);
    pthread_mutex_unlock(&self->lock);
}

static void close_pool(struct drive *drive)
{
    struct thread_drive *self = self_of(drive);
    forsake(drive);
    for (const struct hand *hand = self->hands; hand < self->hands + self->hand_count; hand++) {
        if (hand->is_reading) /* perhaps for ever */
            pthread_detach(hand->thread);
        else
            pthread_join(hand->thread, NULL);
    }
    if (drive->landed_fd >= 0)
        close(drive->landed_fd);
    pthread_mutex_lock(&self->lock);
    leave_and_unlock(self);
}

status thread_drive_open(struct drive **drive, struct error *error)
{
    static const struct drive_ops ops = {queue, commit, reap, NULL, close_pool, forsake};
    struct thread_drive *self = malloc(sizeof *self);
    if (!self)
        return FAIL_NO_MEMORY(error);
    *self = (struct thread_drive){
        .drive = {&ops, "threads", -1},
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .has_work = PTHREAD_COND_INITIALIZER,
        .waiting_end = &self->waiting,
        .user_count = 1,
    };
    status result = bell_open(&self->drive.landed_fd, error);
    while (result == OK && self->hand_count < READER_COUNT) {
        struct hand *hand = &self->hands[self->hand_count];
        hand->pool = self;
        result = thread_start(&hand->thread, "sluice-pread", serve, hand, error);
        self->hand_count += result == OK;
        self->user_count += result == OK;
    }
    if (result != OK) {
        close_pool(&self->drive);
        return result;
    }
    *drive = &self->drive;
    return OK;
}
