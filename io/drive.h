/* Asynchronous reads behind one contract: queue, commit, reap. The ring, its reader-thread twin and the tests'
 * simulated drive implement it. Calls come from any thread but never overlap, pin() excepted. */
#pragma once

#include "io/weight_file.h"

/* The caller's, and untouched by it from queue() until reap() returns it. */
struct read {
    const struct weight_file *file;
    uint64_t offset;
    uint8_t *buffer;
    uint32_t bytes;
    uint32_t slab;     /* of the arena, in which all of the buffer lies; NO_SLAB for other memory */
    int32_t result;    /* bytes read, which may be fewer, or -errno */
    struct read *next; /* for whoever holds it */
};

#define NO_SLAB UINT32_MAX

/* Whether a result says only that the read has to be made again. io_uring cancels those of a thread that ends. */
bool read_was_put_off(const struct read *read);

/* The most reads that may be between queue() and reap(). */
enum { DRIVE_DEPTH_LIMIT = 64 };

struct drive;

struct drive_ops {
    void (*queue)(struct drive *drive, struct read *read);
    /* Starts what was queued. */
    void (*commit)(struct drive *drive);
    /* A finished read, or NULL. It does not wait. */
    struct read *(*reap)(struct drive *drive);
    /* A pinner of io/arena.h, with the drive as its context; NULL if pinning gains nothing. A NULL base unpins. */
    bool (*pin)(void *drive, uint32_t slab, void *base, size_t bytes);
    /* No read may be in flight, unless forsaken. */
    void (*close)(struct drive *drive);
    /* Gives the reads in flight up: their records may be freed, though their buffers may yet be written to. Only
     * close() may follow. NULL if that takes no doing. */
    void (*forsake)(struct drive *drive);
};

struct drive {
    const struct drive_ops *ops;
    const char *name; /* "uring", "uring-sqpoll", "uring-iopoll", "threads" */
    int landed_fd;    /* once reap() has returned NULL, readable when it has more, and at times sooner */
};

/* How the ring learns of work: by system calls and interrupts, or by polling for submissions or for completions. */
enum ring_mode { RING_PLAIN, RING_SQPOLL, RING_IOPOLL };

enum io_mode { IO_AUTO, IO_URING, IO_THREADS };

/* From --io's word; IO_AUTO for NULL or any other. */
enum io_mode io_mode_named(const char *name);

/* A ring mode that is refused falls back on RING_PLAIN, and IO_AUTO on threads where io_uring is. Both are logged. */
status drive_open(enum io_mode mode, enum ring_mode ring_mode, struct drive **drive, struct error *error);

/* The kinds that it chooses from. */
status ring_drive_open(enum ring_mode mode, struct drive **drive, struct error *error);
status thread_drive_open(struct drive **drive, struct error *error);

/* A RING_IOPOLL ring made fit for the contract: its `landed_fd` is readable all the while that reads are in flight, and
 * it turns into a plain ring, name and all, once it meets a file that cannot be polled. */
status polled_drive_open(struct drive **drive, struct error *error);

/* Makes `inner` behave like a slower drive that serves reads one after another, and banks no idle time. It takes over
 * `inner`, and closes it on failure too. */
status capped_drive_open(struct drive *inner, double bytes_per_s, struct drive **drive, struct error *error);
