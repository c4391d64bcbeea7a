#include <criterion/criterion.h>
#include <math.h>

#include "kernels/unpack.h"
#include "tests/support/scratch.h"
#include "tools/verify/scan.h"

/* A file of one tensor, which is fed in pieces that end within blocks. */
enum { START = 1056, ROWS = 256, COLUMNS = 1024, PIECE_BYTES = 3001 };

static uint8_t bytes[START + ROWS * COLUMNS * 4];
static struct tensor tensor;
static struct item item;
static size_t row;

static void make_stored(const char *name, const char *type_name, enum weight_type type, size_t row_bytes)
{
    row = row_bytes;
    tensor = (struct tensor){name, type, type_name, 2, {ROWS, COLUMNS}, .offset = START, .bytes = ROWS * row};
    memset(bytes, 0x11, START + tensor.bytes);
}

static void make(const char *name, enum weight_type type)
{
    make_stored(name, type_infos[type].name, type, type_bytes(type, COLUMNS));
}

static enum verdict scan_all(void)
{
    item = (struct item){.bytes = START + tensor.bytes, .tensors = &tensor, .tensor_count = 1};
    struct scan scan = {.item = &item};
    for (uint64_t at = 0; at < item.bytes; at += PIECE_BYTES) {
        static uint8_t piece[PIECE_BYTES]; /* a copy, so that nothing before it can be seen */
        size_t size = MIN(PIECE_BYTES, item.bytes - at);
        scan_add(&scan, at, memcpy(piece, bytes + at, size), size);
    }
    scan_end(&scan);
    return item.verdict;
}

Test(scan, fails_just_the_blocks_that_unpack_to_something_not_finite)
{
    for (enum weight_type type = 0; type < GGUF_TYPE_COUNT; type++) {
        make("blk.0.ffn_up.weight", type);
        struct finite_test test = finite_test_of(&tensor);
        const struct type_info *info = &type_infos[type];
        size_t failed_count = 0;
        for (uint64_t trial = 0; trial < 400 && type != TYPE_MXFP4; trial++) {
            uint8_t block[BLOCK_LIMIT_BYTES];
            float values[256];
            for (size_t i = 0; i < info->block_bytes; i++)
                block[i] = (uint8_t)(scramble(256 * trial + i) | scramble(~(256 * trial + i)));
            type_widen(type, block, info->block_weights, values);
            if ((finite_test_run(&test, block, 1) == 0) == (isfinite(values[0]) != 0))
                cr_assert_fail("%s, trial %d", info->name, (int)trial);
            failed_count += !isfinite(values[0]);
        }
        cr_assert(failed_count > 0 || type == TYPE_MXFP4, "%s", info->name);
    }
}

Test(scan, finds_one_bad_scale_of_any_type_within_a_piece_or_across_two)
{
    for (enum weight_type type = 0; type < GGUF_TYPE_COUNT; type++) {
        uint32_t block_bytes = type_infos[type].block_bytes;
        for (uint64_t near = PIECE_BYTES - 1; near <= 2 * PIECE_BYTES; near += 1500) {
            make("blk.0.ffn_up.weight", type);
            tensor.bytes = 16 * row + 64 * (uint64_t)block_bytes;
            tensor.bytes = align_up(MAX(tensor.bytes, 3 * PIECE_BYTES), block_bytes);
            cr_assert_eq(scan_all(), VERDICT_SCANNED, "%s", tensor.type_name);
            uint64_t at = START + align_down(near - START, block_bytes);
            type_set_scales(type, bytes + at, INFINITY, 0);
            cr_assert_eq(scan_all(), VERDICT_DAMAGED, "%s", tensor.type_name);
            ASSERT_SAYS(item.detail, path_format("not finite at byte %d, in blk.0.ffn_up", (int)at).text);
        }
    }
}

Test(scan, knows_the_bytes_that_are_no_number)
{
    static const struct {
        const char *name, *type;
        uint8_t byte;
        enum verdict verdict;
    } cases[] = {
        {"up.weight", "F8_E4M3", 0xff, VERDICT_DAMAGED},  {"up.weight", "F8_E4M3", 0x7e, VERDICT_SCANNED},
        {"up.weight", "F8_E5M2", 0x7c, VERDICT_DAMAGED},  {"up.scale", "F8_E8M0", 0xff, VERDICT_DAMAGED},
        {"up_proj_scales", "U8", 0xff, VERDICT_DAMAGED},  {"up_proj_blocks", "U8", 0xff, VERDICT_SCANNED},
        {"up.weight_scale", "U8", 0xfe, VERDICT_SCANNED},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        make_stored(cases[i].name, cases[i].type, TYPE_COUNT, COLUMNS);
        bytes[5000] = cases[i].byte;
        cr_assert_eq(scan_all(), cases[i].verdict, "case %zu", i);
    }
}

Test(scan, a_vector_may_hold_an_infinity_but_no_nan)
{
    make("input_max", TYPE_F32);
    tensor.rank = 1;
    type_set_scales(TYPE_F32, bytes + START, INFINITY, 0);
    cr_assert_eq(scan_all(), VERDICT_SCANNED);
    type_set_scales(TYPE_F32, bytes + START + 400, NAN, 0);
    cr_assert_eq(scan_all(), VERDICT_DAMAGED);
}

Test(scan, finds_one_zeroed_page_in_any_type)
{
    for (enum weight_type type = 0; type < TYPE_COUNT; type++) {
        make(type % 2 ? "token_embd.weight" : "blk.0.ffn_up.weight", type);
        memset(bytes + 8192, 0, 4096);
        cr_assert_eq(scan_all(), VERDICT_DAMAGED, "%s", tensor.type_name);
        ASSERT_SAYS(item.detail, "4.0 KiB of zeros at byte 8192");
    }
}

Test(scan, finds_erased_codes)
{
    make_stored("up.weight_packed", "I32", TYPE_COUNT, 512);
    memset(bytes + START + 8 * row, 0xff, 8 * row);
    cr_assert_eq(scan_all(), VERDICT_DAMAGED);
    ASSERT_SAYS(item.detail, "4.0 KiB of 0xFF");
}

Test(scan, padding_rows_of_an_embedding_and_zero_biases_pass_in_silence)
{
    make("model.embed_tokens.weight", TYPE_BF16);
    memset(bytes + START + 100 * row - 1, 0, (ROWS - 100) * row + 1);
    cr_assert(scan_all() == VERDICT_SCANNED && !item.detail[0], "%s", item.detail);
    make("blk.0.ffn_up_exps.bias", TYPE_F32);
    memset(bytes + 8192, 0, 65536);
    cr_assert(scan_all() == VERDICT_SCANNED && !item.detail[0], "%s", item.detail);
}

Test(scan, dead_rows_get_a_remark_unless_they_are_much_of_the_file)
{
    make("blk.0.ffn_up.weight", TYPE_Q6_K);
    memset(bytes + START + 3 * row - 210, 0, 10 * row + 210);
    cr_assert_eq(scan_all(), VERDICT_SCANNED);
    ASSERT_SAYS(item.detail, "zeros in whole rows, first in blk.0.ffn_up.weight");
    memset(bytes + START, 0, tensor.bytes);
    cr_assert_eq(scan_all(), VERDICT_DAMAGED);
}
