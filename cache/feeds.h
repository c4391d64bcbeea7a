/* The two ways to fill a tier. Each constructor returns NULL if memory is short; what it is given outlives the feed. */
#pragma once

#include "cache/device_memory.h"
#include "cache/reader.h"
#include "cache/tier.h"

/* Fills RAM by reading the files. */
struct feed *read_feed_create(const struct page_table *table, struct reader *reader);

/* Fills a card's memory by copying from `ram`, whose memory is `arena`. Borrow there each absent page that is
 * wanted here, and abandon that tier whenever this one is. */
struct feed *bus_feed_create(const struct page_table *table, struct tier *ram, const struct arena *arena,
                             const struct device_memory *device);

uint64_t bus_feed_sent_bytes(struct feed *feed);

/* Whether a copy is under way. If not, any slots that are filling wait for RAM. */
bool bus_feed_is_busy(struct feed *feed);
