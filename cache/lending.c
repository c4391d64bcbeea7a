/* Memory that the cache does without: lent to the context and to long prompts, or given back to the system. */
#include <unistd.h>

#include "cache/pager_parts.h"
#include "io/log.h"
#include "io/units.h"

/* Nothing may be on its way to a slot that is lent. */
static void prepare_loan(struct pager *pager, uint64_t bytes)
{
    if (slots_can_spare(tier_slots(pager->home), bytes))
        return;
    if (pager->home == pager->ram)
        foresight_suspend(pager);
    else
        cards_settle(pager);
}

static bool lend(struct pager *pager, struct loan *loan, uint64_t bytes)
{
    if (!loan->lender)
        prepare_loan(pager, bytes);
    return slots_lend(tier_slots(pager->home), loan, bytes);
}

static void repay(struct pager *pager, struct tier *tier, struct loan *loan)
{
    slots_repay(tier_slots(tier), loan);
    pager->may_have_room = true;
}

/* A gift that lies below a loan starts anywhere in a page, and the system takes only whole ones. */
static void on_whole_pages(struct pager *pager, const struct loan *gift, void (*act)(struct arena *, void *, size_t))
{
    uint8_t *base = arena_base(pager->arena);
    uint64_t offset = (uint64_t)(gift->data - base), unit = (uint64_t)getpagesize();
    uint64_t start = align_up(offset, unit), end = align_down(offset + gift->bytes, unit);
    if (start < end)
        act(pager->arena, base + start, end - start);
}

static void take_gift_back(struct pager *pager)
{
    struct loan *gift = &pager->gifts[--pager->gift_count];
    on_whole_pages(pager, gift, arena_reoccupy);
    repay(pager, pager->ram, gift);
}

/* Gifts stay the latest loans, or the context, which prefixes hold for good, would keep them from coming back. */
static void move_before_gifts(struct pager *pager, struct loan *loan)
{
    for (uint32_t i = pager->gift_count; i-- > 0;) {
        struct loan *gift = &pager->gifts[i];
        if (gift != loan->below)
            continue;
        on_whole_pages(pager, gift, arena_reoccupy);
        slots_swap_with_below(loan);
        on_whole_pages(pager, gift, arena_vacate);
    }
}

bool pager_lend(struct pager *pager, struct loan *loan, uint64_t bytes)
{
    /* The plan has promised this memory, so it comes before being a good neighbour. */
    while (!lend(pager, loan, bytes)) {
        if (pager->gift_count == 0)
            return false;
        take_gift_back(pager);
    }
    move_before_gifts(pager, loan);
    return true;
}

void pager_repay(struct pager *pager, struct loan *loan)
{
    repay(pager, pager->home, loan);
}

bool pager_sink(struct pager *pager, struct loan *loan)
{
    bool sinks = slots_sink(tier_slots(pager->home), loan);
    pager->may_have_room |= sinks;
    return sinks;
}

uint64_t pager_lendable_bytes(struct pager *pager)
{
    return slots_lendable_bytes(tier_slots(pager->home));
}

uint8_t *pager_lend_front(struct pager *pager, uint64_t bytes)
{
    prepare_loan(pager, bytes);
    return slots_lend_front(tier_slots(pager->home), bytes);
}

void pager_repay_front(struct pager *pager)
{
    slots_repay_front(tier_slots(pager->home));
    pager->may_have_room = true;
}

void pager_usage(struct pager *pager, struct cache_usage *ram, struct cache_usage *vram)
{
    *ram = slots_usage(tier_slots(pager->ram));
    *vram = (struct cache_usage){0};
    for (struct card *card = pager->cards; card < cards_end(pager); card++) {
        struct cache_usage usage = slots_usage(tier_slots(card->tier));
        vram->room_bytes += usage.room_bytes;
        vram->held_bytes += usage.held_bytes;
    }
}

static bool give(struct pager *pager, uint64_t bytes)
{
    struct loan *gift = &pager->gifts[pager->gift_count];
    foresight_suspend(pager);
    if (pager->gift_count == GIFT_LIMIT || !slots_give(tier_slots(pager->ram), gift, bytes))
        return false;
    on_whole_pages(pager, gift, arena_vacate);
    pager->gift_count++;
    return true;
}

void pager_be_neighbourly(struct pager *pager, struct pressure_reading reading, uint64_t margin_bytes)
{
    uint64_t cache_bytes = pager->setup.ram->cache_bytes;
    uint64_t step_bytes = align_up(cache_bytes / GIFT_LIMIT + 1, BLOCK_BYTES);
    if (pager->pressure.step_bytes == 0)
        pager->pressure = pressure_start(margin_bytes, step_bytes);
    uint32_t before = pager->gift_count;
    reading.givable_bytes = align_down(cache_bytes, step_bytes) - before * step_bytes;
    reading.given_bytes = before * step_bytes;
    struct pressure_advice advice = pressure_advise(&pager->pressure, reading);
    for (uint64_t done = 0; done < advice.give_bytes && give(pager, step_bytes); done += step_bytes)
        continue;
    for (uint64_t done = 0; done < advice.take_bytes && pager->gift_count > 0; done += step_bytes)
        take_gift_back(pager);

    if (pager->gift_count > before)
        log_line("The system is short of memory (%s available): the expert cache gives back %s.",
                 size_text(reading.available_bytes).text, size_text((pager->gift_count - before) * step_bytes).text);
    else if (pager->gift_count == 0 && before > 0)
        log_line("Memory is no longer short: the expert cache has its full size again.");
}
