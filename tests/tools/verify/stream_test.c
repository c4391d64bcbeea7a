#include <criterion/criterion.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "io/stream.h"
#include "tests/support/scratch.h"

enum { SIZE = STREAM_MEMORY_BYTES + STREAM_PIECE_BYTES + 5 };

static struct error error;
static uint64_t words[SIZE / 8 + 1], taken_bytes;
static struct drive *inner;

static void take(void *context, uint64_t offset, const uint8_t *bytes, size_t size)
{
    (void)context;
    cr_assert(offset == taken_bytes && memcmp((uint8_t *)words + offset, bytes, size) == 0);
    taken_bytes += size;
}

static void queue_less(struct drive *drive, struct read *read)
{
    (void)drive;
    read->bytes = MIN(read->bytes, 300 * BLOCK_BYTES);
    inner->ops->queue(inner, read);
}

static void commit(struct drive *drive)
{
    (void)drive;
    inner->ops->commit(inner);
}

static struct read *reap(struct drive *drive)
{
    (void)drive;
    return inner->ops->reap(inner);
}

Test(stream, short_reads_are_continued_and_a_file_that_shrinks_is_an_error)
{
    for (size_t i = 0; i < COUNT_OF(words); i += 61)
        words[i] = i;
    struct path path = scratch_file("data", words, SIZE);
    struct weight_file file = {.path = path.text, .bytes = SIZE};
    uint8_t *memory = aligned_alloc(BLOCK_BYTES, STREAM_MEMORY_BYTES);
    ASSERT_OK(weight_files_open(&file, 1, &error));
    ASSERT_OK(drive_open(IO_AUTO, RING_PLAIN, &inner, &error));
    struct drive drive = {&(struct drive_ops){queue_less, commit, .reap = reap}, "short", inner->landed_fd};
    cr_assert_eq(stream_file(&drive, &file, memory, take, NULL), 0);
    cr_assert_eq(taken_bytes, SIZE);

    taken_bytes = 0;
    cr_assert(truncate(path.text, 3 * MIB + 1) == 0);
    cr_assert_eq(stream_file(&drive, &file, memory, take, NULL), ENODATA);
    cr_assert_leq(taken_bytes, STREAM_PIECE_BYTES);
    inner->ops->close(inner);
    weight_files_close(&file, 1);
    free(memory);
}
