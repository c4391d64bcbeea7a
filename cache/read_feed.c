#include <assert.h>
#include <stdlib.h>

#include "cache/feeds.h"

struct read_feed {
    struct feed feed;
    const struct page_table *table;
    struct reader *reader;
};

static struct read_feed *self_of(struct feed *feed)
{
    return CONTAINER_OF(feed, struct read_feed, feed);
}

/* A transfer's tag: the slot's version, the page and the stage. */
static uint64_t tag_of(const struct slot *slot, enum stage stage)
{
    return (uint64_t)slot->version << 32 | slot->page << 1 | stage;
}

static uint32_t room(struct feed *feed)
{
    return reader_room(self_of(feed)->reader) / PAGE_EXTENT_LIMIT;
}

static void fill(struct feed *feed, struct slot *const *slots, uint32_t count)
{
    struct read_feed *self = self_of(feed);
    for (enum stage stage = 0; stage < STAGE_COUNT; stage++) {
        for (uint32_t i = 0; i < count; i++) {
            const struct page *page = &self->table->pages[slots[i]->page];
            for (unsigned e = 0; e < page->extent_count; e++)
                if (stage_of_extent(page, e) == stage)
                    reader_add(self->reader, page->extents[e], stage, slots[i]->data + page_room_offset(page, e),
                               tag_of(slots[i], stage));
        }
    }
    reader_commit(self->reader);
}

static status collect(struct feed *feed, bool wait, struct error *error)
{
    for (struct arrival arrival; reader_take(self_of(feed)->reader, wait, &arrival); wait = false) {
        if (arrival.failure)
            return arrival_explain(&arrival, error);
        enum stage stage = arrival.tag & 1;
        struct slot *slot = slots_find(tier_slots(feed->tier), (uint32_t)arrival.tag >> 1);
        assert(slot && tag_of(slot, stage) == arrival.tag); /* no slot changes hands while it is being read into */
        tier_land(feed->tier, slot, stage);
    }
    return OK;
}

static void abandon(struct feed *feed)
{
    struct arrival arrival;
    while (reader_take(self_of(feed)->reader, true, &arrival))
        continue;
}

static void destroy(struct feed *feed)
{
    free(self_of(feed));
}

struct feed *read_feed_create(const struct page_table *table, struct reader *reader)
{
    static const struct feed_ops ops = {room, fill, collect, abandon, destroy};
    struct read_feed *self = malloc(sizeof *self);
    if (!self)
        return NULL;
    *self = (struct read_feed){{.ops = &ops, .keeps_block_offset = true}, table, reader};
    return &self->feed;
}
