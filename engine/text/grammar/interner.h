/* Numbers byte strings from 0 in the order of their first appearance, so that equal things have equal ids. */
#pragma once

#include "engine/text/buffer.h"

#define NO_ID UINT32_MAX

struct interned {
    uint32_t offset, size, hash;
    uint32_t note; /* the owner's to use; starts as 0 */
};

/* Starts zeroed. */
struct interner {
    struct interned *entries;
    uint32_t count, capacity;
    uint32_t *slots; /* twice `capacity` of them: an id plus one, or 0 */
    char *keys;
    size_t keys_size, keys_capacity;
};

/* NO_ID if memory is short. Entries and keys may move, so `key` must lie elsewhere. */
uint32_t intern(struct interner *interner, const void *key, size_t size);
void interner_destroy(struct interner *interner);

/* Aligned for 32-bit words. */
static inline const void *interned_key(const struct interner *interner, uint32_t id)
{
    return interner->keys + interner->entries[id].offset;
}

static inline size_t interner_bytes(const struct interner *interner)
{
    return interner->keys_size + interner->count * (sizeof(struct interned) + 2 * sizeof(uint32_t));
}

/* A list of 32-bit ids. Starts zeroed; the owner frees `ids`. */
struct id_list {
    uint32_t *ids;
    uint32_t count, capacity;
    bool failed; /* memory was short for an id */
};

void id_list_add(struct id_list *list, uint32_t id);
