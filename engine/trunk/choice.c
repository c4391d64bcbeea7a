#include "engine/trunk/choice.h"

#include <stdlib.h>
#include <string.h>

#include "io/log.h"
#include "io/state.h"

static const char *check(const void *context, const void *payload, size_t size)
{
    (void)context;
    const char *text = payload;
    if (size == 0 || text[size - 1] != '\0' || strlen(text) + 1 == size)
        return "its folder has no end";
    const char *folder = text + strlen(text) + 1;
    if (*folder && !state_path_is_sound(folder))
        return "it names something that is no folder";
    return grade_named(text) == GRADE_COUNT ? "it names no --trunk" : NULL;
}

static struct state_key key_of(const char *state_folder, uint64_t identity)
{
    return (struct state_key){
        .folder = state_folder, .kind = "choice", .version = 1, .identity = identity, .check = check};
}

status choice_recall(const char *state_folder, uint64_t identity, struct trunk_choice *choice, bool *is_recalled,
                     struct error *error)
{
    struct state_key key = key_of(state_folder, identity);
    void *payload = NULL;
    size_t size;
    *is_recalled = false;
    if (path_exists(state_file(&key).text))
        TRY(state_read(&key, &payload, &size, error));
    const char *text = payload;
    if (text)
        *choice = (struct trunk_choice){grade_named(text), path_format("%s", text + strlen(text) + 1)};
    *is_recalled = text != NULL;
    free(payload);
    return OK;
}

static void *spell(void *context, const void *stored, size_t stored_size, size_t *size)
{
    (void)stored, (void)stored_size;
    const struct trunk_choice *choice = context;
    *size = strlen(grade_names[choice->grade]) + strlen(choice->folder.text) + 2;
    char *text = malloc(*size);
    if (text)
        stpcpy(stpcpy(text, grade_names[choice->grade]) + 1, choice->folder.text);
    return text;
}

void choice_note(const char *state_folder, uint64_t identity, const struct trunk_choice *choice)
{
    struct state_key key = key_of(state_folder, identity);
    struct error error;
    if (state_update(&key, spell, (void *)choice, &error) != OK)
        log_line("--trunk %s holds for this run only. %s", grade_names[choice->grade], error.message);
}
