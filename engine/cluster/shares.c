#include "engine/cluster/shares.h"

#include <stdlib.h>
#include <string.h>

#include "io/little_endian.h"

enum { COUNT_BYTES = 4, OWNERS_AT = 3 * COUNT_BYTES };

struct saving {
    const struct shares_file *file;
    const uint8_t *owners;
};

static size_t owner_count(const struct shares_file *file)
{
    return (size_t)file->layer_count * file->expert_count;
}

static void put_counts(const struct shares_file *file, uint8_t *payload)
{
    const uint32_t counts[] = {file->rank_count, file->layer_count, file->expert_count};
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        little_store(payload + i * COUNT_BYTES, COUNT_BYTES, counts[i]);
}

static const char *check(const void *context, const void *payload, size_t size)
{
    const struct shares_file *file = context;
    uint8_t counts[OWNERS_AT];
    put_counts(file, counts);
    if (size != OWNERS_AT + owner_count(file) || memcmp(payload, counts, sizeof counts) != 0)
        return "it has another shape";
    for (size_t at = OWNERS_AT; at < size; at++)
        if (((const uint8_t *)payload)[at] >= file->rank_count)
            return "it names a rank that there is not";
    return NULL;
}

static struct state_key key_of(const struct shares_file *file)
{
    return (struct state_key){file->state_folder, "shares", 1, file->identity, check, file};
}

bool shares_load(const struct shares_file *file, uint8_t *owners)
{
    struct state_key key = key_of(file);
    size_t size;
    uint8_t *payload = state_load(&key, &size);
    if (!payload)
        return false;
    memcpy(owners, payload + OWNERS_AT, owner_count(file));
    free(payload);
    return true;
}

static void *replace(void *context, const void *stored, size_t stored_size, size_t *size)
{
    const struct saving *saving = context;
    (void)stored, (void)stored_size;
    *size = OWNERS_AT + owner_count(saving->file);
    uint8_t *payload = malloc(*size);
    if (payload) {
        put_counts(saving->file, payload);
        memcpy(payload + OWNERS_AT, saving->owners, owner_count(saving->file));
    }
    return payload;
}

status shares_save(const struct shares_file *file, const uint8_t *owners, struct error *error)
{
    struct state_key key = key_of(file);
    return state_update(&key, replace, &(struct saving){file, owners}, error);
}
