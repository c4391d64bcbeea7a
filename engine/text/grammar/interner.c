#include "engine/text/grammar/interner.h"

#include <stdlib.h>
#include <xxhash.h>

static bool grow_entries(struct interner *interner)
{
    uint32_t capacity = MAX(2 * interner->capacity, 256), mask = 2 * capacity - 1;
    struct interned *entries = realloc(interner->entries, capacity * sizeof *entries);
    if (!entries)
        return false;
    interner->entries = entries;
    uint32_t *slots = calloc(mask + 1, sizeof *slots);
    if (!slots)
        return false;
    for (uint32_t id = 0; id < interner->count; id++) {
        uint32_t slot = entries[id].hash & mask;
        while (slots[slot])
            slot = (slot + 1) & mask;
        slots[slot] = id + 1;
    }
    free(interner->slots);
    interner->slots = slots;
    interner->capacity = capacity;
    return true;
}

static bool reserve_key(struct interner *interner, size_t size)
{
    if (interner->keys_size + size < interner->keys_capacity)
        return true;
    size_t capacity = 2 * (interner->keys_size + size) + 4096;
    char *keys = capacity <= UINT32_MAX ? realloc(interner->keys, capacity) : NULL;
    if (!keys)
        return false;
    interner->keys = keys;
    interner->keys_capacity = capacity;
    return true;
}

uint32_t intern(struct interner *interner, const void *key, size_t size)
{
    if (interner->count == interner->capacity && !grow_entries(interner))
        return NO_ID;
    uint32_t hash = (uint32_t)XXH3_64bits(key, size), mask = 2 * interner->capacity - 1, slot = hash & mask;
    for (; interner->slots[slot]; slot = (slot + 1) & mask) {
        uint32_t id = interner->slots[slot] - 1;
        const struct interned *entry = &interner->entries[id];
        if (entry->hash == hash && entry->size == size && memcmp(interned_key(interner, id), key, size) == 0)
            return id;
    }
    size_t room = align_up(size, sizeof(uint32_t));
    if (!reserve_key(interner, room))
        return NO_ID;
    memcpy(interner->keys + interner->keys_size, key, size);
    interner->entries[interner->count] = (struct interned){interner->keys_size, size, hash, 0};
    interner->keys_size += room;
    interner->slots[slot] = ++interner->count;
    return interner->count - 1;
}

void interner_destroy(struct interner *interner)
{
    free(interner->entries);
    free(interner->slots);
    free(interner->keys);
}

void id_list_add(struct id_list *list, uint32_t id)
{
    if (list->count == list->capacity) {
        uint32_t capacity = 2 * list->capacity + 16;
        uint32_t *ids = realloc(list->ids, capacity * sizeof *ids);
        if (!ids) {
            list->failed = true;
            return;
        }
        list->ids = ids;
        list->capacity = capacity;
    }
    list->ids[list->count++] = id;
}
