/* A model's census as it is stored (docs/state.md). Any thread may call, and other processes may meanwhile. */
#pragma once

#include "io/state.h"
#include "policy/census.h"

struct census_file {
    const char *state_folder;
    uint64_t identity;
    struct tally_shape shape; /* a stored census of another one is dropped */
};

struct state_path census_file_path(const struct census_file *file);

/* Fills a tally of the file's shape. It is left empty if the file is absent or damaged, and on failure. */
status census_file_read(const struct census_file *file, struct tally *tally, struct error *error);

/* Changes the stored tally by another one: tally_add() and tally_append() are such. */
typedef void tally_combiner(struct tally *stored, const struct tally *other);

/* Does so under the lock. A failure changes nothing. */
status census_file_update(const struct census_file *file, tally_combiner *combine, const struct tally *other,
                          struct error *error);

status census_file_remove(const struct census_file *file, struct error *error);
