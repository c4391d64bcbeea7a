#include <fcntl.h>
#include <stdalign.h>
#include <unistd.h>
#include <xxhash.h>

#include "engine/prefixes/record.h"
#include "tests/support/prefixes.h"

static struct backend host;

static void fill(uint8_t *block, size_t size)
{
    for (size_t i = 0; i < size; i++)
        block[i] = (uint8_t)scramble(i);
}

Test(format, a_block_larger_than_the_buffer_comes_back_whole)
{
    static uint8_t block[2 * RECORD_BUFFER_BYTES + BLOCK_BYTES], copy[sizeof block];
    fill(block, sizeof block);
    struct series large = {.block_bytes = sizeof block};
    struct record record = {.stretch.count = 1};
    /* Direct I/O refuses the second buffer, as some file systems refuse any. */
    static alignas(BLOCK_BYTES) uint8_t roomy[RECORD_BUFFER_BYTES + 1];
    for (int misalignment = 0; misalignment < 2; misalignment++) {
        struct passage passage = {&FERRY_FOR(&host), roomy + misalignment};
        int fd = open(scratch_path("record-%d", misalignment).text, O_RDWR | O_CREAT, 0600);
        memset(copy, 0, sizeof copy);
        cr_assert_eq(record_write(fd, &large, &record, block, passage), 0);
        cr_assert_not(is_trouble(record_read(fd, &large, record_key(&record), copy, passage)));
        cr_assert(memcmp(block, copy, sizeof block) == 0);
        close(fd);
    }
}

Test(format, the_version_of_the_arithmetic_stands_for_these_bits, .fini = keeper_unload)
{
    keeper_load((sluice_options){0});
    sluice_sequence *sequence = new_sequence(keeper.model);
    feed_text(sequence, 1, 2 * BLOCK);
    uint64_t hash = XXH3_64bits(sequence->table.blocks[1]->loan.data, keeper.block_bytes);
    sluice_sequence_free(sequence);
    cr_assert(ARITHMETIC_VERSION == 1 && hash == 0xaa7fc642d8ad7589,
              "Keys and values now hash to %#lx. Unless only the test's model has changed, raise ARITHMETIC_VERSION.",
              (unsigned long)hash);
}
