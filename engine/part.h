/* NAME.sluice-part: some ranges of one of a model's files, packed behind a header (docs/state.md). */
#pragma once

#include "cache/storage.h"
#include "engine/format/paths.h"

/* What each range adds to the header. The rest of the header, with its padding, takes under two blocks. */
enum { PART_RANGE_BYTES = 16 };

struct part_layout {
    uint64_t identity, source_bytes;
    struct held_range *ranges; /* the layout's owner frees them */
    size_t range_count;
    uint64_t header_bytes, file_bytes;
};

/* Where the part of the model's file `source` lies in `folder`. */
struct file_path part_path(const char *folder, const char *source);

/* Completes a layout whose ranges have any `start` and `end`: widens them to blocks, sorts, joins and places them. */
void part_lay_out(struct part_layout *layout);

/* `header_bytes` bytes, which the caller frees; NULL if memory is short. */
uint8_t *part_header(const struct part_layout *layout);

/* Whether the file starts as a part does, whatever follows. */
bool part_has_magic(int fd);

/* Reads the layout of a whole part. The error gives the cause, and leaves the cure to the caller. */
status part_read_layout(const char *path, struct part_layout *layout, struct error *error);
