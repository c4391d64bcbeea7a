/* The rig's stand-in for the engine. */
#include "tests/support/pager_rig.h"

static bool piece_is_right(const struct piece *piece)
{
    const struct page *page = &rig.table.pages[piece->page];
    for (unsigned e = 0; e < page->extent_count && stage_of_extent(page, e) <= piece->stage; e++)
        if (memcmp(piece->extents[e], rig.contents + page->extents[e].offset, page->extents[e].bytes) != 0)
            return false;
    return rig_processor_at(piece->extents[0]) == piece->processor;
}

status rig_drain(void)
{
    bool wanted[PAGE_COUNT];
    memcpy(wanted, rig.wanted, sizeof wanted);
    memset(rig.wanted, 0, sizeof rig.wanted);
    unsigned stages[PAGE_COUNT] = {0};
    struct pieces pieces;
    do {
        TRY(pager_next(rig.pager, &pieces, &rig.error));
        for (const struct piece *piece = pieces.items; piece < pieces.items + pieces.count; piece++)
            if (piece->stage != stages[piece->page]++ || !piece_is_right(piece))
                cr_assert_fail("Page %u, stage %d, is out of order or has the wrong bytes", piece->page, piece->stage);
    } while (pieces.count > 0);
    for (page_id page = 0; page < PAGE_COUNT; page++)
        if (stages[page] != (wanted[page] ? last_stage(&rig.table.pages[page]) + 1 : 0))
            cr_assert_fail("Page %u came in %u pieces", page, stages[page]);
    return OK;
}

status rig_fetch_dense(page_id first, uint32_t count)
{
    memset(rig.wanted + first, true, count);
    pager_request_dense(rig.pager, first, count, 1);
    return rig_drain();
}

const uint32_t *rig_choices(uint32_t first, uint32_t token_count)
{
    static uint32_t choices[LARGE_BATCH * TOP_K];
    for (uint32_t i = 0; i < MIN(token_count, LARGE_BATCH) * TOP_K; i++)
        choices[i] = (first + i / TOP_K * 5 + i % TOP_K) % EXPERT_COUNT;
    return choices;
}

void rig_request(uint32_t layer, const uint32_t *choices, uint32_t token_count)
{
    for (uint32_t i = 0; i < token_count * TOP_K; i++)
        rig.wanted[expert_page(&rig.table, layer, choices[i])] = true;
    pager_request_experts(rig.pager, layer, choices, token_count);
}

status rig_fetch_experts(uint32_t layer, uint32_t first, uint32_t token_count)
{
    rig_request(layer, rig_choices(first, token_count), token_count);
    return rig_drain();
}

static void check_loose(void *context, uint32_t index, const void *bytes)
{
    struct extent *extent = (struct extent *)context + index;
    if (extent->bytes == 0 || memcmp(bytes, rig.contents + extent->offset, extent->bytes) != 0)
        cr_assert_fail("Loose extent %u came twice or has the wrong bytes", index);
    extent->bytes = 0;
}

static status fetch_rows(uint64_t seed, uint32_t count)
{
    struct extent rows[LARGE_BATCH] = {0};
    for (uint32_t i = 0; i < count; i++)
        rows[i] = (struct extent){scramble(seed + i) % (512 * KIB), 5000, 0};
    TRY(pager_visit(rig.pager, rows, count, check_loose, rows, &rig.error));
    for (uint32_t i = 0; i < count; i++)
        if (rows[i].bytes != 0)
            cr_assert_fail("Loose extent %u never came", i);
    return OK;
}

/* Low numbers are the likelier. */
uint32_t rig_first_choice(uint64_t seed, uint32_t layer)
{
    uint64_t draw = scramble(seed * LAYER_COUNT + layer);
    return (uint32_t)MIN(draw % EXPERT_COUNT, (draw >> 32) % EXPERT_COUNT);
}

static void guess(uint64_t seed, uint32_t layer, uint32_t token_count, enum guessing guessing)
{
    static const uint32_t shifts[] = {[RIGHT_GUESSES] = 0, [MIXED_GUESSES] = 1, [WRONG_GUESSES] = TOP_K};
    for (uint32_t reach = 1; reach <= REACH_LIMIT && guessing != NO_GUESSES && layer < LAYER_COUNT; reach++, layer++) {
        struct guess guess = {layer, token_count, reach, false};
        uint32_t first = rig_first_choice(seed, layer) + shifts[guessing] + reach - 1;
        if (pager_wants_guess(rig.pager, guess, 1))
            pager_guess(rig.pager, guess, rig_choices(first, token_count));
    }
}

/* Like a pass that wants no logits, it may leave out the last dense pages. */
static status fetch_layers(uint64_t seed, uint32_t token_count, enum guessing guessing)
{
    TRY(fetch_rows(seed, token_count));
    for (uint32_t layer = 0; layer < LAYER_COUNT; layer++) {
        TRY(rig_fetch_dense(10 * layer, 7));
        TRY(rig_fetch_dense(10 * layer + 7, 3));
        rig_request(layer, rig_choices(rig_first_choice(seed, layer), token_count), token_count);
        guess(seed, layer + 1, token_count, guessing);
        TRY(rig_drain());
    }
    return seed % 3 ? rig_fetch_dense(30, 10) : OK;
}

status rig_pass(uint64_t seed, uint32_t token_count, enum guessing guessing)
{
    pager_begin_pass(rig.pager, token_count);
    status result = fetch_layers(seed, token_count, guessing);
    pager_end_pass(rig.pager);
    return result;
}
