#include "io/drive.h"

#include <errno.h>
#include <string.h>

#include "io/log.h"

bool read_was_put_off(const struct read *read)
{
    int reason = -read->result;
    return reason == EINTR || reason == EAGAIN || reason == EBUSY || reason == ENOMEM || reason == ECANCELED;
}

enum io_mode io_mode_named(const char *name)
{
    if (name && strcmp(name, "uring") == 0)
        return IO_URING;
    return name && strcmp(name, "threads") == 0 ? IO_THREADS : IO_AUTO;
}

static status open_ring(enum ring_mode mode, struct drive **drive, struct error *error)
{
    if (mode != RING_PLAIN &&
        (mode == RING_IOPOLL ? polled_drive_open(drive, error) : ring_drive_open(mode, drive, error)) == OK)
        return OK;
    TRY(ring_drive_open(RING_PLAIN, drive, error));
    if (mode != RING_PLAIN)
        log_line("io_uring's %s mode is refused here: using a plain ring.", mode == RING_IOPOLL ? "IOPOLL" : "SQPOLL");
    return OK;
}

status drive_open(enum io_mode mode, enum ring_mode ring_mode, struct drive **drive, struct error *error)
{
    if (mode == IO_THREADS)
        return thread_drive_open(drive, error);
    if (open_ring(ring_mode, drive, error) == OK)
        return OK;
    if (mode == IO_URING)
        return FAIL(error, "%s. Use --io threads, or leave --io out.", error->message);
    log_line("%s: using reader threads.", error->message);
    return thread_drive_open(drive, error);
}
