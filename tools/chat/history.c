#include "tools/chat/history.h"

#include <stdlib.h>
#include <string.h>

#include "io/log.h"

enum { HISTORY_LIMIT_BYTES = MIB, ENTRY_LIMIT_BYTES = HISTORY_LIMIT_BYTES / 16 };

static const char *check(const void *context, const void *payload, size_t size)
{
    (void)context;
    return size > 0 && ((const char *)payload)[size - 1] != '\0' ? "its last entry has no end" : NULL;
}

static struct state_key key_of(const struct history_file *file)
{
    return (struct state_key){.folder = file->folder.text, .kind = "history", .version = 1, .check = check};
}

void history_file_open(struct history_file *file, const char *chosen_folder,
                       void (*visit)(void *context, const char *text), void *context)
{
    *file = (struct history_file){.folder = state_folder(chosen_folder)};
    struct state_key key = key_of(file);
    size_t size = 0;
    char *entries = state_load(&key, &size);
    for (size_t at = 0; at < size; at += strlen(entries + at) + 1)
        visit(context, entries + at);
    free(entries);
}

static void *append(void *context, const void *stored, size_t stored_size, size_t *size)
{
    const char *text = *(const char **)context, *entries = stored ? stored : "";
    size_t text_size = strlen(text) + 1, count = 0, start = 0;
    for (size_t at = 0; at < stored_size; at++)
        count += entries[at] == '\0';
    for (; count >= HISTORY_ENTRY_LIMIT || stored_size - start + text_size > HISTORY_LIMIT_BYTES; count--)
        start += strlen(entries + start) + 1;
    *size = stored_size - start + text_size;
    char *merged = malloc(*size);
    if (merged)
        memcpy(mempcpy(merged, entries + start, stored_size - start), text, text_size);
    return merged;
}

void history_file_add(struct history_file *file, const char *text)
{
    struct state_key key = key_of(file);
    struct error error;
    if (strlen(text) > ENTRY_LIMIT_BYTES || state_update(&key, append, &text, &error) == OK)
        return;
    if (!file->has_failed)
        log_line("The history is not saved. %s", error.message);
    file->has_failed = true;
}
