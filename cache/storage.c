#include "cache/storage.h"

#include <assert.h>

#define STOPPING_PATIENCE_NS UINT64_C(2000000000)

static bool holds(const struct copy *copy, uint64_t offset, uint64_t bytes, uint64_t *at)
{
    *at = offset;
    if (!copy->ranges)
        return true;
    size_t low = 0, high = copy->range_count; /* the first range that ends after `offset` */
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (copy->ranges[middle].end > offset)
            high = middle;
        else
            low = middle + 1;
    }
    const struct held_range *range = &copy->ranges[low];
    if (low == copy->range_count || offset < range->start || offset + bytes > range->end)
        return false;
    *at = range->at + (offset - range->start);
    return true;
}

uint32_t storage_holders(const struct storage *storage, uint32_t file, uint64_t offset, uint64_t bytes)
{
    uint32_t holders = 0;
    uint64_t at;
    for (uint32_t c = storage->first_copies[file]; c < storage->first_copies[file + 1]; c++)
        holders |= (uint32_t)holds(&storage->copies[c], offset, bytes, &at) << storage->copies[c].mount;
    return holders;
}

struct copy *storage_locate(const struct storage *storage, uint32_t file, uint64_t offset, uint64_t bytes,
                            uint32_t mount, uint64_t *at)
{
    struct copy *copy = &storage->copies[storage->first_copies[file]];
    while (copy->mount != mount || !holds(copy, offset, bytes, at))
        copy++;
    assert(copy->source == file);
    return copy;
}

uint64_t storage_lose_patience(struct storage *storage)
{
    uint64_t before_ns = storage->patience_ns;
    storage->patience_ns = MIN(before_ns, STOPPING_PATIENCE_NS);
    return before_ns;
}

static void unpin(void *context, uint32_t slab, void *base)
{
    struct storage *storage = context;
    (void)base;
    for (struct mount *mount = storage->mounts; mount < storage->mounts + storage->mount_count; mount++)
        if (mount->drive->ops->pin)
            mount->drive->ops->pin(mount->drive, slab, NULL, 0);
}

/* Once one ring refuses, none is asked again; a slab that some have taken still counts as pinned. */
static bool pin(void *context, uint32_t slab, void *base, size_t bytes)
{
    struct storage *storage = context;
    bool is_pinned = false;
    for (uint32_t m = 0; m < storage->mount_count && !storage->pins_refused; m++) {
        struct drive *drive = storage->mounts[m].drive;
        storage->pins_refused = !drive->ops->pin || !drive->ops->pin(drive, slab, base, bytes);
        is_pinned |= !storage->pins_refused;
    }
    return is_pinned;
}

struct pinner storage_pinner(struct storage *storage)
{
    return (struct pinner){pin, unpin, storage};
}
