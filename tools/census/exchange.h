/* A census as JSON, to keep or to carry to another machine or quantization (docs/state.md). */
#pragma once

#include "io/error.h"
#include "policy/census.h"

/* The model that a census is of. */
struct census_subject {
    const char *name, *family;
    uint64_t identity;
};

struct identity_text {
    char text[17];
};

struct identity_text identity_text(uint64_t identity);

status census_export(const char *path, const struct census_subject *subject, const struct tally *tally,
                     struct error *error);

/* Reads an export into `tally`, whose shape it must have. `*is_foreign` tells that it was counted on other weights. */
status census_import(const char *path, const struct census_subject *subject, struct tally *tally, bool *is_foreign,
                     struct error *error);
