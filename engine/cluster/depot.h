/* Copying the members' shares over the link. The tool does the reading and the writing. */
#pragma once

#include "engine/format/checkpoint.h"
#include "engine/sluice.h"

/* Reads whole blocks of a model's file into aligned memory, with zeros past its end. */
struct block_source {
    status (*read)(void *context, uint32_t file, uint64_t offset, size_t bytes, uint8_t *blocks, struct error *error);
    void *context;
};

#define FETCH_LIMIT_BYTES (8 * MIB)

/* Where a member is to store its share. `files` has the model's files by name and size alone. */
struct depot {
    status (*survey)(void *context, const struct checkpoint *files, uint64_t *room_bytes, double *bytes_per_s,
                     struct error *error);
    status (*fill)(void *context, const sluice_model *model, const struct checkpoint *files, struct block_source source,
                   struct error *error);
    void *context;
};

/* On rank 0, whose model is open: has the members fill their depots from `source`. */
status cluster_supply(sluice_cluster *cluster, struct block_source source, struct error *error);
