#include <criterion/criterion.h>
#include <errno.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "io/arena.h"
#include "io/clock.h"
#include "io/drive.h"
#include "io/log.h"
#include "tests/support/sandbox.h"
#include "tests/support/scratch.h"

enum { BLOCK_COUNT = 40 };

static struct error error;
static uint64_t words[BLOCK_COUNT * BLOCK_BYTES / 8];
static struct path path;
static struct weight_file files[2];
static unsigned line_count;

static void count_line(void *context, const char *line)
{
    line_count += strstr(line, context) != NULL;
}

static void write_file(void)
{
    for (size_t i = 0; i < COUNT_OF(words); i++)
        words[i] = scramble(i);
    path = scratch_file("weights", words, sizeof words);
    files[0] = files[1] = (struct weight_file){.path = path.text, .bytes = sizeof words};
}

TestSuite(drive, .init = write_file);

/* Reads every block at once, and one past the end. */
static void check_reads(struct drive *drive, bool pinned)
{
    struct arena *arena;
    ASSERT_OK(weight_files_open(files, 2, &error));
    ASSERT_OK(arena_create(2 * MIB, (struct numa_choice){0}, NULL, 0, &arena, &error));
    if (pinned && !drive->ops->pin(drive, 0, arena_base(arena), 2 * MIB))
        cr_log_warn("The memlock limit is too low to try registered buffers.");
    struct read reads[BLOCK_COUNT + 1];
    for (size_t i = 0; i < COUNT_OF(reads); i++) {
        reads[i] = (struct read){.file = &files[i % 2],
                                 .offset = i * BLOCK_BYTES,
                                 .buffer = arena_base(arena) + i * BLOCK_BYTES,
                                 .bytes = BLOCK_BYTES};
        drive->ops->queue(drive, &reads[i]);
    }
    drive->ops->commit(drive);
    for (size_t left = COUNT_OF(reads); left > 0;) {
        struct read *read = drive->ops->reap(drive);
        if (read)
            cr_assert_eq(read->result, read == &reads[BLOCK_COUNT] ? 0 : (int32_t)BLOCK_BYTES);
        else
            cr_assert_neq(poll(&(struct pollfd){.fd = drive->landed_fd, .events = POLLIN}, 1, 30000), 0);
        left -= read != NULL;
    }
    cr_assert(memcmp(arena_base(arena), words, sizeof words) == 0);
    cr_assert_null(drive->ops->reap(drive));
    drive->ops->close(drive);
    arena_destroy(arena);
    weight_files_close(files, 2);
}

static struct drive *open_drive(enum io_mode mode)
{
    struct drive *drive;
    status result = drive_open(mode, RING_PLAIN, &drive, &error);
    if (result != OK && mode == IO_URING)
        cr_skip_test("io_uring is refused here");
    ASSERT_OK(result);
    return drive;
}

Test(drive, the_ring_reads_into_plain_and_registered_buffers)
{
    check_reads(open_drive(IO_URING), false);
    check_reads(open_drive(IO_URING), true);
}

Test(drive, polling_rings_read_the_same_even_from_files_that_cannot_be_polled)
{
    for (int buffered = 0; buffered < 2; buffered++) {
        for (enum ring_mode mode = RING_SQPOLL; mode <= RING_IOPOLL; mode++) {
            struct drive *drive;
            if (drive_open(IO_URING, mode, &drive, &error) != OK)
                cr_skip_test("io_uring is refused here");
            check_reads(drive, !buffered);
        }
        refuse_direct_open();
    }
}

Test(drive, a_cap_is_not_exceeded_after_idle_time)
{
    for (enum io_mode mode = IO_AUTO; mode <= IO_THREADS; mode += IO_THREADS) {
        struct drive *drive;
        ASSERT_OK(capped_drive_open(open_drive(mode), sizeof words / 0.05, &drive, &error));
        usleep(50000);
        uint64_t start_ns = clock_ns();
        check_reads(drive, false);
        cr_assert_geq(seconds_since(start_ns), 0.05);
    }
}

Test(drive, threads_read_the_same)
{
    check_reads(open_drive(IO_THREADS), false);
}

Test(drive, a_ring_that_cannot_be_entered_gives_way_to_threads)
{
    log_redirect(count_line, "using reader threads");
    refuse_system_call(SYS_io_uring_enter, EPERM);
    struct drive *drive = open_drive(IO_AUTO);
    cr_assert_str_eq(drive->name, "threads");
    cr_assert_eq(line_count, 1);
    check_reads(drive, false);
}

Test(drive, reads_that_the_ring_stops_taking_fail)
{
    struct drive *drive = open_drive(IO_URING);
    refuse_system_call(SYS_io_uring_enter, EPERM);
    for (int round = 0; round < 2; round++) {
        struct read read = {.file = files, .buffer = (uint8_t *)words, .bytes = BLOCK_BYTES};
        drive->ops->queue(drive, &read);
        drive->ops->commit(drive);
        cr_assert_eq(drive->ops->reap(drive), &read);
        cr_assert_eq(read.result, -EPERM);
    }
    drive->ops->close(drive);
}

Test(drive, a_refused_first_read_means_buffered_reads_and_one_log_line)
{
    log_redirect(count_line, "using buffered reads");
    refuse_first_direct_read();
    ASSERT_OK(weight_files_open(files, 2, &error));
    cr_assert(!files[0].direct && !files[1].direct);
    cr_assert_eq(line_count, 1);
    weight_files_close(files, 2);
}

Test(drive, a_file_that_changed_size_is_refused)
{
    files[1].bytes++;
    cr_assert_eq(weight_files_open(files, 2, &error), FAILED);
    ASSERT_SAYS(error.message, "changed while");
}

static atomic_uint pinned_slabs, unpin_count;

static bool pin_but_slab_2(void *context, uint32_t slab, void *base, size_t bytes)
{
    (void)context, (void)base, (void)bytes;
    pinned_slabs |= 1u << slab;
    return slab != 2;
}

static void count_unpin(void *context, uint32_t slab, void *base)
{
    (void)context, (void)slab, (void)base;
    unpin_count++;
}

Test(arena, only_used_slabs_are_pinned)
{
    struct arena *arena;
    ASSERT_OK(arena_create(130 * MIB, (struct numa_choice){0}, &(struct pinner){pin_but_slab_2, count_unpin, NULL}, 1,
                           &arena, &error));
    uint8_t *base = arena_base(arena);
    cr_assert_eq((uintptr_t)base % (2 * MIB), 0);
    cr_assert_eq(arena_run_bytes(arena, base + 63 * MIB, 2 * MIB), MIB);
    arena_warm(arena, base + 64 * MIB);
    while (pinned_slabs != 2)
        usleep(1000);
    arena_warm(arena, base + 129 * MIB);
    while (pinned_slabs == 2)
        usleep(1000);
    arena_destroy(arena);
    cr_assert_eq(pinned_slabs, 6);
    cr_assert_eq(unpin_count, 1);
}
