#include <criterion/criterion.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "engine/identity.h"
#include "io/little_endian.h"
#include "tests/support/models.h"
#include "tests/support/sandbox.h"

static struct error error;
static struct checkpoint *checkpoint;
static struct blueprint blueprint;
static int fd = -1; /* the model's first file */

static void close_model(void)
{
    blueprint_free(&blueprint);
    checkpoint_close(checkpoint);
    close(fd);
}

static void open_model(const char *family, const char *name, uint32_t shard_count)
{
    if (checkpoint)
        close_model();
    ASSERT_OK(checkpoint_open(synth_model(family, "Q4_0", name, shard_count).text, &checkpoint, &error));
    ASSERT_OK(blueprint_read(checkpoint, &blueprint, &error));
    fd = open(checkpoint->files[0].path, O_RDWR | O_CLOEXEC);
    cr_assert(fd >= 0);
}

static void open_mixture(void)
{
    open_model("mixtral", "model.gguf", 1);
}

TestSuite(identity, .init = open_mixture, .fini = close_model);

static uint64_t identity(void)
{
    uint64_t value;
    ASSERT_OK(model_identity(checkpoint, &blueprint, &value, &error));
    return value;
}

static void overwrite(uint64_t offset, uint64_t bytes)
{
    uint8_t *pattern = malloc(bytes + 8);
    for (uint64_t at = 0; at < bytes; at += 8)
        little_store(pattern + at, 8, scramble(at));
    cr_assert(pwrite(fd, pattern, bytes, (off_t)offset) == (ssize_t)bytes);
    free(pattern);
}

static void retrain(enum role role, uint32_t layer, uint32_t expert)
{
    const struct stored_matrix *matrix = blueprint_matrix(&blueprint, role, layer, expert);
    overwrite(matrix->offset, matrix->row_count * type_bytes(matrix->type, matrix->width));
}

Test(identity, ignores_path_time_and_shards)
{
    uint64_t whole = identity();
    open_model("mixtral", "split.gguf", 3);
    cr_assert(checkpoint->file_count == 3 && identity() == whole);
}

Test(identity, tells_a_fine_tune_of_attention_router_or_experts_in_any_layer)
{
    const enum role roles[] = {ROLE_QUERY, ROLE_VALUE, ROLE_ROUTER, ROLE_EXPERT_DOWN};
    for (uint32_t layer = 0; layer < blueprint.shape.layer_count; layer++)
        for (size_t i = 0; i < COUNT_OF(roles); i++) {
            uint64_t before = identity();
            uint32_t count = roles[i] >= FIRST_EXPERT_ROLE ? blueprint.shape.expert_count : 1;
            for (uint32_t expert = 0; expert < count; expert++)
                retrain(roles[i], layer, expert);
            cr_assert(identity() != before, "role %d of layer %u", roles[i], layer);
        }
}

Test(identity, tells_a_fine_tune_of_a_dense_model)
{
    open_model("llama", "dense.gguf", 1);
    uint64_t before = identity();
    retrain(ROLE_DOWN, 3, 0);
    cr_assert(identity() != before);
}

/* Stored files are found by it. */
Test(identity, is_the_same_in_every_release)
{
    for (size_t i = 0; i < checkpoint->tensor_count; i++)
        overwrite(checkpoint->tensors[i].offset, checkpoint->tensors[i].bytes);
    cr_assert(identity() == UINT64_C(0xf2d4be8a2c08f369), "%#" PRIx64, identity());
}

static size_t cached_page_count(void)
{
    size_t bytes = checkpoint->files[0].bytes, page_count = divide_up(bytes, (uint64_t)getpagesize()), cached = 0;
    void *map = mmap(NULL, bytes, PROT_READ, MAP_SHARED, fd, 0);
    unsigned char *pages = calloc(page_count, 1);
    cr_assert(map != MAP_FAILED && mincore(map, bytes, pages) == 0);
    for (size_t i = 0; i < page_count; i++)
        cached += pages[i] & 1;
    free(pages);
    munmap(map, bytes);
    return cached;
}

Test(identity, leaves_nothing_in_the_page_cache_even_without_direct_reads)
{
    cr_assert(fdatasync(fd) == 0 && posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED) == 0);
    if (cached_page_count() > 0)
        cr_skip_test("this file system keeps files in memory");
    uint64_t direct = identity();
    cr_assert(cached_page_count() == 0);
    refuse_direct_open();
    cr_assert(identity() == direct && cached_page_count() == 0);
}

Test(identity, file_that_shrank_is_an_error)
{
    uint64_t value;
    cr_assert(ftruncate(fd, (off_t)checkpoint->files[0].bytes / 2) == 0);
    cr_assert(model_identity(checkpoint, &blueprint, &value, &error) == FAILED);
    ASSERT_SAYS(error.message, "model.gguf: it has become shorter");
}
