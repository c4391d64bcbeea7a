/* Every buffer that a pass needs, taken once for the largest batch. Unless noted, each has an entry for every row. */
#pragma once

#include "cache/pages.h"
#include "engine/models/shape.h"

struct workspace_limits {
    uint32_t row_count;
    uint32_t block_count; /* in the block table */
    uint32_t logit_row_count;
    unsigned forms; /* a bit for each input form in use */
};

struct workspace {
    /* In the back end. */
    float *residual, *update;
    struct input normed, heads;
    struct input foreseen; /* as `normed`, for the next layer's router */
    float *queries, *keys, *values, *turns;
    struct row_place *places;
    uint8_t **blocks;
    struct input hidden; /* a row for each choice of an expert, grouped by expert; or the dense FFN's */
    float *router_logits;
    float *parts;    /* the experts' outputs, in the order of `hidden` */
    uint32_t *picks; /* the token of each of those rows */
    struct share *shares;
    float *logits;
    uint32_t logit_row_count;

    /* Where the host prepares and inspects them. */
    struct {
        struct extent *embedding_extents;
        float *residual, *turns;
        struct row_place *places;
        uint8_t **blocks;
        float *router_logits;
        uint32_t *choices, *guesses;
        uint32_t *group_starts; /* for each expert and one more */
        uint32_t *picks;
        struct share *shares;
    } host;

    void *backend_memory, *host_memory;
};

struct workspace_size {
    uint64_t backend_bytes, host_bytes;
};

struct workspace_size workspace_size(const struct shape *shape, const struct workspace_limits *limits);

status workspace_create(const struct shape *shape, const struct workspace_limits *limits, struct backend *backend,
                        struct workspace *work, struct error *error);
/* The same in the caller's memory, aligned to 256 bytes, for a back end that computes in the host's. It is not freed.
 */
void workspace_place(const struct shape *shape, const struct workspace_limits *limits, uint8_t *memory,
                     struct workspace *work);
void workspace_free(struct workspace *work, struct backend *backend);

/* Some rows of an input, in F32 and those other forms that have their bit set. */
struct input input_rows(const struct input *input, uint32_t first_row, uint32_t row_count, unsigned forms);
