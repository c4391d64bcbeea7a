#include "tools/verify/scan.h"

#include <inttypes.h>
#include <string.h>

#include "io/units.h"

/* Weights beside a blank may be zero too, and lengthen it by up to the slack. */
enum { BLANK_BYTES = 4096, SLACK_BYTES = 16, SECTOR_BYTES = 512 };

static uint64_t end_of(const struct tensor *tensor)
{
    return tensor->offset + tensor->bytes;
}

/* The first tensor that ends after `offset`, or the end of them all. */
static const struct tensor *tensor_from(const struct item *item, uint64_t offset)
{
    size_t low = 0, high = item->tensor_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (end_of(&item->tensors[middle]) > offset)
            high = middle;
        else
            low = middle + 1;
    }
    return item->tensors + low;
}

static void condemn(struct scan *scan, const char *what, const struct tensor *tensor, uint64_t offset)
{
    if (scan->item->verdict == VERDICT_OPEN)
        item_judge(scan->item, VERDICT_DAMAGED, "has %s at byte %" PRIu64 ", in %.200s.", what, offset, tensor->name);
}

/* ---- Numbers ---- */

static void test_blocks(struct scan *scan, const struct tensor *tensor, const struct finite_test *test, uint64_t offset,
                        const uint8_t *blocks, size_t count)
{
    size_t first = finite_test_run(test, blocks, count);
    if (first < count)
        condemn(scan, "a number that is not finite", tensor, offset + first * test->block_bytes);
}

/* Tests the blocks that end in this piece. */
static void test_numbers(struct scan *scan, const struct tensor *tensor, uint64_t offset, const uint8_t *bytes,
                         size_t size)
{
    struct finite_test test = finite_test_of(tensor);
    if (test.block_bytes == 0)
        return;
    uint64_t at = tensor->offset + align_down(left_after(offset, tensor->offset), test.block_bytes);
    uint64_t end = MIN(end_of(tensor), offset + size);
    if (at < offset && at + test.block_bytes <= end) {
        uint8_t block[BLOCK_LIMIT_BYTES];
        size_t held = offset - at;
        memcpy(block, scan->tail + sizeof scan->tail - held, held);
        memcpy(block + held, bytes, test.block_bytes - held);
        test_blocks(scan, tensor, &test, at, block, 1);
        at += test.block_bytes;
    }
    if (at >= offset)
        test_blocks(scan, tensor, &test, at, bytes + (at - offset), (end - at) / test.block_bytes);
}

/* ---- Blanks ---- */

static bool is_named(const struct tensor *tensor, const char *const *parts)
{
    while (*parts && !strstr(tensor->name, *parts))
        parts++;
    return *parts != NULL;
}

/* All else may be blank anywhere. */
static bool is_matrix(const struct tensor *tensor)
{
    return tensor->rank >= 2 && tensor->bytes > 0 && strcmp(tensor->type_name, "I64") != 0 &&
           !is_named(tensor, (const char *[]){"bias", "mask", "zero", "tid2eid", NULL});
}

static bool has_row_for_each_token(const struct tensor *tensor)
{
    return has_prefix(tensor->name, "output.") || is_named(tensor, (const char *[]){"embd", "embed", "head", NULL});
}

/* A fourth dimension is a block of the row. */
static uint64_t row_bytes(const struct tensor *tensor)
{
    uint64_t bytes = tensor->bytes;
    for (uint32_t i = 0; i < MIN(tensor->rank - 1, 2); i++)
        bytes /= MAX(tensor->shape[i], 1);
    return MAX(bytes, 1);
}

static bool is_whole_units(uint64_t start, uint64_t end, uint64_t unit)
{
    return align_up(start, unit) - start <= SLACK_BYTES && end % unit <= SLACK_BYTES;
}

/* A model's own zeros fill rows, but damage knows nothing of those. */
static bool fits_rows(const struct scan *scan, const struct tensor *tensor, uint64_t start, uint64_t end)
{
    if (is_whole_units(start, end, row_bytes(tensor)))
        return true;
    /* Quantizers write zeros for a block of 256 tiny weights. */
    const struct type_info *info = tensor->type < GGUF_TYPE_COUNT ? &type_infos[tensor->type] : NULL;
    return info && info->block_weights == 256 && is_whole_units(start, end, info->block_bytes) &&
           !is_whole_units(scan->blank.start, scan->blank.end, SECTOR_BYTES);
}

static void judge_blank(struct scan *scan)
{
    const struct item *item = scan->item;
    struct blank blank = scan->blank;
    if (blank.end - blank.start < BLANK_BYTES || item->tensor_count == 0)
        return;
    for (const struct tensor *tensor = tensor_from(item, blank.start);
         tensor < item->tensors + item->tensor_count && tensor->offset < blank.end; tensor++) {
        uint64_t start = MAX(blank.start, tensor->offset) - tensor->offset;
        uint64_t end = MIN(blank.end, end_of(tensor)) - tensor->offset;
        if (!is_matrix(tensor) || end - start <= SLACK_BYTES)
            continue;
        if (blank.fill != 0 || !fits_rows(scan, tensor, start, end)) {
            struct file_path what =
                path_format("%s of %s", size_text(blank.end - blank.start).text, blank.fill ? "0xFF" : "zeros");
            condemn(scan, what.text, tensor, tensor->offset + start);
        } else if (!has_row_for_each_token(tensor)) {
            scan->idle_bytes += end - start;
            scan->first_idle = scan->first_idle ? scan->first_idle : tensor;
        }
    }
}

static void add_blank(struct scan *scan, struct blank blank)
{
    if (blank.start == scan->blank.end && blank.fill == scan->blank.fill) {
        scan->blank.end = blank.end;
        return;
    }
    judge_blank(scan);
    scan->blank = blank;
}

/* Looks at the first byte, the last, and so many between that no blank can lie between two. */
static void find_blanks(struct scan *scan, uint64_t offset, const uint8_t *bytes, size_t size)
{
    for (size_t start = 0, end = 0; end < size; start = MIN(end + BLANK_BYTES, size) - 1) {
        uint8_t fill = bytes[start];
        end = start + 1;
        if (fill != 0 && fill != 0xff)
            continue;
        while (start > 0 && bytes[start - 1] == fill)
            start--;
        while (end < size && bytes[end] == fill)
            end++;
        add_blank(scan, (struct blank){offset + start, offset + end, fill});
    }
}

void scan_add(struct scan *scan, uint64_t offset, const uint8_t *bytes, size_t size)
{
    const struct item *item = scan->item;
    if (item->verdict != VERDICT_OPEN || item->tensor_count == 0)
        return;
    for (const struct tensor *tensor = tensor_from(item, offset);
         tensor < item->tensors + item->tensor_count && tensor->offset < offset + size; tensor++)
        test_numbers(scan, tensor, offset, bytes, size);
    find_blanks(scan, offset, bytes, size);
    if (size >= sizeof scan->tail)
        memcpy(scan->tail, bytes + size - sizeof scan->tail, sizeof scan->tail);
}

void scan_end(struct scan *scan)
{
    struct item *item = scan->item;
    judge_blank(scan);
    if (item->verdict != VERDICT_OPEN)
        return;
    item->verdict = VERDICT_SCANNED;
    struct short_text idle = size_text(scan->idle_bytes);
    if (scan->idle_bytes > item->bytes / 4)
        item_judge(item, VERDICT_DAMAGED, "has %s of zeros, from %.200s on.", idle.text, scan->first_idle->name);
    else if (item->original && item->tensor_count == 0)
        item_judge(item, VERDICT_SCANNED, "was only read: its original's header shows no weights to look at.");
    else if (scan->first_idle)
        item_judge(item, VERDICT_SCANNED,
                   "has %s of zeros in whole rows, first in %.200s. Padding and unused experts look so, and only a "
                   "checksum can tell.",
                   idle.text, scan->first_idle->name);
}
