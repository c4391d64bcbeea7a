/* The file of `perplexity --save`: the chunks, and a digest for each scored token. docs/perplexity.md has the layout.
 * It is written and read a digest at a time. Both structs start as zeros, and are closed after a failure too. */
#pragma once

#include <xxhash.h>

#include "io/whole_file.h"
#include "tools/perplexity/chunks.h"
#include "tools/perplexity/forecast.h"

struct run_writer {
    const char *path;
    const struct chunks *chunks;
    struct draft draft;
    XXH3_state_t *checksum;
    uint64_t file_bytes;
    int failure; /* the first errno */
    size_t pending_bytes;
    uint8_t pending[16 * KIB];
};

/* Refuses to replace any file but an empty one or a saved run. The chunks outlive the writer. */
status run_writer_open(struct run_writer *writer, const char *path, const struct chunks *chunks, struct error *error);
status run_writer_add(struct run_writer *writer, const struct digest *digest, struct error *error);
/* Until this succeeds, the file at the path is as it was. */
status run_writer_finish(struct run_writer *writer, struct error *error);
void run_writer_close(struct run_writer *writer);

struct run_reader {
    const char *path;
    FILE *file;
    uint32_t vocabulary_size;
    uint32_t chunk_count; /* which may be more or fewer than the caller has */
};

/* Checks all of the file, and that it is of the same text, cut in the same way. */
status run_reader_open(struct run_reader *reader, const char *path, const struct chunks *chunks, struct error *error);
status run_reader_next(struct run_reader *reader, struct digest *digest, struct error *error);
void run_reader_close(struct run_reader *reader);
