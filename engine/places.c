#include "engine/places.h"

#include <stdlib.h>
#include <string.h>

#include "engine/format/paths.h"

static const char *check(const void *context, const void *payload, size_t size)
{
    (void)context;
    const char *text = payload;
    if (size == 0 || text[size - 1] != '\0')
        return "its last folder has no end";
    for (size_t at = 0; at < size; at += strlen(text + at) + 1)
        if (!state_path_is_sound(text + at))
            return "it names something that is no folder";
    return NULL;
}

static struct state_key key_of(const char *state_folder, uint64_t identity)
{
    return (struct state_key){
        .folder = state_folder, .kind = "places", .version = 1, .identity = identity, .check = check};
}

struct state_path places_file(const char *state_folder, uint64_t identity)
{
    struct state_key key = key_of(state_folder, identity);
    return state_file(&key);
}

static struct places split(const char *text, size_t size)
{
    struct places places = {0};
    for (size_t at = 0; text && at < size && places.count < PLACE_LIMIT; at += strlen(text + at) + 1)
        places.folders[places.count++] = text + at;
    return places;
}

struct places places_load(const char *state_folder, uint64_t identity)
{
    struct state_key key = key_of(state_folder, identity);
    size_t size = 0;
    char *text = state_load(&key, &size);
    struct places places = split(text, size);
    places.text = text;
    return places;
}

static void *put_first(void *folder, const void *stored, size_t stored_size, size_t *size)
{
    char *text = malloc(strlen(folder) + 1 + stored_size);
    if (!text)
        return NULL;
    char *end = stpcpy(text, folder) + 1;
    struct places earlier = split(stored, stored_size);
    for (size_t p = 0; p < earlier.count; p++)
        if (strcmp(earlier.folders[p], folder) != 0 && path_is_folder(earlier.folders[p]))
            end = stpcpy(end, earlier.folders[p]) + 1;
    *size = (size_t)(end - text);
    return text;
}

status places_note(const char *state_folder, uint64_t identity, const char *folder, struct error *error)
{
    struct state_key key = key_of(state_folder, identity);
    return state_update(&key, put_first, (void *)folder, error);
}
