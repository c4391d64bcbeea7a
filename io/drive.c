#include "io/drive.h"

#include "io/log.h"

status drive_open(enum io_mode mode, struct drive **drive, struct error *error)
{
    if (mode == IO_THREADS)
        return thread_drive_open(drive, error);
    if (ring_drive_open(drive, error) == OK)
        return OK;
    if (mode == IO_URING)
        return FAIL(error, "%s. Use --io threads, or leave --io out.", error->message);
    log_line("%s: using reader threads.", error->message);
    return thread_drive_open(drive, error);
}
