/* The folder of --log-requests. It never sees a header, and so no key. With a NULL folder, nothing is kept. */
#pragma once

#include "io/error.h"

/* Makes the folder, and checks that it takes files. */
status archive_prepare(const char *folder, struct error *error);

/* The files of one request. */
struct record {
    const char *folder; /* NULL after a failure, which is logged */
    char stem[64];
};

struct record record_begin(const char *folder, const char *id);

/* Appends to STEM.SUFFIX, which only its owner can read. */
void record_add(struct record *record, const char *suffix, const void *bytes, size_t size);
