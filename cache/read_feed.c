#include <stdlib.h>

#include "cache/feeds.h"

/* The transfers that fill one slot. They belong to the slot, which stays out of circulation until all are back, so a
 * late read can never be taken for another page's. */
struct order {
    struct transfer transfers[PAGE_EXTENT_LIMIT];
    uint8_t outstanding; /* a bit for each */
    uint8_t count;
};

_Static_assert(PAGE_EXTENT_LIMIT <= 8, "each transfer has a bit");

struct read_feed {
    struct feed feed;
    const struct page_table *table;
    struct reader *reader;
    struct slot *slots;
    struct order *orders; /* for each slot */
    uint32_t slot_count;
};

static struct read_feed *self_of(struct feed *feed)
{
    return CONTAINER_OF(feed, struct read_feed, feed);
}

static bool attach(struct feed *feed, struct slot *all, uint32_t count)
{
    struct read_feed *self = self_of(feed);
    self->slots = all;
    self->orders = calloc(count, sizeof *self->orders);
    self->slot_count = self->orders ? count : 0;
    return self->orders != NULL;
}

static void order_stage(struct read_feed *self, const struct slot *slot, enum stage stage, enum urgency urgency)
{
    const struct page *page = &self->table->pages[slot->page];
    struct order *order = &self->orders[slot - self->slots];
    order->count = page->extent_count;
    for (unsigned e = 0; e < page->extent_count; e++) {
        if (stage_of_extent(page, e) != stage)
            continue;
        order->transfers[e] = (struct transfer){.extent = page->extents[e],
                                                .room = slot->data + page_room_offset(page, e),
                                                .urgency = urgency,
                                                .stage = stage};
        order->outstanding |= 1u << e;
        reader_add(self->reader, &order->transfers[e]);
    }
}

static void fill(struct feed *feed, struct slot *const *slots, uint32_t count, enum urgency urgency)
{
    for (enum stage stage = 0; stage < STAGE_COUNT; stage++)
        for (uint32_t i = 0; i < count; i++)
            order_stage(self_of(feed), slots[i], stage, urgency);
}

static void hurry(struct feed *feed, struct slot *slot, enum urgency urgency)
{
    struct read_feed *self = self_of(feed);
    struct order *order = &self->orders[slot - self->slots];
    for (unsigned e = 0; e < order->count; e++)
        if (order->outstanding & 1u << e)
            reader_hurry(self->reader, &order->transfers[e], urgency);
}

static bool cancel(struct feed *feed, struct slot *slot)
{
    struct read_feed *self = self_of(feed);
    struct order *order = &self->orders[slot - self->slots];
    for (unsigned e = 0; e < order->count; e++) {
        if (order->outstanding & 1u << e && reader_cancel(self->reader, &order->transfers[e]))
            order->outstanding &= ~(1u << e);
        feed->wasted_bytes += slot->is_guest ? order->transfers[e].started_bytes : 0;
    }
    return order->outstanding == 0;
}

static void commit(struct feed *feed)
{
    reader_commit(self_of(feed)->reader);
}

/* Ticks the transfer off if it has ended, and returns its slot. */
static struct slot *receive(struct read_feed *self, const struct transfer *transfer, bool has_ended)
{
    size_t index = (size_t)((const char *)transfer - (const char *)self->orders) / sizeof(struct order);
    if (has_ended)
        self->orders[index].outstanding &= ~(1u << (transfer - self->orders[index].transfers));
    return &self->slots[index];
}

static bool is_drained(const struct read_feed *self, const struct slot *slot)
{
    return slot->state == SLOT_DRAINING && self->orders[slot - self->slots].outstanding == 0;
}

/* A read ahead may have failed long ago, so a request fails only by a read of its own. */
static void read_again(struct read_feed *self, const struct slot *slot, struct transfer *transfer)
{
    struct order *order = &self->orders[slot - self->slots];
    order->outstanding |= 1u << (transfer - order->transfers);
    transfer->urgency = URGENCY_DEMAND;
    reader_add(self->reader, transfer);
}

static status settle(struct read_feed *self, struct transfer *transfer, bool has_ended, struct error *error)
{
    struct tier *tier = self->feed.tier;
    struct slot *slot = receive(self, transfer, has_ended);
    if (is_drained(self, slot))
        tier_drained(tier, slot);
    else if (slot->state == SLOT_FILLING && !transfer->failure)
        tier_land(tier, slot, transfer->stage);
    else if (slot->in_use && has_ended && transfer->urgency != URGENCY_DEMAND)
        read_again(self, slot, transfer);
    else if (slot->in_use)
        return reader_explain(self->reader, transfer, error);
    else if (slot->state == SLOT_FILLING)
        tier_discard(tier, slot); /* if the page is ever wanted, that read will tell */
    if (!has_ended)
        slots_strand(tier_slots(tier), slot);
    return OK;
}

static status collect(struct feed *feed, bool wait, struct error *error)
{
    struct read_feed *self = self_of(feed);
    bool has_ended;
    for (struct transfer *transfer; (transfer = reader_take(self->reader, wait, &has_ended)); wait = false)
        TRY(settle(self, transfer, has_ended, error));
    return wait ? reader_explain_stall(self->reader, error) : OK;
}

static void abandon(struct feed *feed)
{
    struct read_feed *self = self_of(feed);
    for (uint32_t i = 0; i < self->slot_count; i++)
        if (self->slots[i].state == SLOT_FILLING)
            cancel(feed, &self->slots[i]);
    bool has_ended;
    for (struct transfer *transfer; (transfer = reader_take(self->reader, true, &has_ended));) {
        struct slot *slot = receive(self, transfer, has_ended);
        if (is_drained(self, slot))
            tier_drained(feed->tier, slot);
    }
    for (uint32_t i = 0; i < self->slot_count; i++)
        if (self->orders[i].outstanding)
            slots_strand(tier_slots(feed->tier), &self->slots[i]);
}

static void destroy(struct feed *feed)
{
    free(self_of(feed)->orders);
    free(self_of(feed));
}

struct feed *read_feed_create(const struct page_table *table, struct reader *reader)
{
    static const struct feed_ops ops = {attach, fill, hurry, cancel, commit, collect, abandon, destroy, NULL};
    struct read_feed *self = malloc(sizeof *self);
    if (!self)
        return NULL;
    *self = (struct read_feed){.feed = {.ops = &ops, .keeps_block_offset = true}, .table = table, .reader = reader};
    return &self->feed;
}
