#include "tools/plan/extent.h"

#include "engine/format/gguf.h"
#include "io/little_endian.h"

enum { DEPTH_LIMIT = 4 };

/* It stops for good at the first step beyond the bytes, or at nonsense. */
struct walk {
    const uint8_t *bytes;
    uint64_t size, position;
    bool is_lost;
};

static bool goes_on(const struct walk *walk)
{
    return !walk->is_lost && walk->position <= walk->size;
}

static void expect(struct walk *walk, bool makes_sense)
{
    walk->is_lost |= goes_on(walk) && !makes_sense;
}

static void skip(struct walk *walk, uint64_t count, uint64_t item_bytes)
{
    expect(walk, count <= left_after(EXTENT_LIMIT_BYTES, walk->position) / item_bytes);
    if (goes_on(walk))
        walk->position += count * item_bytes;
}

/* 0 once the walk has stopped. */
static uint64_t take(struct walk *walk, size_t size)
{
    skip(walk, 1, size);
    return goes_on(walk) ? little_load(walk->bytes + walk->position - size, size) : 0;
}

static void skip_name(struct walk *walk)
{
    uint64_t size = take(walk, 8);
    expect(walk, size > 0);
    skip(walk, size, 1);
}

static void skip_values(struct walk *walk, uint64_t kind, uint64_t count, unsigned depth)
{
    expect(walk, kind < GGUF_KIND_COUNT && depth <= DEPTH_LIMIT && count <= EXTENT_LIMIT_BYTES);
    if (goes_on(walk) && kind != GGUF_TEXT && kind != GGUF_LIST) {
        skip(walk, count, gguf_kind_bytes[kind]);
        return;
    }
    for (uint64_t i = 0; i < count && goes_on(walk); i++) {
        if (kind == GGUF_TEXT) {
            skip(walk, take(walk, 8), 1);
        } else {
            uint64_t item_kind = take(walk, 4);
            skip_values(walk, item_kind, take(walk, 8), depth + 1);
        }
    }
}

uint64_t gguf_extent(const uint8_t *bytes, uint64_t size)
{
    struct walk walk = {.bytes = bytes, .size = size};
    expect(&walk, take(&walk, 4) == little_load((const uint8_t *)GGUF_MAGIC, 4));
    uint64_t version = take(&walk, 4), tensor_count = take(&walk, 8), setting_count = take(&walk, 8);
    expect(&walk, version == 2 || version == GGUF_VERSION);
    for (uint64_t i = 0; i < setting_count && goes_on(&walk); i++) {
        skip_name(&walk);
        skip_values(&walk, take(&walk, 4), 1, 0);
    }
    for (uint64_t i = 0; i < tensor_count && goes_on(&walk); i++) {
        skip_name(&walk);
        uint64_t rank = take(&walk, 4);
        expect(&walk, rank <= TENSOR_RANK_LIMIT);
        skip(&walk, rank, 8);
        skip(&walk, 1, 4 + 8); /* its type and its offset */
    }
    return walk.position;
}

uint64_t safetensors_extent(const uint8_t *bytes, uint64_t size)
{
    struct walk walk = {.bytes = bytes, .size = size};
    uint64_t header_bytes = take(&walk, 8);
    expect(&walk, take(&walk, 1) == '{');
    skip(&walk, header_bytes - 1, 1);
    return walk.position;
}
