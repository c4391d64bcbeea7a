/* Reads that the kernel really holds on to, under the real ring and the real reader threads. */
#include <criterion/criterion.h>
#include <fcntl.h>
#include <unistd.h>

#include "tests/support/jobs.h"
#include "tests/support/sandbox.h"

TestSuite(stall, .fini = stage_stop, .timeout = 50);

enum { HELD_FD = 900 };

static const struct script script = {1, 5, .step_count = 2};

static void assert_times_out(void)
{
    struct trial_job *job = job_start(script);
    cr_assert_eq(job_await(job), FAILED);
    ASSERT_SAYS(job->error.message, stage.model->storage.mounts->folder);
    ASSERT_SAYS(job->error.message, "does not answer");
}

/* The second job is refused without a wait, or the test would run out of time. */
static void stall(const char *io)
{
    stage_start((sluice_options){.io = io, .cache_limit = SLUICE_CACHE_SHARE}, (sluice_scheduling){0});
    struct storage *storage = &stage.model->storage;
    int fd = storage->copies->file.fd;
    storage->copies->file.fd = HELD_FD;
    storage->patience_ns = 1000000;
    assert_times_out();
    storage->patience_ns = USUAL_PATIENCE_NS;
    assert_times_out();
    storage->copies->file.fd = fd;
}

/* Closing `holder` has the reads come back. */
static void check_stall(const char *io, int holder, bool comes_back)
{
    stall(io);
    if (!comes_back)
        stage_stop();
    close(holder);
    if (!comes_back) {
        usleep(50000); /* for the sanitizers to see what the late reads touch */
        return;
    }
    struct trial_job *job;
    for (unsigned tries = 0; job_await(job = job_start(script)) != OK; stage_clear())
        nap_or_fail(tries++, "the drive serves again");
    assert_as_alone(job);
}

static void check_ring(bool comes_back)
{
    struct drive *ring;
    if (ring_drive_open(RING_PLAIN, &ring, &(struct error){0}) != OK)
        cr_skip_test("io_uring is refused here");
    ring->ops->close(ring);
    int ends[2];
    cr_assert(pipe2(ends, O_CLOEXEC) == 0 && dup2(ends[0], HELD_FD) == HELD_FD);
    check_stall("uring", ends[1], comes_back);
}

static void check_threads(bool comes_back)
{
    int holder = hold_reads_of(HELD_FD);
    if (holder < 0)
        cr_skip_test("seccomp cannot hold system calls here");
    check_stall("threads", holder, comes_back);
}

Test(stall, the_ring_times_out_and_serves_again_once_its_reads_are_back)
{
    check_ring(true);
}

Test(stall, the_ring_closes_with_reads_still_out)
{
    check_ring(false);
}

Test(stall, threads_time_out_and_serve_again_once_their_reads_are_back)
{
    check_threads(true);
}

Test(stall, threads_close_with_reads_still_out)
{
    check_threads(false);
}
