/* The threads that make or check a quantized trunk. Their buffers take memory that the plan has for the pager, and so
 * are freed before that is created. */
#pragma once

#include "engine/model.h"
#include "kernels/team.h"

struct hand {
    uint8_t *buffers;
    uint64_t checksum; /* of the rows that it has seen */
    status result;     /* the first failure stays */
    struct error error;
};

struct crew {
    struct team *team;
    struct hand *hands;
    unsigned size;
    size_t buffer_bytes; /* a MiB, or any two rows of the trunk as floats */
};

/* As many threads as there is room for, with so many buffers each. Close it after a failure too. */
status crew_open(const sluice_model *model, unsigned most_size, unsigned buffer_count, struct crew *crew,
                 struct error *error);
void crew_close(struct crew *crew);

/* Aligned for direct reads. */
uint8_t *crew_buffer(const struct crew *crew, unsigned member, unsigned index);

/* Reads up to `buffer_bytes` into one of those. Returns where they start, or NULL with the failure in that hand. */
const uint8_t *crew_read(const struct crew *crew, unsigned member, unsigned index, const struct storage *storage,
                         struct extent extent);

/* After a job: moves the hands' checksums to `*checksum`, unless one of them has failed. */
status crew_collect(struct crew *crew, uint64_t *checksum, struct error *error);
