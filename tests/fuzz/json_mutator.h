/* For a fuzzer whose input is a line and then JSON. Changes to bytes seldom leave JSON whole, so most changes are made
 * to the tree, with members of the inputs that came before. One file of a program includes this. */
#pragma once

#include <jansson.h>
#include <stdlib.h>

#include "engine/text/buffer.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Returns the first line, and moves past its end. */
static inline struct span take_line(struct span *input)
{
    const char *end = input->size ? memchr(input->bytes, '\n', input->size) : NULL;
    struct span line = span_part(*input, 0, end ? (size_t)(end - input->bytes) : input->size);
    *input = span_from(*input, line.size + (end != NULL));
    return line;
}

static inline size_t draw_below(unsigned *seed, size_t count)
{
    return count ? (size_t)rand_r(seed) % count : 0;
}

/* A member or an item, or the place for a first one. */
struct spot {
    json_t *holder, *value;
    const char *key;
    size_t index;
};

static inline struct spot draw_spot(unsigned *seed, json_t *holder)
{
    struct spot spot = {holder, .index = draw_below(seed, json_array_size(holder) + json_object_size(holder))};
    void *member = json_object_iter(holder);
    for (size_t i = 0; member && i < spot.index; i++)
        member = json_object_iter_next(holder, member);
    spot.key = json_object_iter_key(member);
    spot.value = member ? json_object_iter_value(member) : json_array_get(holder, spot.index);
    bool can_descend = json_is_object(spot.value) || json_is_array(spot.value);
    return can_descend && draw_below(seed, 4) ? draw_spot(seed, spot.value) : spot;
}

/* A new number or string that is much like the given one; for anything else, a value of another type. */
static inline json_t *varied(unsigned *seed, const json_t *value)
{
    static const char *const others[] = {"null", "true", "false", "[]", "{}", "\"\"", "0", "1", "-1", "2.5", "1e19"};
    char text[256];
    size_t size =
        json_is_string(value) || json_is_number(value) ? json_dumpb(value, text, sizeof text, JSON_ENCODE_ANY) : 0;
    json_t *alike = size && size < sizeof text ? json_loadb(text, LLVMFuzzerMutate((uint8_t *)text, size, sizeof text),
                                                            JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL)
                                               : NULL;
    return alike ? alike : json_loads(others[draw_below(seed, COUNT_OF(others))], JSON_DECODE_ANY, NULL);
}

static inline void change_tree(unsigned *seed, json_t *root)
{
    static struct {
        char key[32];
        json_t *value;
    } seen[512];
    static size_t seen_count;
    struct spot lent = draw_spot(seed, root), spot = draw_spot(seed, root);
    if (lent.value) {
        size_t place = seen_count < COUNT_OF(seen) ? seen_count++ : draw_below(seed, seen_count);
        snprintf(seen[place].key, sizeof seen[place].key, "%s", lent.key ? lent.key : "a");
        json_decref(seen[place].value);
        seen[place].value = json_deep_copy(lent.value);
    }
    enum { DROP, VARY, REPLACE, ADD } change = spot.value ? MIN(draw_below(seed, 6), ADD) : ADD;
    size_t donor = draw_below(seed, seen_count);
    json_t *value = change == DROP   ? NULL
                    : change == VARY ? varied(seed, spot.value)
                                     : json_deep_copy(seen[donor].value);
    if (json_is_array(spot.holder)) {
        if (change != ADD)
            json_array_remove(spot.holder, spot.index);
        json_array_insert_new(spot.holder, spot.index, value);
    } else if (change == DROP) {
        json_object_del(spot.holder, spot.key);
    } else {
        json_object_set_new(spot.holder, change == ADD ? seen[donor].key : spot.key, value);
    }
}

/* NOLINTNEXTLINE(misc-definitions-in-headers): libFuzzer finds it by its name. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    struct span json = {(const char *)data, size};
    size_t line_size = take_line(&json).size, start = size - json.size, choice = draw_below(&seed, 8);
    if (choice == 0 && line_size && json.size) {
        size_t changed_size = LLVMFuzzerMutate(data, line_size, line_size);
        memset(data + changed_size, ' ', line_size - changed_size);
        return size;
    }
    json_t *root = choice > 1 && json.size ? json_loadb(json.bytes, json.size, JSON_ALLOW_NUL, NULL) : NULL;
    if (!root)
        return LLVMFuzzerMutate(data, size, capacity);
    change_tree(&seed, root);
    size_t json_size = json_dumpb(root, (char *)data + start, capacity - start, JSON_COMPACT);
    json_decref(root);
    return MIN(start + json_size, capacity);
}
