/* Attention that sees only some of the past. A layer keeps entries: one vector for every `ratio` positions, in the
 * block of the last of them. A row may choose among them; what it sees is then gathered into blocks of its own, to
 * which it attends as to any latent head.
 *
 * A block's part holds its entries as a latent head does its keys: their vectors, then any scales. */
#pragma once

#include "kernels/formulas.h"
#include "kernels/kv_types.h"

/* Where a row stands: its position, and where its sequence's blocks start in the block table. */
struct row_place {
    uint32_t position, first_block;
};

struct entries {
    uint8_t *const *blocks; /* the block table */
    size_t offset;          /* of their part of a block, in bytes */
    uint8_t *ring;          /* if not NULL, it stands in for those: block b's part is number b modulo `ring_blocks` */
    uint32_t ring_blocks;
    uint32_t ratio; /* a power of two; 0 if there are no entries */
    uint32_t size;  /* a multiple of HEAD_SIZE_UNIT, up to HEAD_SIZE_LIMIT */
    enum kv_type type;
};

/* Stores the vector of each row that is the last of its `ratio` positions. */
struct storing {
    struct entries entries;
    const float *vectors; /* [row][size] */
    const struct row_place *places;
    uint32_t row_count;
};

enum { INDEX_RATIO_LIMIT = KV_BLOCK_POSITIONS / HEAD_SIZE_UNIT, INDEX_HEAD_LIMIT = 64 };

/* In the first place of a list, where a score was NaN. It is gathered as NaN. */
#define FAULTY_ENTRY UINT32_MAX

/* Stores keys likewise. Then each row that sees more than `limit` entries lists the best, in ascending order; on a tie
 * the lower number is better. An entry's score is Σ weight · max(query · key, 0) over the heads, and both sums are
 * chained by fma in ascending order, from 0. */
struct choosing {
    struct entries entries; /* of KV_F16, but laid out as [dimension][entry]; the ratio is up to INDEX_RATIO_LIMIT */
    uint32_t *chosen;       /* [row][limit] */
    const float *keys;      /* [row][size] */
    const float *queries;   /* [row][head][size] */
    const float *weights;   /* [row][head] */
    float *scores;          /* [row][score_stride], to work in */
    const struct row_place *places;
    uint32_t score_stride; /* a multiple of KV_BLOCK_POSITIONS, and at least the entries that any row sees */
    uint32_t row_count, head_count, limit;
};

/* Copies for each row the older entries that it sees, then the recent ones of its window. Both have one type and size.
 */
struct gathering {
    struct entries older, recent; /* the second has a ratio of 1, if there is a window */
    const uint32_t *chosen;       /* [row][limit], for rows that see more than that; NULL if all are taken */
    uint32_t limit, window;
    const struct row_place *places;
    uint32_t row_count;

    uint8_t *room; /* receives `row_blocks` whole blocks for each row, which are at least as many as any needs */
    uint32_t row_blocks;
    uint8_t **new_blocks;         /* receives the block table of those */
    struct row_place *new_places; /* receives each row's place there, that of its last entry */
};

/* In one block. */
FORMULA uint32_t entry_slot_count(uint32_t ratio)
{
    return ratio < KV_BLOCK_POSITIONS ? KV_BLOCK_POSITIONS / ratio : 1;
}

FORMULA uint32_t entry_bytes(enum kv_type type, uint32_t size)
{
    return type == KV_F16 ? 2 * size : type == KV_Q8 ? size : size / 2;
}

/* Of a block's part. */
FORMULA size_t entries_bytes(enum kv_type type, uint32_t size, uint32_t ratio)
{
    return entry_slot_count(ratio) * (entry_bytes(type, size) + (type == KV_F16 ? 0 : sizeof(float)));
}

FORMULA uint32_t entries_seen(uint32_t position, uint32_t ratio)
{
    return ratio ? (position + 1) / ratio : 0;
}

FORMULA bool completes_entry(uint32_t position, uint32_t ratio)
{
    return (position + 1) % ratio == 0;
}

struct entry {
    uint8_t *part; /* of its block */
    uint32_t slot;
    uint8_t *vector;
    float *scale; /* NULL for KV_F16 */
};

FORMULA struct entry entry_in_part(uint8_t *part, uint32_t slot, uint32_t slot_count, enum kv_type type, uint32_t size)
{
    size_t bytes = entry_bytes(type, size);
    struct entry entry = {part, slot, part + slot * bytes,
                          type == KV_F16 ? NULL : (float *)(void *)(part + slot_count * bytes) + slot};
    return entry;
}

FORMULA struct entry entry_numbered(const struct entries *entries, uint32_t first_block, uint32_t number)
{
    uint32_t ratio = entries->ratio, position = (number + 1) * ratio - 1, block = position / KV_BLOCK_POSITIONS;
    uint8_t *part = entries->ring ? entries->ring + block % entries->ring_blocks *
                                                        entries_bytes(entries->type, entries->size, ratio)
                                  : entries->blocks[first_block + block] + entries->offset;
    return entry_in_part(part, position % KV_BLOCK_POSITIONS / ratio, entry_slot_count(ratio), entries->type,
                         entries->size);
}

/* ---- The rule of gathering ---- */

FORMULA uint32_t older_count(const struct gathering *gathering, uint32_t position)
{
    uint32_t seen = entries_seen(position, gathering->older.ratio);
    return gathering->chosen && seen > gathering->limit ? gathering->limit : seen;
}

FORMULA uint32_t gathered_count(const struct gathering *gathering, uint32_t position)
{
    return older_count(gathering, position) + (position < gathering->window ? position + 1 : gathering->window);
}

/* Where a row's entry of that index comes from. A faulty one has no vector. */
FORMULA struct entry gathered_source(const struct gathering *gathering, size_t row, uint32_t index)
{
    struct row_place place = gathering->places[row];
    uint32_t count = older_count(gathering, place.position);
    if (index >= count)
        return entry_numbered(&gathering->recent, place.first_block,
                              place.position + 1 + index - gathered_count(gathering, place.position));
    bool was_chosen = count < entries_seen(place.position, gathering->older.ratio);
    uint32_t number = was_chosen ? gathering->chosen[row * gathering->limit + index] : index;
    struct entry faulty = {NULL, 0, NULL, NULL};
    return number == FAULTY_ENTRY ? faulty : entry_numbered(&gathering->older, place.first_block, number);
}

FORMULA struct entry gathered_target(const struct gathering *gathering, size_t row, uint32_t index)
{
    enum kv_type type = gathering->older.type;
    uint32_t size = gathering->older.size;
    size_t block = row * gathering->row_blocks + index / KV_BLOCK_POSITIONS;
    return entry_in_part(gathering->room + block * entries_bytes(type, size, 1), index % KV_BLOCK_POSITIONS,
                         KV_BLOCK_POSITIONS, type, size);
}
