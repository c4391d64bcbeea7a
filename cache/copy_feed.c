#include <stdlib.h>

#include "cache/feeds.h"

enum { PIECES_PER_COLLECT = 32 };

struct copy_feed {
    struct feed feed;
    const struct page_table *table;
    struct tier *ram;
    const struct arena *arena;
    struct device_memory device;
};

static struct copy_feed *self_of(struct feed *feed)
{
    return CONTAINER_OF(feed, struct copy_feed, feed);
}

static bool attach(struct feed *feed, struct slot *all, uint32_t count)
{
    (void)feed, (void)all, (void)count;
    return true;
}

/* A card's tier fills only on demand. */
static void fill(struct feed *feed, struct slot *const *slots, uint32_t count, enum urgency urgency)
{
    (void)urgency;
    for (uint32_t i = 0; i < count; i++)
        tier_want(self_of(feed)->ram, slots[i]->page);
}

static void commit(struct feed *feed)
{
    tier_start(self_of(feed)->ram);
}

static struct slot *slot_of(struct copy_feed *self, const struct piece *piece)
{
    return slots_find(tier_slots(self->feed.tier), piece->page);
}

/* Returns how many extents the piece has. */
static unsigned copy_piece(struct copy_feed *self, const struct piece *piece)
{
    const struct page *page = &self->table->pages[piece->page];
    unsigned extent_count = 0;
    for (unsigned e = 0; e < page->extent_count; e++) {
        if (stage_of_extent(page, e) != piece->stage)
            continue;
        uint8_t *to = slot_of(self, piece)->data + page_room_offset(page, e);
        for (size_t done = 0, run; done < page->extents[e].bytes; done += run) {
            run = arena_run_bytes(self->arena, piece->extents[e] + done, page->extents[e].bytes - done);
            self->device.copy(self->device.context, to + done, piece->extents[e] + done, run);
        }
        extent_count++;
    }
    return extent_count;
}

static status collect(struct feed *feed, bool wait, struct error *error)
{
    struct copy_feed *self = self_of(feed);
    struct piece pieces[PIECES_PER_COLLECT];
    unsigned extent_counts[PIECES_PER_COLLECT];
    uint32_t count;
    TRY(tier_next(self->ram, wait, pieces, PIECES_PER_COLLECT, &count, error));
    if (count == 0)
        return OK;
    for (uint32_t i = 0; i < count; i++)
        extent_counts[i] = copy_piece(self, &pieces[i]);
    TRY(self->device.settle(self->device.context, error));
    for (uint32_t i = 0; i < count; i++)
        while (extent_counts[i]-- > 0)
            tier_land(feed->tier, slot_of(self, &pieces[i]), pieces[i].stage);
    tier_release(self->ram);
    tier_start(self->ram);
    return OK;
}

static void abandon(struct feed *feed)
{
    tier_abandon(self_of(feed)->ram);
}

static void destroy(struct feed *feed)
{
    free(self_of(feed));
}

struct feed *copy_feed_create(const struct page_table *table, struct tier *ram, const struct arena *arena,
                              const struct device_memory *device)
{
    static const struct feed_ops ops = {attach, fill, NULL, NULL, commit, collect, abandon, destroy};
    struct copy_feed *self = malloc(sizeof *self);
    if (!self)
        return NULL;
    *self = (struct copy_feed){{.ops = &ops}, table, ram, arena, *device};
    return &self->feed;
}
