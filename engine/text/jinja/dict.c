#include <math.h>

#include "engine/text/jinja/value.h"

enum { SMALL_DICT = 16 }; /* up to this capacity a scan of the hashes needs no table */

struct value dict_new(struct work *work, enum value_kind kind)
{
    return (struct value){.kind = kind, .dict = WORK_NEW(work, struct dict, 0)};
}

uint64_t dict_hash(struct work *work, struct value key)
{
    uint64_t hash = 0;
    switch (key.kind) {
    case STRING:
        work_spend(work, key.string.size / CHARACTERS_PER_STEP);
        for (size_t i = 0; i < key.string.size; i++)
            hash = hash * 1000003 + (uint64_t)code_of(key.string.runes[i]);
        return hash;
    case BOOLEAN:
    case INTEGER:
        return (uint64_t)key.integer;
    case REAL:
        return fabs(key.real) < 0x1p63 ? (uint64_t)(int64_t)key.real : 0;
    case TUPLE:
        work_descend(work);
        work_spend(work, key.list->count);
        for (size_t i = 0; i < key.list->count; i++)
            hash = scramble(hash) + dict_hash(work, list_at(key.list, i));
        return hash;
    case LIST:
    case DICT:
        value_refuse(work, key, "a key");
    default:
        return key.kind;
    }
}

static size_t place_of(const struct dict *dict, uint64_t hash, size_t attempt)
{
    return (scramble(hash) + attempt) & (2 * dict->capacity - 1);
}

struct dict_entry *dict_find(struct work *work, const struct dict *dict, struct value key, uint64_t hash)
{
    for (size_t attempt = 0; attempt < dict->count; attempt++) {
        size_t number = dict->table ? dict->table[place_of(dict, hash, attempt)] : attempt + 1;
        if (number == 0)
            break;
        if (attempt > SMALL_DICT)
            work_spend(work, 1);
        struct dict_entry *entry = &dict->entries[number - 1];
        if (entry->hash == hash && value_equals(work, entry->key, key))
            return entry;
    }
    return NULL;
}

struct value dict_get(struct work *work, const struct dict *dict, struct value key)
{
    const struct dict_entry *entry = dict_find(work, dict, key, dict_hash(work, key));
    return entry ? entry->value : ABSENT_VALUE;
}

static void enter_in_table(struct work *work, struct dict *dict, size_t index)
{
    size_t attempt = 0;
    while (dict->table[place_of(dict, dict->entries[index].hash, attempt)])
        attempt++;
    work_spend(work, 1 + attempt);
    dict->table[place_of(dict, dict->entries[index].hash, attempt)] = index + 1;
}

static void fill_table(struct work *work, struct dict *dict)
{
    if (!dict->table)
        return;
    work_spend(work, dict->capacity / 8);
    memset(dict->table, 0, 2 * dict->capacity * sizeof *dict->table);
    for (size_t i = 0; i < dict->count; i++)
        enter_in_table(work, dict, i);
}

static void grow(struct work *work, struct dict *dict)
{
    dict->capacity = MAX(2 * dict->capacity, 4);
    struct dict_entry *entries = work_take(work, dict->capacity, sizeof *entries);
    if (dict->count)
        memcpy(entries, dict->entries, dict->count * sizeof *entries);
    dict->entries = entries;
    if (dict->capacity > SMALL_DICT)
        dict->table = work_take(work, 2 * dict->capacity, sizeof *dict->table);
    fill_table(work, dict);
}

void dict_set(struct work *work, struct dict *dict, struct value key, struct value value)
{
    uint64_t hash = dict_hash(work, key);
    struct dict_entry *entry = dict_find(work, dict, key, hash);
    if (entry) {
        entry->value = value;
        return;
    }
    if (dict->count == dict->capacity)
        grow(work, dict);
    dict->entries[dict->count++] = (struct dict_entry){hash, key, value};
    if (dict->table)
        enter_in_table(work, dict, dict->count - 1);
}

struct value dict_remove(struct work *work, struct dict *dict, struct value key)
{
    struct dict_entry *entry = dict_find(work, dict, key, dict_hash(work, key));
    if (!entry)
        return ABSENT_VALUE;
    struct value value = entry->value;
    dict->count--;
    memmove(entry, entry + 1, (size_t)(dict->entries + dict->count - entry) * sizeof *entry);
    fill_table(work, dict);
    return value;
}

void dict_merge(struct work *work, struct dict *dict, const struct dict *more)
{
    work_spend(work, more->count);
    for (size_t i = 0; i < more->count; i++)
        dict_set(work, dict, more->entries[i].key, more->entries[i].value);
}

void dict_update(struct work *work, struct dict *dict, struct value source)
{
    if (source.kind == DICT) {
        dict_merge(work, dict, source.dict);
        return;
    }
    const struct list *pairs = value_items(work, source);
    work_spend(work, pairs->count);
    for (size_t i = 0; i < pairs->count; i++) {
        const struct list *pair = value_items(work, list_at(pairs, i));
        if (pair->count != 2)
            work_fail(work, "a dict is made of pairs, not of %zu values at a time.", pair->count);
        dict_set(work, dict, list_at(pair, 0), list_at(pair, 1));
    }
}

void dict_clear(struct dict *dict)
{
    if (dict->table)
        *dict = (struct dict){0};
    dict->count = 0;
}

struct value dict_list(struct work *work, const struct dict *dict, enum dict_part part, enum value_kind kind)
{
    static const char *const names[] = {"dict_keys", "dict_values", "dict_items"};
    struct value list = list_new(work, kind);
    if (kind == VIEW)
        list.list->view_name = names[part];
    list_reserve(work, list.list, dict->count);
    for (size_t i = 0; i < dict->count; i++) {
        struct value key = dict->entries[i].key, value = dict->entries[i].value;
        list_append(work, list.list,
                    part == DICT_ITEMS  ? list_pair(work, key, value)
                    : part == DICT_KEYS ? key
                                        : value);
    }
    return list;
}
