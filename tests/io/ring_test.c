/* What io_uring's manual pages allow it to do. */
#include <criterion/criterion.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "io/drive.h"
#include "tests/support/sandbox.h"

static struct drive *drive;
static struct weight_file file;
static int ends[2];
static uint8_t bytes[2];
static struct read first = {&file, 0, bytes, 1, NO_SLAB, 0, NULL}, second = {&file, 0, bytes + 1, 1, NO_SLAB, 0, NULL};

static void open_ring(void)
{
    if (ring_drive_open(RING_PLAIN, &drive, &(struct error){0}) != OK)
        cr_skip_test("io_uring is refused here");
    cr_assert_eq(pipe(ends), 0);
    file.fd = ends[0];
}

static void start(struct read *read)
{
    drive->ops->queue(drive, read);
    drive->ops->commit(drive);
}

static struct read *await(void)
{
    struct read *read;
    while (!(read = drive->ops->reap(drive)))
        poll(&(struct pollfd){drive->landed_fd, POLLIN, 0}, 1, -1);
    return read;
}

static void *start_first(void *refusal)
{
    if (*(int *)refusal)
        refuse_system_call(SYS_io_uring_enter, *(int *)refusal);
    start(&first);
    return NULL;
}

static void start_first_on_a_thread(int refusal)
{
    pthread_t thread;
    cr_assert(pthread_create(&thread, NULL, start_first, &refusal) == 0 && pthread_join(thread, NULL) == 0);
}

Test(ring, a_submission_that_is_put_off_comes_back_unread_and_the_ring_goes_on, .timeout = 50)
{
    static const int refusals[] = {EAGAIN, EBUSY, ENOMEM};
    open_ring();
    for (size_t i = 0; i < COUNT_OF(refusals); i++) {
        start_first_on_a_thread(refusals[i]);
        cr_assert(await() == &first && read_was_put_off(&first));
        cr_assert_eq(write(ends[1], "x", 1), 1);
        start(&second);
        cr_assert(await() == &second && second.result == 1 && bytes[0] == 0 && !drive->ops->reap(drive));
    }
    drive->ops->close(drive);
}

Test(ring, a_read_whose_thread_has_ended_is_at_worst_put_off, .timeout = 50)
{
    open_ring();
    start_first_on_a_thread(0);
    cr_assert_eq(write(ends[1], "x", 1), 1);
    cr_assert(await() == &first && (first.result == 1 || read_was_put_off(&first)), "%d", first.result);
    drive->ops->close(drive);
}
