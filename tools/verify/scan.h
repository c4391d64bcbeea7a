/* Looks through a weight file for what no model holds: numbers that are not finite, and blanks, which are long runs of
 * zeros or of 0xFF, where its rows do not explain them. docs/doctor.md has the rules. */
#pragma once

#include "tools/verify/audit.h"
#include "tools/verify/finite.h"

struct blank {
    uint64_t start, end;
    uint8_t fill;
};

/* Starts zeroed but for the item. */
struct scan {
    struct item *item;
    uint8_t tail[BLOCK_LIMIT_BYTES]; /* the end of the last piece */
    struct blank blank;              /* the latest, which may go on */
    uint64_t idle_bytes;             /* of matrices, in blanks of whole rows */
    const struct tensor *first_idle;
};

/* Takes the file's pieces in order. All but the last are longer than any block. */
void scan_add(struct scan *scan, uint64_t offset, const uint8_t *bytes, size_t size);

/* Gives the item its verdict. */
void scan_end(struct scan *scan);
