/* The --trunk and --trunk-dir that were last chosen for a model, kept in the state folder. */
#pragma once

#include "engine/format/paths.h"
#include "engine/trunk/layout.h"

struct trunk_choice {
    enum grade grade;
    struct file_path folder; /* absolute, or empty for the one in the state folder */
};

/* Leaves `choice` alone if none was made. Fails if there is one that cannot be read now. */
status choice_recall(const char *state_folder, uint64_t identity, struct trunk_choice *choice, bool *is_recalled,
                     struct error *error);

/* A failure costs a log line. */
void choice_note(const char *state_folder, uint64_t identity, const struct trunk_choice *choice);
