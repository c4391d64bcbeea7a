#include "cache/tier.h"

#include <assert.h>
#include <stdlib.h>

#include "policy/prefetch.h"

/* Pages start in groups: all of a group's early extents are read before its late ones. */
enum { GROUP_PAGES = 16 };

/* While pages wait for slots, few pieces go out at a time, so that slots come back before the drive runs dry. */
enum { SCARCE_PIECE_LIMIT = 8 };

#define NOT_IN_CYCLE UINT32_MAX

struct offer {
    struct slot *slot;
    enum stage stage;
};

struct wish {
    page_id page;
    bool is_borrowed;
};

struct invitation {
    page_id page;
    bool is_hosted; /* it has been given a slot, unless it had one */
};

struct tier {
    const struct page_table *table;
    struct slots *slots;
    struct feed *feed;
    uint32_t filling_count; /* and draining */

    /* A wanted page waits for a slot, is offered piece by piece, and is spent once its last piece is out. */
    uint32_t unspent_count;
    struct wish *waiting;
    uint32_t waiting_count;
    struct offer *offers; /* a ring */
    uint32_t first_offer, offer_count, offer_capacity;
    struct slot **spent;
    uint32_t spent_count;

    /* Dense pages that are not pinned come round in a fixed cycle, so the next ones are known. */
    page_id *cycle;
    uint32_t *place_in_cycle; /* for each dense page */
    uint32_t cycle_length, next_place;

    /* Experts that may be wanted soon, nearest layer first. */
    struct invitation *expected;
    uint32_t expected_count;
    enum urgency expected_urgency;
};

static void evict(void *tier, struct slot *slot)
{
    tier_discard(tier, slot);
}

static bool build(struct tier *tier, const struct tier_setup *setup, struct error *error)
{
    struct slots_setup slots = {setup->table, setup->plan, setup->memory, evict, tier};
    if (!tier->waiting || !tier->offers || !tier->spent || !tier->cycle || !tier->place_in_cycle || !tier->expected ||
        slots_create(&slots, setup->keeping, &tier->slots, error) != OK)
        return false;
    uint32_t count;
    struct slot *all = slots_all(tier->slots, &count);
    return tier->feed->ops->attach(tier->feed, all, count);
}

status tier_create(const struct tier_setup *setup, struct tier **result, struct error *error)
{
    struct tier *tier = calloc(1, sizeof *tier);
    if (!tier) {
        setup->feed->ops->destroy(setup->feed);
        return FAIL_NO_MEMORY(error);
    }
    uint32_t dense_count = setup->table->sizes.dense_count;
    uint32_t want_limit = dense_count + setup->table->sizes.expert_count + LOOSE_PAGE_COUNT;
    *tier = (struct tier){
        .table = setup->table,
        .feed = setup->feed,
        .waiting = calloc(want_limit, sizeof *tier->waiting),
        .offers = calloc((size_t)want_limit * STAGE_COUNT, sizeof *tier->offers),
        .offer_capacity = want_limit * STAGE_COUNT,
        .spent = calloc(want_limit, sizeof(struct slot *)),
        .cycle = calloc(dense_count + 1, sizeof *tier->cycle),
        .place_in_cycle = calloc(dense_count + 1, sizeof *tier->place_in_cycle),
        .expected = calloc((REACH_LIMIT + 1) * (size_t)setup->table->sizes.expert_count + 1, sizeof *tier->expected),
    };
    tier->feed->tier = tier;
    if (!build(tier, setup, error)) {
        tier_destroy(tier);
        return FAIL_NO_MEMORY(error);
    }
    for (page_id page = 0; page < dense_count; page++) {
        bool in_cycle = setup->read_ahead && setup->read_ahead[page];
        tier->place_in_cycle[page] = in_cycle ? tier->cycle_length : NOT_IN_CYCLE;
        if (in_cycle)
            tier->cycle[tier->cycle_length++] = page;
    }
    *result = tier;
    return OK;
}

void tier_destroy(struct tier *tier)
{
    if (!tier)
        return;
    tier->feed->ops->abandon(tier->feed);
    tier->feed->ops->destroy(tier->feed);
    slots_destroy(tier->slots);
    free(tier->waiting);
    free(tier->offers);
    free(tier->spent);
    free(tier->cycle);
    free(tier->place_in_cycle);
    free(tier->expected);
    free(tier);
}

struct slots *tier_slots(struct tier *tier)
{
    return tier->slots;
}

uint64_t tier_wasted_bytes(const struct tier *tier)
{
    return tier->feed->wasted_bytes;
}

static void offer_what_is_whole(struct tier *tier, struct slot *slot)
{
    enum stage last = last_stage(&tier->table->pages[slot->page]);
    while (slot->offered_stages <= last && slot->missing_extents[slot->offered_stages] == 0) {
        assert(tier->offer_count < tier->offer_capacity);
        uint32_t end = (tier->first_offer + tier->offer_count++) % tier->offer_capacity;
        tier->offers[end] = (struct offer){slot, slot->offered_stages++};
    }
}

static bool is_dense(const struct tier *tier, page_id page)
{
    return page < tier->table->sizes.dense_count;
}

static void use(struct tier *tier, struct slot *slot, struct wish wish)
{
    slots_hold(slot);
    if (wish.is_borrowed)
        slot->offered_stages = STAGE_COUNT;
    offer_what_is_whole(tier, slot);
}

static void add_wish(struct tier *tier, struct wish wish)
{
    page_id page = wish.page;
    if (is_dense(tier, page) && tier->place_in_cycle[page] != NOT_IN_CYCLE)
        tier->next_place = (tier->place_in_cycle[page] + 1) % tier->cycle_length;
    struct slot *slot = slots_find(tier->slots, page);
    if (slot && slot->state == SLOT_FILLING)
        tier->feed->ops->hurry(tier->feed, slot, URGENCY_DEMAND);
    if (slot)
        use(tier, slot, wish);
    else
        tier->waiting[tier->waiting_count++] = wish;
}

void tier_want(struct tier *tier, page_id page)
{
    tier->unspent_count++;
    add_wish(tier, (struct wish){page, false});
}

void tier_borrow(struct tier *tier, page_id page)
{
    add_wish(tier, (struct wish){page, true});
}

void tier_give_back(struct tier *tier, struct slot *slot)
{
    slots_release(tier->slots, slot);
}

bool tier_is_open(const struct tier *tier)
{
    return tier->unspent_count > 0;
}

void tier_land(struct tier *tier, struct slot *slot, enum stage stage)
{
    assert(slot->state == SLOT_FILLING && slot->missing_extents[stage] > 0);
    slot->missing_extents[stage]--;
    if (slot->missing_extents[STAGE_EARLY] == 0 && slot->missing_extents[STAGE_LATE] == 0) {
        slot->state = SLOT_READY;
        tier->filling_count--;
    }
    if (slot->in_use)
        offer_what_is_whole(tier, slot);
}

void tier_drained(struct tier *tier, struct slot *slot)
{
    slots_free(tier->slots, slot);
    tier->filling_count--;
}

void tier_discard(struct tier *tier, struct slot *slot)
{
    assert(!slot->in_use);
    if (slot->state == SLOT_READY) {
        tier->feed->wasted_bytes += slot->is_guest ? page_bytes(&tier->table->pages[slot->page]) : 0;
        slots_free(tier->slots, slot);
    } else if (tier->feed->ops->cancel(tier->feed, slot)) {
        tier_drained(tier, slot);
    } else {
        slots_orphan(tier->slots, slot);
    }
}

static struct slot *guest_slot(const struct tier *tier, page_id page)
{
    struct slot *slot = slots_find(tier->slots, page);
    return slot && slot->is_guest ? slot : NULL;
}

static bool is_listed(uint32_t expert, const uint32_t *experts, uint32_t count)
{
    while (count > 0 && experts[count - 1] != expert)
        count--;
    return count > 0;
}

void tier_expect(struct tier *tier, uint32_t layer, const uint32_t *experts, uint32_t count, enum urgency urgency)
{
    page_id first = expert_page(tier->table, layer, 0);
    uint32_t kept_count = 0;
    for (uint32_t i = 0; i < tier->expected_count; i++) {
        uint32_t expert = tier->expected[i].page - first;
        struct slot *slot = guest_slot(tier, tier->expected[i].page);
        if (expert >= tier->table->sizes.expert_count || (slot && is_listed(expert, experts, count)))
            tier->expected[kept_count++] = tier->expected[i];
        else if (slot)
            tier_discard(tier, slot);
    }
    tier->expected_count = kept_count;
    for (uint32_t i = 0; i < count; i++)
        if (!guest_slot(tier, first + experts[i]))
            tier->expected[tier->expected_count++] = (struct invitation){first + experts[i], false};
    tier->expected_urgency = urgency;
}

void tier_dismiss_guests(struct tier *tier, uint32_t layer, const bool *chosen)
{
    uint32_t expert_count = tier->table->sizes.expert_count, kept_count = 0;
    for (uint32_t i = 0; i < tier->expected_count; i++) {
        uint32_t expert = tier->expected[i].page - expert_page(tier->table, layer, 0);
        struct slot *slot = guest_slot(tier, tier->expected[i].page);
        if (slot && chosen && (expert < expert_count ? chosen[expert] : expert < REACH_LIMIT * expert_count))
            tier->expected[kept_count++] = tier->expected[i];
        else if (slot)
            tier_discard(tier, slot);
    }
    tier->expected_count = kept_count;
}

static void fill(struct tier *tier, struct slot *const *group, uint32_t count, enum urgency urgency)
{
    tier->filling_count += count;
    tier->feed->ops->fill(tier->feed, group, count, urgency);
}

void tier_stock(struct tier *tier, page_id page)
{
    struct slot *slot =
        !slots_find(tier->slots, page) && slots_adopt(tier->slots, page) ? slots_take(tier->slots, page) : NULL;
    if (slot)
        fill(tier, &slot, 1, URGENCY_FILL);
}

/* How many pages of the cycle come before this one is needed. */
static uint32_t distance(const struct tier *tier, page_id page)
{
    uint32_t place = tier->place_in_cycle[page];
    return place == NOT_IN_CYCLE ? NOT_IN_CYCLE : (place + tier->cycle_length - tier->next_place) % tier->cycle_length;
}

/* A dense page may displace the idle one that is needed last, if that is at least `least_distance` away. */
static struct slot *take_slot(struct tier *tier, page_id page, uint32_t least_distance)
{
    struct slot *slot = slots_take(tier->slots, page);
    if (slot || !is_dense(tier, page))
        return slot ? slot : slots_take_stand_in(tier->slots, page);
    uint32_t count;
    struct slot *staging = slots_dense_staging(tier->slots, &count), *victim = NULL;
    for (slot = staging; slot < staging + count; slot++) {
        if (slot->state == SLOT_READY && !slot->in_use && distance(tier, slot->page) >= least_distance) {
            victim = slot;
            least_distance = distance(tier, slot->page);
        }
    }
    if (!victim)
        return NULL;
    slots_free(tier->slots, victim);
    return slots_take(tier->slots, page);
}

static bool is_admitted(struct tier *tier, page_id page, bool as_guest)
{
    return !tier->feed->ops->admits || tier->feed->ops->admits(tier->feed, page, as_guest);
}

/* Returns whether there may be more to start. */
static bool start_waiting(struct tier *tier)
{
    struct slot *group[GROUP_PAGES];
    uint32_t count = 0, left = 0;
    for (uint32_t i = 0; i < tier->waiting_count; i++) {
        page_id page = tier->waiting[i].page;
        struct slot *slot = count < GROUP_PAGES && is_admitted(tier, page, false) ? take_slot(tier, page, 0) : NULL;
        if (slot) {
            use(tier, slot, tier->waiting[i]);
            group[count++] = slot;
        } else {
            tier->waiting[left++] = tier->waiting[i];
        }
    }
    tier->waiting_count = left;
    fill(tier, group, count, URGENCY_DEMAND);
    return count == GROUP_PAGES;
}

static void start_cycle(struct tier *tier)
{
    for (uint32_t ahead = 0; ahead < tier->cycle_length; ahead++) {
        page_id page = tier->cycle[(tier->next_place + ahead) % tier->cycle_length];
        if (slots_find(tier->slots, page))
            continue;
        struct slot *slot = take_slot(tier, page, ahead + 1);
        if (!slot)
            return;
        fill(tier, &slot, 1, URGENCY_SOON);
    }
}

static void start_guests(struct tier *tier)
{
    for (struct invitation *guest = tier->expected; guest < tier->expected + tier->expected_count; guest++) {
        if (guest->is_hosted)
            continue;
        struct slot *slot = slots_find(tier->slots, guest->page);
        if (slot && slot->state == SLOT_FILLING) /* it waits its turn to be stocked */
            tier->feed->ops->hurry(tier->feed, slot, tier->expected_urgency);
        if (!slot) {
            if (!is_admitted(tier, guest->page, true))
                continue;
            slot = slots_take_guest(tier->slots, guest->page);
            if (!slot)
                return;
            fill(tier, &slot, 1, tier->expected_urgency);
        }
        guest->is_hosted = true;
    }
}

void tier_start(struct tier *tier)
{
    while (start_waiting(tier))
        continue;
    if (tier->waiting_count == 0)
        start_cycle(tier);
    start_guests(tier);
    tier->feed->ops->commit(tier->feed);
}

static void release_spent(struct tier *tier)
{
    while (tier->spent_count > 0)
        slots_release(tier->slots, tier->spent[--tier->spent_count]);
}

struct piece tier_piece(const struct tier *tier, const struct slot *slot, enum stage stage)
{
    const struct page *page = &tier->table->pages[slot->page];
    struct piece piece = {.page = slot->page, .stage = stage};
    for (unsigned e = 0; e < page->extent_count; e++) {
        uint64_t inset = tier->feed->keeps_block_offset ? page->extents[e].offset % BLOCK_BYTES : 0;
        piece.extents[e] = slot->data + page_room_offset(page, e) + inset;
    }
    return piece;
}

bool tier_peek(struct tier *tier, page_id page, struct piece *piece)
{
    const struct slot *slot = slots_find(tier->slots, page);
    if (!slot || slot->pool || slot->state != SLOT_READY)
        return false;
    *piece = tier_piece(tier, slot, last_stage(&tier->table->pages[page]));
    return true;
}

static struct piece hand_out(struct tier *tier)
{
    struct offer offer = tier->offers[tier->first_offer];
    tier->first_offer = (tier->first_offer + 1) % tier->offer_capacity;
    tier->offer_count--;

    if (offer.stage == last_stage(&tier->table->pages[offer.slot->page])) {
        tier->spent[tier->spent_count++] = offer.slot;
        tier->unspent_count--;
    }
    return tier_piece(tier, offer.slot, offer.stage);
}

status tier_advance(struct tier *tier, bool wait, struct error *error)
{
    release_spent(tier);
    tier_start(tier);
    assert(!wait || tier->filling_count > 0);
    if (tier->filling_count == 0)
        return OK;
    TRY(tier->feed->ops->collect(tier->feed, wait, error));
    tier_start(tier); /* with the slots that have drained */
    return OK;
}

uint32_t tier_hand_out(struct tier *tier, struct piece *pieces, uint32_t capacity)
{
    uint32_t count = MIN(tier->offer_count, tier->waiting_count > 0 ? MIN(capacity, SCARCE_PIECE_LIMIT) : capacity);
    for (uint32_t i = 0; i < count; i++)
        pieces[i] = hand_out(tier);
    return count;
}

uint32_t tier_collect(struct tier *tier)
{
    struct error none; /* no slot is in use */
    if (tier->filling_count > 0)
        tier->feed->ops->collect(tier->feed, false, &none);
    return tier->filling_count - slots_stranded_count(tier->slots);
}

void tier_abandon(struct tier *tier)
{
    tier->feed->ops->abandon(tier->feed);
    uint32_t count;
    struct slot *all = slots_all(tier->slots, &count);
    for (struct slot *slot = all; slot < all + count; slot++) {
        if (slot->state == SLOT_FILLING || (slot->state == SLOT_DRAINING && !slot->is_stranded))
            slots_free(tier->slots, slot);
        else if (slot->in_use)
            slots_release(tier->slots, slot);
    }
    tier->filling_count = slots_stranded_count(tier->slots);
    tier->unspent_count = tier->waiting_count = tier->offer_count = tier->spent_count = 0;
    tier_dismiss_guests(tier, 0, NULL);
}
