/* Each stage of a page is sent as soon as RAM has it, straight from its slot there, which is borrowed until the last
 * has arrived. */
#include <stdlib.h>

#include "cache/feeds.h"

/* A slot with stages still to send. */
struct order {
    struct slot *slot;
    enum stage next_stage;
};

/* What one mark stands for. */
struct parcel {
    struct slot *slot;
    struct slot *source; /* NULL unless this is the page's last */
    enum stage first_stage, end_stage;
};

struct bus_feed {
    struct feed feed;
    const struct page_table *table;
    struct tier *ram;
    const struct arena *arena;
    struct device_memory device;
    uint64_t sent_bytes;
    struct order *orders;
    uint32_t order_count;
    uint32_t first_parcel, parcel_count;
    struct parcel parcels[DEVICE_MARK_LIMIT]; /* a ring */
};

static struct bus_feed *self_of(struct feed *feed)
{
    return CONTAINER_OF(feed, struct bus_feed, feed);
}

static bool attach(struct feed *feed, struct slot *all, uint32_t count)
{
    (void)all;
    self_of(feed)->orders = calloc(count + 1, sizeof(struct order));
    return self_of(feed)->orders != NULL;
}

static struct slot *borrowed_slot(const struct bus_feed *self, page_id page)
{
    struct slot *source = slots_find(tier_slots(self->ram), page);
    return source && source->in_use ? source : NULL;
}

static void fill(struct feed *feed, struct slot *const *slots, uint32_t count, enum urgency urgency)
{
    struct bus_feed *self = self_of(feed);
    (void)urgency;
    for (uint32_t i = 0; i < count; i++) {
        if (slots[i]->is_guest)
            tier_borrow(self->ram, slots[i]->page);
        self->orders[self->order_count++] = (struct order){slots[i], STAGE_EARLY};
    }
}

/* A page gets its slot in RAM first, or each tier could fill up with pages that wait for the other. A guest must be
 * ready to go, and since the bus keeps to its order, it waits until demand has been served. */
static bool admits(struct feed *feed, page_id page, bool as_guest)
{
    struct bus_feed *self = self_of(feed);
    if (!as_guest)
        return borrowed_slot(self, page) != NULL;
    const struct slot *source = slots_find(tier_slots(self->ram), page);
    return !tier_is_open(feed->tier) && self->parcel_count + self->order_count < DEVICE_MARK_LIMIT && source &&
           source->state == SLOT_READY && !source->is_guest && !source->in_use;
}

static void hurry(struct feed *feed, struct slot *slot, enum urgency urgency)
{
    (void)feed, (void)slot, (void)urgency;
}

static bool cancel(struct feed *feed, struct slot *slot)
{
    (void)feed, (void)slot;
    return false;
}

static void send_stage(struct bus_feed *self, const struct slot *slot, const struct slot *source, enum stage stage)
{
    const struct page *page = &self->table->pages[slot->page];
    struct piece piece = tier_piece(self->ram, source, stage);
    for (unsigned e = 0; e < page->extent_count; e++) {
        uint8_t *to = slot->data + page_room_offset(page, e);
        for (size_t done = 0, run; stage_of_extent(page, e) == stage && done < page->extents[e].bytes; done += run) {
            run = arena_run_bytes(self->arena, piece.extents[e] + done, page->extents[e].bytes - done);
            self->device.send(self->device.context, to + done, piece.extents[e] + done, run);
            self->sent_bytes += run;
        }
    }
}

/* Returns whether all of the page has been sent. */
static bool send_what_is_whole(struct bus_feed *self, struct order *order)
{
    struct slot *source = borrowed_slot(self, order->slot->page);
    enum stage first = order->next_stage, last = last_stage(&self->table->pages[order->slot->page]);
    if (!source || source->missing_extents[first] > 0 || self->parcel_count == DEVICE_MARK_LIMIT)
        return false;
    while (order->next_stage <= last && source->missing_extents[order->next_stage] == 0)
        send_stage(self, order->slot, source, order->next_stage++);
    self->device.mark(self->device.context);
    bool is_whole = order->next_stage > last;
    self->parcels[(self->first_parcel + self->parcel_count++) % DEVICE_MARK_LIMIT] =
        (struct parcel){order->slot, is_whole ? source : NULL, first, order->next_stage};
    return is_whole;
}

static void commit(struct feed *feed)
{
    struct bus_feed *self = self_of(feed);
    uint32_t left = 0;
    for (uint32_t i = 0; i < self->order_count; i++)
        if (!send_what_is_whole(self, &self->orders[i]))
            self->orders[left++] = self->orders[i];
    self->order_count = left;
}

static void unpack(struct bus_feed *self, struct parcel parcel)
{
    if (parcel.source)
        tier_give_back(self->ram, parcel.source);
    if (parcel.slot->state == SLOT_DRAINING) { /* a guest, which came in one parcel */
        tier_drained(self->feed.tier, parcel.slot);
        return;
    }
    for (enum stage stage = parcel.first_stage; stage < parcel.end_stage; stage++)
        while (parcel.slot->missing_extents[stage] > 0)
            tier_land(self->feed.tier, parcel.slot, stage);
}

static status collect(struct feed *feed, bool wait, struct error *error)
{
    struct bus_feed *self = self_of(feed);
    for (bool is_reached; self->parcel_count > 0; wait = false) {
        if (self->device.reach_mark(self->device.context, wait, &is_reached, error) != OK) {
            self->parcel_count = 0;
            return FAILED;
        }
        if (!is_reached)
            break;
        struct parcel parcel = self->parcels[self->first_parcel];
        self->first_parcel = (self->first_parcel + 1) % DEVICE_MARK_LIMIT;
        self->parcel_count--;
        unpack(self, parcel);
    }
    return OK;
}

/* The borrowed slots go back when RAM's tier is abandoned in turn. */
static void abandon(struct feed *feed)
{
    struct bus_feed *self = self_of(feed);
    struct error ignored;
    bool is_reached;
    while (self->parcel_count > 0 && self->device.reach_mark(self->device.context, true, &is_reached, &ignored) == OK)
        self->parcel_count--;
    self->parcel_count = self->order_count = 0;
}

static void destroy(struct feed *feed)
{
    free(self_of(feed)->orders);
    free(self_of(feed));
}

uint64_t bus_feed_sent_bytes(struct feed *feed)
{
    return self_of(feed)->sent_bytes;
}

bool bus_feed_is_busy(struct feed *feed)
{
    return self_of(feed)->parcel_count > 0;
}

struct feed *bus_feed_create(const struct page_table *table, struct tier *ram, const struct arena *arena,
                             const struct device_memory *device)
{
    static const struct feed_ops ops = {attach, fill, hurry, cancel, commit, collect, abandon, destroy, admits};
    struct bus_feed *self = malloc(sizeof *self);
    if (!self)
        return NULL;
    *self = (struct bus_feed){.feed = {.ops = &ops}, .table = table, .ram = ram, .arena = arena, .device = *device};
    return &self->feed;
}
