/* The rig's cards. A copy spoils its target at once, and reads its source only when its mark is reached. */
#include "tests/support/pager_rig.h"

enum { RIG_CARD_LIMIT = 2, COPY_LIMIT = 4096 };

static struct rig_card {
    struct tier_plan plan;
    uint8_t *memory;
    struct late_copy {
        void *to; /* NULL for a mark */
        const void *from;
        size_t bytes;
    } copies[COPY_LIMIT];
    size_t first, end;
    uint64_t poll_count;
} cards[RIG_CARD_LIMIT];

unsigned rig_processor_at(const void *address)
{
    for (unsigned c = 0; c < RIG_CARD_LIMIT; c++)
        if ((uintptr_t)address - (uintptr_t)cards[c].memory < cards[c].plan.total_bytes)
            return card_processor(c);
    return ON_CPU;
}

size_t rig_copies_under_way(void)
{
    return cards[0].end - cards[0].first + cards[1].end - cards[1].first;
}

static void send(void *context, void *to, const void *host, size_t bytes)
{
    struct rig_card *card = context;
    if (card->end - card->first == COPY_LIMIT || (to && (uint8_t *)to + bytes > card->memory + card->plan.total_bytes))
        cr_assert_fail("A copy has no room");
    card->copies[card->end++ % COPY_LIMIT] = (struct late_copy){to ? memset(to, 0, bytes) : NULL, host, bytes};
}

static void mark(void *context)
{
    send(context, NULL, NULL, 0);
}

static status reach_mark(void *context, bool wait, bool *is_reached, struct error *failure)
{
    struct rig_card *card = context;
    if (card->first == card->end)
        cr_assert_fail("No mark is set");
    if (rig.card_is_broken) {
        card->first = card->end;
        return FAIL(failure, "The card fell off the bus.");
    }
    *is_reached = wait || (!rig.bus_is_stalled && scramble(card->poll_count++) % 3 == 0);
    for (struct late_copy copy; *is_reached && (copy = card->copies[card->first++ % COPY_LIMIT]).to;) {
        memcpy(copy.to, copy.from, copy.bytes);
        rig.copied_bytes += copy.bytes;
    }
    return OK;
}

static void add_card(const struct rig_setup *setup, struct tier_limits limits, struct pager_setup *pager)
{
    static const double bus_s[] = {[RIG_BUS_FREE] = 0, [RIG_BUS_EVEN] = 1, [RIG_BUS_USELESS] = 1e12};
    struct rig_card *card = &cards[pager->card_count];
    limits.is_card = true;
    limits.has_no_trunk = pager->card_count > 0 || setup->trunk_stays_on_cpu;
    limits.kv_block_count *= !limits.has_no_trunk;
    rig_plan(setup->vram, limits, &card->plan);
    card->memory = malloc(card->plan.total_bytes);
    pager->cards[pager->card_count++] = (struct card_setup){
        &card->plan,
        {.base = card->memory, .context = card, .send = send, .mark = mark, .reach_mark = reach_mark},
        {.cpu = {1, 0.2}, .bus_s = bus_s[setup->bus], .card_is_home = !limits.has_no_trunk},
    };
}

void rig_add_cards(const struct rig_setup *setup, struct tier_limits *limits, struct pager_setup *pager)
{
    if (setup->vram == NONE)
        return;
    struct tier_limits first = *limits, second = *limits;
    first.layers_after = setup->has_second_card ? LAYER_COUNT - 1 : 0;
    second.layers_before = 1;
    add_card(setup, first, pager);
    if (setup->has_second_card)
        add_card(setup, second, pager);
    pager->trunk_is_on_card = !setup->trunk_stays_on_cpu;
    limits->pinned_above = cards->plan.pinned;
    limits->kv_block_count *= setup->trunk_stays_on_cpu;
}

void rig_remove_cards(void)
{
    cr_assert_eq(rig_copies_under_way(), 0);
    for (struct rig_card *card = cards; card < cards + RIG_CARD_LIMIT; card++) {
        tier_plan_free(&card->plan);
        free(card->memory);
        card->memory = NULL;
    }
}
