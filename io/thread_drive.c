/* Reads through a pool of threads that call pread(): the fallback where io_uring is refused, and its control. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "io/drive.h"
#include "io/thread.h"

enum { READER_COUNT = 16 };

struct thread_drive {
    struct drive drive;
    pthread_mutex_t lock;
    pthread_cond_t has_work;
    struct read *waiting, **waiting_end, *landed;
    bool closing;
    unsigned thread_count;
    pthread_t threads[READER_COUNT];
};

static struct thread_drive *self_of(struct drive *drive)
{
    return CONTAINER_OF(drive, struct thread_drive, drive);
}

static void *serve(void *argument)
{
    struct thread_drive *self = argument;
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
        pthread_mutex_unlock(&self->lock);

        ssize_t got = pread(read->file->fd, read->buffer, read->bytes, (off_t)read->offset);
        read->result = got < 0 ? -errno : (int32_t)got;

        pthread_mutex_lock(&self->lock);
        if (!self->landed)
            bell_ring(self->drive.landed_fd);
        read->next = self->landed;
        self->landed = read;
    }
    pthread_mutex_unlock(&self->lock);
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

static void close_pool(struct drive *drive)
{
    struct thread_drive *self = self_of(drive);
    pthread_mutex_lock(&self->lock);
    self->closing = true;
    pthread_cond_broadcast(&self->has_work);
    pthread_mutex_unlock(&self->lock);
    for (unsigned i = 0; i < self->thread_count; i++)
        pthread_join(self->threads[i], NULL);
    if (drive->landed_fd >= 0)
        close(drive->landed_fd);
    free(self);
}

status thread_drive_open(struct drive **drive, struct error *error)
{
    static const struct drive_ops ops = {queue, commit, reap, NULL, close_pool};
    struct thread_drive *self = malloc(sizeof *self);
    if (!self)
        return FAIL_NO_MEMORY(error);
    *self = (struct thread_drive){
        .drive = {&ops, "threads", -1},
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .has_work = PTHREAD_COND_INITIALIZER,
        .waiting_end = &self->waiting,
    };
    status result = bell_open(&self->drive.landed_fd, error);
    while (result == OK && self->thread_count < READER_COUNT) {
        result = thread_start(&self->threads[self->thread_count], "sluice-pread", serve, self, error);
        self->thread_count += result == OK;
    }
    if (result != OK) {
        close_pool(&self->drive);
        return result;
    }
    *drive = &self->drive;
    return OK;
}
