/* The file of a quantized trunk: its header and its checksum. docs/state.md has the layout. */
#pragma once

#include "io/weight_file.h"

struct trunk_header {
    uint64_t identity, files_stamp; /* of the model that it was made from */
    uint64_t layout_hash, file_bytes;
    uint64_t done_bytes; /* all before this place is on the drive */
    uint64_t checksum;   /* of the rows before it */
};

/* Takes the last two fields from the file, if the others and its size are as `header` has them. Otherwise `*flaw` says
 * what is wrong, such as "it is cut short". Fails if the file is unreadable, or of a later version. */
status trunk_header_read(int fd, const char *path, struct trunk_header *header, const char **flaw, struct error *error);

/* Returns 0 or an errno. */
int trunk_header_write(int fd, const struct trunk_header *header);

/* What the rows at `offset` add to the checksum. It is a sum over rows, so they can be taken in any runs and order. */
uint64_t trunk_checksum(const uint8_t *rows, uint64_t bytes, uint64_t row_bytes, uint64_t offset);
