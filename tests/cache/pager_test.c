/* The pager over a simulated drive and a simulated card. Every piece is compared with its file, byte for byte. */
#include <criterion/criterion.h>
#include <unistd.h>

#include "cache/pager.h"
#include "tests/support/scratch.h"
#include "tests/support/sim_drive.h"

enum {
    DENSE_COUNT = 40,
    LAYER_COUNT = 3,
    EXPERT_COUNT = 48,
    TOP_K = 4,
    KV_BLOCK_BYTES = 100 * 1024,
    KV_BLOCK_COUNT = 6
};
enum { PAGE_COUNT = DENSE_COUNT + LAYER_COUNT * EXPERT_COUNT };

static struct error error;
static uint64_t words[7 * MIB / 8];
static const uint8_t *const contents = (const uint8_t *)words;
static struct path path;
static struct weight_file file;
static struct page_table table;
static struct tier_plan ram, vram;
static struct sim_drive *sim;
static struct pager *pager;

/* A card whose copies happen only when they are waited for. */
static struct {
    struct device_memory device;
    struct {
        void *to;
        const void *from;
        size_t bytes;
    } copies[256];
    size_t copy_count, copied_bytes;
    bool broken;
} card;

static void queue_copy(void *context, void *to, const void *host, size_t bytes)
{
    (void)context;
    cr_assert(card.copy_count < COUNT_OF(card.copies) && (uint8_t *)to + bytes <= card.device.base + vram.total_bytes);
    card.copies[card.copy_count].to = to;
    card.copies[card.copy_count].from = host;
    card.copies[card.copy_count++].bytes = bytes;
}

static status settle(void *context, struct error *failure)
{
    (void)context;
    for (size_t i = 0; i < card.copy_count && !card.broken; i++) {
        memcpy(card.copies[i].to, card.copies[i].from, card.copies[i].bytes);
        card.copied_bytes += card.copies[i].bytes;
    }
    card.copy_count = 0;
    return card.broken ? FAIL(failure, "The card fell off the bus.") : OK;
}

/* Extents start anywhere in a block, and the last one ends with the file. The middle layer's experts are larger. */
static void lay_out(void)
{
    for (size_t i = 0; i < COUNT_OF(words); i++)
        words[i] = scramble(i);
    struct page_sizes counts = {
        .dense_count = DENSE_COUNT, .layer_count = LAYER_COUNT, .expert_count = EXPERT_COUNT, .top_k = TOP_K};
    ASSERT_OK(page_table_create(&table, &counts, &error));
    uint64_t offset = 77;
    for (page_id id = 0; id < PAGE_COUNT; id++) {
        struct page *page = &table.pages[id];
        *page = id < DENSE_COUNT ? (struct page){.extent_count = 1, .early_count = 1}
                                 : (struct page){.extent_count = 3, .early_count = 2};
        uint32_t bytes = id < DENSE_COUNT ? 20000 + 301 * id : (id - DENSE_COUNT) / EXPERT_COUNT == 1 ? 15001 : 9001;
        for (unsigned e = 0; e < page->extent_count; e++, offset += bytes)
            page->extents[e] = (struct extent){offset, bytes, 0};
    }
    page_table_measure(&table, 5000);
    cr_assert_leq(offset, sizeof words);
    path = scratch_file("weights", words, offset);
    file = (struct weight_file){.path = path.text, .bytes = offset};
    ASSERT_OK(weight_files_open(&file, 1, &error));
}

static void stop(void)
{
    pager_destroy(pager);
    if (sim)
        sim->drive.ops->close(&sim->drive);
    tier_plan_free(&ram);
    tier_plan_free(&vram);
    free(card.device.base);
    memset(&card, 0, sizeof card);
    pager = NULL;
    sim = NULL;
}

static void clean_up(void)
{
    stop();
    weight_files_close(&file, 1);
    page_table_free(&table);
}

TestSuite(pager, .init = lay_out, .fini = clean_up);

enum room { NONE, LEAST, HALF_TRUNK, AMPLE };

static void plan(enum room room, struct tier_limits limits, struct tier_plan *result)
{
    struct tier_needs needs = tier_needs(&table.sizes, &limits);
    limits.bytes = room == LEAST ? needs.least_bytes : room == AMPLE ? GIB : needs.least_bytes + 1200 * KIB;
    cr_assert(tier_plan_make(&table.sizes, &limits, result));
}

static void start(enum room ram_room, enum room vram_room, double share, uint64_t seed)
{
    stop();
    struct tier_limits limits = {
        .cache_share = share, .kv_block_bytes = KV_BLOCK_BYTES, .kv_block_count = KV_BLOCK_COUNT};
    sim = sim_drive_open(seed);
    sim->short_percent = 30;
    struct pager_setup setup = {&table, &file, &sim->drive, &ram, NULL, NULL};
    if (vram_room != NONE) {
        plan(vram_room, limits, &vram);
        card.device = (struct device_memory){.base = malloc(vram.total_bytes), .copy = queue_copy, .settle = settle};
        setup.vram = &vram;
        setup.device = &card.device;
        limits.pinned_above = vram.pinned;
        limits.kv_block_count = 0;
    }
    plan(ram_room, limits, &ram);
    ASSERT_OK(pager_create(&setup, &pager, &error));
    ASSERT_OK(pager_load(pager, NULL, NULL, &error));
}

static bool piece_is_right(const struct piece *piece)
{
    const struct page *page = &table.pages[piece->page];
    for (unsigned e = 0; e < page->extent_count && stage_of_extent(page, e) <= piece->stage; e++)
        if (memcmp(piece->extents[e], contents + page->extents[e].offset, page->extents[e].bytes) != 0)
            return false;
    return true;
}

/* Takes all pieces of the request, which is for the pages marked in `wanted`. */
static status drain(const bool *wanted)
{
    unsigned stages[PAGE_COUNT] = {0};
    struct pieces pieces;
    do {
        TRY(pager_next(pager, &pieces, &error));
        for (const struct piece *piece = pieces.items; piece < pieces.items + pieces.count; piece++)
            if (piece->stage != stages[piece->page]++ || !piece_is_right(piece))
                cr_assert_fail("Page %u, stage %d, is out of order or has the wrong bytes", piece->page, piece->stage);
    } while (pieces.count > 0);
    for (page_id page = 0; page < PAGE_COUNT; page++)
        if (stages[page] != (wanted[page] ? last_stage(&table.pages[page]) + 1 : 0))
            cr_assert_fail("Page %u came in %u pieces", page, stages[page]);
    return OK;
}

static status fetch_dense(page_id first, uint32_t count)
{
    bool wanted[PAGE_COUNT] = {0};
    memset(wanted + first, true, count);
    pager_request_dense(pager, first, count);
    return drain(wanted);
}

/* Token t chooses experts first + 5t, and the three after it. */
static status fetch_experts(uint32_t layer, uint32_t first, uint32_t token_count)
{
    bool wanted[PAGE_COUNT] = {0};
    uint32_t choices[16 * TOP_K];
    for (uint32_t i = 0; i < token_count * TOP_K; i++) {
        choices[i] = (first + i / TOP_K * 5 + i % TOP_K) % EXPERT_COUNT;
        wanted[expert_page(&table, layer, choices[i])] = true;
    }
    pager_request_experts(pager, layer, choices, token_count);
    return drain(wanted);
}

static void check_loose(void *context, uint32_t index, const void *bytes)
{
    struct extent *extent = (struct extent *)context + index;
    if (extent->bytes == 0 || memcmp(bytes, contents + extent->offset, extent->bytes) != 0)
        cr_assert_fail("Loose extent %u came twice or has the wrong bytes", index);
    extent->bytes = 0;
}

/* What a pass asks for. Like one that wants no logits, it may leave out the last dense pages. */
static status fetch_pass(uint64_t seed)
{
    struct extent rows[70];
    uint32_t token_count = seed % 4 ? 1 : 16, row_count = seed % 4 ? 1 : COUNT_OF(rows);
    for (uint32_t i = 0; i < row_count; i++)
        rows[i] = (struct extent){scramble(seed + i) % MIB, 5000, 0};
    TRY(pager_visit(pager, rows, row_count, check_loose, rows, &error));
    cr_assert(rows[0].bytes == 0 && rows[row_count - 1].bytes == 0);
    for (uint32_t layer = 0; layer < LAYER_COUNT; layer++) {
        TRY(fetch_dense(10 * layer, 7));
        TRY(fetch_dense(10 * layer + 7, 3));
        TRY(fetch_experts(layer, (uint32_t)(scramble(seed * 3 + layer) % 12), token_count));
    }
    return seed % 3 ? fetch_dense(30, 10) : OK;
}

Test(pager, every_layout_hands_out_the_right_bytes_whatever_the_drive_does)
{
    static const double shares[] = {0, 0.03, 0.25, 1};
    for (enum room vram_room = NONE; vram_room <= AMPLE; vram_room++) {
        for (enum room ram_room = LEAST; ram_room <= AMPLE; ram_room++) {
            for (size_t s = 0; s < COUNT_OF(shares); s++) {
                start(ram_room, vram_room, shares[s], vram_room * 100 + ram_room * 10 + s);
                for (uint64_t pass = 0; pass < 6; pass++)
                    ASSERT_OK(fetch_pass(pass));
            }
        }
    }
}

Test(pager, failures_end_the_request_and_never_leave_wrong_bytes)
{
    for (uint64_t seed = 0; seed < 8; seed++) {
        start(seed & 1 ? AMPLE : HALF_TRUNK, seed & 2 ? HALF_TRUNK : NONE, 0.25, seed);
        unsigned failure_count = 0;
        for (uint64_t pass = 0; pass < 30; pass++) {
            sim->failure_percent = pass % 2 ? 0 : 3;
            if (fetch_pass(pass) == OK)
                continue;
            failure_count++;
            ASSERT_SAYS(error.message, "weights at byte");
            ASSERT_SAYS(error.message, "Input/output error");
        }
        cr_assert(failure_count > 0 && failure_count < 25);
    }
}

Test(pager, failed_read_leaves_slot_free)
{
    start(AMPLE, NONE, 1, 1);
    sim->failure_percent = 100;
    cr_assert_eq(fetch_experts(0, 0, 1), FAILED);
    cr_assert_not(pager_holds_expert(pager, 0, 0));
    sim->failure_percent = 0;
    ASSERT_OK(fetch_experts(0, 0, 1));
    cr_assert(pager_holds_expert(pager, 0, 0));
}

Test(pager, failed_copy_leaves_no_page_ready_on_the_card)
{
    start(AMPLE, AMPLE, 1, 1);
    card.broken = true;
    cr_assert_eq(fetch_experts(0, 0, 16), FAILED);
    ASSERT_SAYS(error.message, "fell off the bus");
    card.broken = false;
    ASSERT_OK(fetch_experts(0, 0, 16));
}

Test(pager, a_file_cut_short_is_an_error_and_not_zeros)
{
    start(AMPLE, NONE, 1, 1);
    cr_assert(truncate(path.text, (off_t)file.bytes - 1) == 0);
    cr_assert_eq(fetch_experts(LAYER_COUNT - 1, EXPERT_COUNT - TOP_K, 1), FAILED);
    ASSERT_SAYS(error.message, "cut short while in use");
}

Test(pager, hits_read_nothing_and_copy_nothing)
{
    start(AMPLE, AMPLE, 0.25, 1);
    ASSERT_OK(fetch_experts(1, 0, 1));
    uint64_t read_bytes = pager_stats(pager).read_bytes, copied_bytes = card.copied_bytes;
    ASSERT_OK(fetch_experts(1, 0, 1));
    ASSERT_OK(fetch_dense(0, DENSE_COUNT));
    struct pager_stats stats = pager_stats(pager);
    cr_assert(stats.expert_hits == TOP_K && stats.expert_misses == TOP_K);
    cr_assert(stats.read_bytes == read_bytes && card.copied_bytes == copied_bytes);
}

Test(pager, a_batch_reads_each_expert_once_and_keeps_the_queue_deep)
{
    start(AMPLE, NONE, 0, 1);
    uint64_t before = pager_stats(pager).read_bytes;
    sim->most_in_flight = 0;
    ASSERT_OK(fetch_experts(0, 0, 16));
    struct pager_stats stats = pager_stats(pager);
    cr_assert_leq(stats.expert_misses, EXPERT_COUNT);
    cr_assert_leq(stats.read_bytes - before, stats.expert_misses * table.sizes.expert_bytes[0]);
    cr_assert_geq(sim->most_in_flight, 16);
}

Test(pager, a_slow_read_holds_up_no_other_piece)
{
    start(AMPLE, NONE, 1, 1);
    page_id slow = expert_page(&table, 0, 0);
    sim->slow_offset = table.pages[slow].extents[2].offset + BLOCK_BYTES;
    sim->short_percent = 0;
    pager_request_experts(pager, 0, (uint32_t[]){0, 1, 2, 3}, 1);
    struct pieces pieces;
    for (uint32_t count = 0; count < STAGE_COUNT * TOP_K - 1; count += pieces.count)
        ASSERT_OK(pager_next(pager, &pieces, &error));
    sim->slow_offset = UINT64_MAX;
    ASSERT_OK(pager_next(pager, &pieces, &error));
    cr_assert(pieces.count == 1 && pieces.items[0].page == slow && pieces.items[0].stage == STAGE_LATE);
}

Test(pager, a_streamed_trunk_is_read_ahead_and_once_for_each_pass)
{
    start(HALF_TRUNK, NONE, 0, 1);
    cr_assert(ram.pinned_bytes > 0 &&
              ram.streamed_bytes > ram.staging[STAGING_DENSE].slot_count * ram.staging[STAGING_DENSE].slot_bytes);
    ASSERT_OK(fetch_dense(0, DENSE_COUNT));
    uint64_t before = pager_stats(pager).read_bytes;
    sim->most_in_flight = 0;
    for (page_id page = 0; page < 10 * DENSE_COUNT; page++)
        ASSERT_OK(fetch_dense(page % DENSE_COUNT, 1));
    cr_assert_leq(pager_stats(pager).read_bytes - before, 10 * ram.streamed_bytes);
    cr_assert_geq(sim->most_in_flight, 2);
}

static unsigned fill_and_count(void)
{
    unsigned count = 0;
    for (uint32_t layer = 0; layer < LAYER_COUNT; layer++) {
        ASSERT_OK(fetch_experts(layer, 0, 16));
        for (uint32_t expert = 0; expert < EXPERT_COUNT; expert++)
            count += pager_holds_expert(pager, layer, expert);
    }
    return count;
}

Test(pager, lent_memory_leaves_the_cache_and_comes_back)
{
    start(AMPLE, NONE, 0.5, 1);
    cr_assert_eq(fill_and_count(), LAYER_COUNT * EXPERT_COUNT / 2);
    uint8_t *blocks[3 * KV_BLOCK_COUNT];
    for (size_t b = 0; b < COUNT_OF(blocks); b++) {
        blocks[b] = pager_lend(pager, KV_BLOCK_BYTES);
        cr_assert_not_null(blocks[b]);
        memcpy(blocks[b], contents + b, KV_BLOCK_BYTES);
        unsigned held = fill_and_count();
        cr_assert_eq(held < LAYER_COUNT * EXPERT_COUNT / 2, b >= KV_BLOCK_COUNT, "the spare room goes first");
    }
    for (size_t b = 0; b < COUNT_OF(blocks); b++)
        cr_assert(memcmp(blocks[b], contents + b, KV_BLOCK_BYTES) == 0);
    cr_assert_null(pager_lend(pager, GIB));
    pager_reclaim(pager);
    cr_assert_eq(fill_and_count(), LAYER_COUNT * EXPERT_COUNT / 2);
}
