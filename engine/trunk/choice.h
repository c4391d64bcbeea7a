/* The --trunk and --trunk-dir that were last chosen for a model, kept in the state folder. */
#pragma once

#include "engine/format/paths.h"
#include "engine/trunk/layout.h"

struct trunk_choice {
    enum grade grade;
    struct file_path folder; /* absolute, or empty for the one in the state folder */
};

/* False, leaving `choice` alone, if none was made. */
bool choice_recall(const char *state_folder, uint64_t identity, struct trunk_choice *choice);

/* A failure costs a log line. */
void choice_note(const char *state_folder, uint64_t identity, const struct trunk_choice *choice);
