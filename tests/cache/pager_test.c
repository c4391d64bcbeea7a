/* Requests: what is handed out, what is read for it, and how they fail. */
#include <unistd.h>

#include "tests/support/pager_rig.h"

TestSuite(pager, .init = rig_lay_out, .fini = rig_clean_up);

static void start(enum room ram, enum room vram, double share, uint64_t seed)
{
    rig_start((struct rig_setup){ram, vram, {.share = share}, .short_percent = 30, .stays_cold = true, .seed = seed});
}

Test(pager, every_layout_hands_out_the_right_bytes_whatever_the_drive_does)
{
    static const double shares[] = {0, 0.03, 0.25, 1};
    for (enum room vram_room = NONE; vram_room <= AMPLE; vram_room++) {
        for (enum room ram_room = LEAST; ram_room <= AMPLE; ram_room++) {
            for (size_t s = 0; s < COUNT_OF(shares); s++) {
                start(ram_room, vram_room, shares[s], vram_room * 100 + ram_room * 10 + s);
                for (uint64_t pass = 0; pass < 6; pass++)
                    ASSERT_DONE(rig_pass(pass, pass % 4 ? 1 : 16, NO_GUESSES));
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
            rig.drives[0]->failure_percent = pass % 2 ? 0 : 3;
            if (rig_pass(pass, pass % 4 ? 1 : 16, NO_GUESSES) == OK)
                continue;
            failure_count++;
            ASSERT_SAYS(rig.error.message, "weights at byte");
            ASSERT_SAYS(rig.error.message, "Input/output error");
        }
        cr_assert(failure_count > 0 && failure_count < 25);
    }
}

Test(pager, failed_read_leaves_slot_free)
{
    start(AMPLE, NONE, 1, 1);
    rig.drives[0]->failure_percent = 100;
    cr_assert_eq(rig_fetch_experts(0, 0, 1), FAILED);
    cr_assert_not(pager_holds_expert(rig.pager, 0, 0));
    rig.drives[0]->failure_percent = 0;
    ASSERT_DONE(rig_fetch_experts(0, 0, 1));
    cr_assert(pager_holds_expert(rig.pager, 0, 0));
}

Test(pager, failed_copy_leaves_no_page_ready_on_the_card)
{
    start(AMPLE, AMPLE, 0.25, 1);
    rig.card_is_broken = true;
    cr_assert_eq(rig_fetch_experts(0, 0, 16), FAILED);
    ASSERT_SAYS(rig.error.message, "fell off the bus");
    rig.card_is_broken = false;
    ASSERT_DONE(rig_fetch_experts(0, 0, 16));
}

Test(pager, a_file_cut_short_is_an_error_and_not_zeros)
{
    start(AMPLE, NONE, 1, 1);
    cr_assert(ftruncate(rig.file.fd, (off_t)rig.file.bytes - 1) == 0);
    cr_assert_eq(rig_fetch_experts(LAYER_COUNT - 1, EXPERT_COUNT - TOP_K, 1), FAILED);
    ASSERT_SAYS(rig.error.message, "cut short while in use");
}

Test(pager, hits_read_nothing_and_copy_nothing)
{
    start(AMPLE, AMPLE, 0.25, 1);
    ASSERT_DONE(rig_fetch_experts(1, 0, 1));
    struct pager_stats before = pager_stats(rig.pager);
    uint64_t copied_bytes = rig.copied_bytes;
    ASSERT_DONE(rig_fetch_experts(1, 0, 1));
    ASSERT_DONE(rig_fetch_dense(0, DENSE_COUNT));
    struct pager_stats stats = pager_stats(rig.pager);
    cr_assert(stats.expert_hits == before.expert_hits + TOP_K && stats.expert_misses == before.expert_misses);
    cr_assert(stats.read_bytes == before.read_bytes && rig.copied_bytes == copied_bytes);
}

Test(pager, a_batch_reads_each_expert_once_and_keeps_the_queue_deep)
{
    start(AMPLE, NONE, 0, 1);
    uint64_t before = pager_stats(rig.pager).read_bytes;
    rig.drives[0]->most_in_flight = 0;
    ASSERT_DONE(rig_fetch_experts(0, 0, 16));
    struct pager_stats stats = pager_stats(rig.pager);
    cr_assert_leq(stats.expert_misses, EXPERT_COUNT);
    cr_assert_leq(stats.read_bytes - before, stats.expert_misses * rig.table.sizes.expert_bytes[0]);
    cr_assert_geq(rig.drives[0]->most_in_flight, 16);
}

Test(pager, a_slow_read_holds_up_no_other_piece)
{
    start(AMPLE, NONE, 1, 1);
    page_id slow = expert_page(&rig.table, 0, 0);
    rig.drives[0]->slow_offset = rig.table.pages[slow].extents[2].offset + BLOCK_BYTES;
    rig.drives[0]->short_percent = 0;
    pager_request_experts(rig.pager, 0, (uint32_t[]){0, 1, 2, 3}, 1);
    struct pieces pieces;
    for (uint32_t count = 0; count < STAGE_COUNT * TOP_K - 1; count += pieces.count)
        ASSERT_DONE(pager_next(rig.pager, &pieces, &rig.error));
    rig.drives[0]->slow_offset = UINT64_MAX;
    ASSERT_DONE(pager_next(rig.pager, &pieces, &rig.error));
    cr_assert(pieces.count == 1 && pieces.items[0].page == slow && pieces.items[0].stage == STAGE_LATE);
}

Test(pager, a_streamed_trunk_is_read_ahead_and_once_for_each_pass)
{
    start(HALF_TRUNK, NONE, 0, 1);
    cr_assert(rig.ram.pinned_bytes > 0 && rig.ram.streamed_bytes > rig.ram.staging[STAGING_DENSE].slot_count *
                                                                       rig.ram.staging[STAGING_DENSE].slot_bytes);
    ASSERT_DONE(rig_fetch_dense(0, DENSE_COUNT));
    uint64_t before = pager_stats(rig.pager).read_bytes;
    rig.drives[0]->most_in_flight = 0;
    for (page_id page = 0; page < 10 * DENSE_COUNT; page++)
        ASSERT_DONE(rig_fetch_dense(page % DENSE_COUNT, 1));
    cr_assert_leq(pager_stats(rig.pager).read_bytes - before, 10 * rig.ram.streamed_bytes);
    cr_assert_geq(rig.drives[0]->most_in_flight, 2);
}
