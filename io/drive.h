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
    uint32_t slab;     /* of the arena, in which all of the buffer lies */
    int32_t result;    /* bytes read, which may be fewer, or -errno */
    struct read *next; /* for whoever holds it */
};

/* The most reads that may be between queue() and reap(). */
enum { DRIVE_DEPTH_LIMIT = 64 };

struct drive;

struct drive_ops {
    void (*queue)(struct drive *drive, struct read *read);
    /* Starts what was queued. */
    void (*commit)(struct drive *drive);
    /* A finished read, or NULL. It does not wait. */
    struct read *(*reap)(struct drive *drive);
    /* A pinner of io/arena.h, with the drive as its context; NULL if pinning gains nothing. */
    bool (*pin)(void *drive, uint32_t slab, void *base, size_t bytes);
    /* No read may be in flight. */
    void (*close)(struct drive *drive);
};

struct drive {
    const struct drive_ops *ops;
    const char *name; /* "uring", "threads" */
    int landed_fd;    /* once reap() has returned NULL, readable when it has more */
};

/* How the ring learns of work: by system calls and interrupts, or by polling for submissions or for completions. */
enum ring_mode { RING_PLAIN, RING_SQPOLL, RING_IOPOLL };

enum io_mode { IO_AUTO, IO_URING, IO_THREADS };

/* IO_AUTO falls back on threads where io_uring is refused, and logs that. */
status drive_open(enum io_mode mode, struct drive **drive, struct error *error);

/* The two kinds that it chooses from. */
status ring_drive_open(struct drive **drive, struct error *error);
status thread_drive_open(struct drive **drive, struct error *error);
