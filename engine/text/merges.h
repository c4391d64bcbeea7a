/* Byte-pair encoding proper: which neighbouring tokens join, and in what order. */
#pragma once

#include "engine/text/vocabulary.h"

/* Starts zeroed. Destroy it even if filling it fails. */
struct merges {
    struct merge *slots; /* a hash table by pair */
    uint32_t slot_count;
    uint64_t seams[256][256 / 64]; /* a bit for the last byte of a merge's left token and the first of its right */
};

void merges_destroy(struct merges *merges);

/* For vocabularies that list their merges: make room for all, then add each with its place in the list. */
status merges_create(struct merges *merges, size_t count, struct error *error);
status merges_add(struct merges *merges, const struct vocabulary *vocabulary, uint32_t rank, struct span left,
                  struct span right, struct error *error);
/* The same for a merge written as "left right". */
status merges_add_line(struct merges *merges, const struct vocabulary *vocabulary, uint32_t rank, struct span line,
                       struct error *error);

/* For vocabularies that score their tokens instead: any two join that make a token, the highest score first.
 * Without `scores` the lowest id is first, as in tiktoken. */
status merges_from_scores(struct merges *merges, const struct vocabulary *vocabulary, const double *scores,
                          struct error *error);

/* Joins the pair of lowest rank, the leftmost of equals, until none is left; in place, and in n log n steps.
 * `scratch` may be kept from call to call; it grows with the longest run whose neighbours all may join. */
status merges_apply(const struct merges *merges, const struct vocabulary *vocabulary, int32_t *tokens, size_t *count,
                    struct buffer *scratch, struct error *error);
