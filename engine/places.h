/* The folders that `place` filled for a model, as the state folder keeps them (docs/state.md). */
#pragma once

#include "cache/storage.h"
#include "io/state.h"

enum { PLACE_LIMIT = DRIVE_LIMIT - 1 };

struct places {
    const char *folders[PLACE_LIMIT]; /* the latest first */
    size_t count;
    char *text; /* what they point into; the caller frees it */
};

struct state_path places_file(const char *state_folder, uint64_t identity);

/* There are none if the file is absent or damaged. */
struct places places_load(const char *state_folder, uint64_t identity);

/* Adds a folder, given as a real path, and forgets those that no longer exist. */
status places_note(const char *state_folder, uint64_t identity, const char *folder, struct error *error);
