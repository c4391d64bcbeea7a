/* What was typed in earlier runs, kept in the state folder. Several chats may add to it at once. */
#pragma once

#include "io/state.h"

enum { HISTORY_ENTRY_LIMIT = 1000 };

struct history_file {
    struct state_path folder;
    bool has_failed; /* and said so */
};

/* Shows `visit` each entry, the oldest first. `chosen_folder` is --state-dir, or NULL. */
void history_file_open(struct history_file *file, const char *chosen_folder,
                       void (*visit)(void *context, const char *text), void *context);

void history_file_add(struct history_file *file, const char *text);
