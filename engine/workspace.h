/* Every buffer that a pass needs, taken once for the largest batch. Unless noted, each has an entry for every row. */
#pragma once

#include "cache/pages.h"
#include "engine/pinned.h"
#include "engine/rope.h"

struct workspace_limits {
    uint32_t row_count;
    uint32_t block_count; /* in the block table */
    uint32_t logit_row_count;
    unsigned forms;        /* a bit for each input form in use */
    bool has_only_experts; /* for a member of a cluster, whose rows come in `expert_input` */
};

/* Consecutive rows of one sequence, and where its local layers' state is read and written. Those of one sequence come
 * in order, so one may start from what the last has left. */
struct stretch {
    uint32_t first_row, row_count;
    uint32_t position;   /* of the first row */
    const uint8_t *from; /* NULL at position 0 */
    uint8_t *to;         /* may be `from` */
};

/* One expert's rows of `hidden` and `parts`. */
struct part_run {
    uint32_t first_part, part_count;
};

/* For layers that are routed on a card (blocks/resident.h). Each array has a part for every layer with experts. */
struct ledger {
    int64_t *offsets;     /* [expert] */
    uint32_t *choices;    /* room for [ledger_row_count][top_k] */
    struct share *shares; /* the same, and the shared FFNs' */
};

enum { LEDGER_CHOICE_LIMIT = TOP_K_LIMIT }; /* in one layer */

/* What the host knows of a layer's part. */
struct ledger_entry {
    enum likeness { EXPERTS_UNSEEN, EXPERTS_ALIKE, EXPERTS_UNLIKE } likeness;
    bool card_has_offsets; /* a wait since their upload has succeeded */
    uint32_t row_count, share_count;
};

struct pool_inputs {
    float *values, *gates;
};

/* So many rows are gathered at once, if their entries are no more than an indexer chooses. */
enum { GATHERED_ROWS = 16 };

struct workspace {
    /* In the back end. */
    float *residual; /* where there are several streams, what the block at hand takes of them */
    float *update;
    struct input normed;
    struct input foreseen;     /* as `normed`, for a later layer's router */
    struct input expert_input; /* the same, where the experts have a norm or a width of their own */

    struct {
        float *values;       /* [row][stream][width], and room for an update after the pass's last row */
        struct input normed; /* as large, but for that room */
        float *logits;
        struct share *inward, *outward;
    } streams;

    struct {
        struct input next, hidden, both; /* with a row for each stream */
    } mtp;

    float *projected; /* a mixer's widest projection, where that has to be taken apart */
    float *queries, *keys, *values, *gates, *decays, *strengths, *relations;
    float *taps;         /* once: the delta net's, where they have to be joined */
    struct share *gains; /* each row's own, by what its global scores are multiplied with */
    struct pool_inputs pool;
    struct {
        float *queries, *keys, *weights;
        struct pool_inputs pool;
        uint32_t *chosen; /* they last from layer to layer */
    } index;
    struct {
        uint8_t *room; /* for the gathered blocks of a few rows, or their indexer's scores */
        uint64_t room_bytes;
        uint32_t block_limit;
        uint8_t **blocks;
        struct row_place *places;
    } gathered;
    struct input heads;      /* see input_as() */
    struct input head_parts; /* the same, with a row for each head */
    uint32_t *head_picks;    /* each row's first among those */
    float *turns[TURNING_COUNT];
    struct row_place *places;
    uint8_t **blocks;

    struct input hidden; /* a row for each choice of an expert, grouped by expert; or the dense FFN's */
    struct input shared_hidden;
    struct input rivals_hidden; /* the same in groups */
    float *router_logits;       /* of all rows; then the shared FFN's */
    float *parts;               /* the experts' outputs, in the order of `hidden`; then the shared FFN's */
    uint32_t *picks;            /* the token of each of the experts' rows */
    struct share *shares;
    struct ledger ledger;
    uint32_t ledger_row_count;
    float *ratings; /* [ledger_row_count][expert] */
    float *logits;
    uint32_t logit_row_count;

    /* Where the host prepares and inspects them. */
    struct {
        struct extent *token_extents; /* of the embedding's rows, and then of each table's */
        uint32_t *told;               /* [hashed layer][row_limit][top_k] */
        struct share *gains;
        float *residual, *turns[TURNING_COUNT];
        uint32_t *head_picks;
        struct stretch *stretches;
        struct row_place *places;
        uint8_t **blocks;
        float *router_logits, *ratings;
        uint32_t *choices, *guesses;
        struct part_run *groups; /* for each expert */
        uint32_t *picks;
        struct share *shares;
        struct ledger ledger;
        struct ledger_entry *entries;
    } host;

    uint32_t row_limit;
    void *backend_memory;
    struct pinned host_memory;
};

struct workspace_size {
    uint64_t backend_bytes, host_bytes;
};

struct workspace_size workspace_size(const struct shape *shape, const struct workspace_limits *limits);

/* What lies in host memory is pinned for `card`, unless that is NULL. */
status workspace_create(const struct shape *shape, const struct workspace_limits *limits, struct backend *backend,
                        struct backend *card, struct workspace *work, struct error *error);
/* The same in the caller's memory, aligned to 256 bytes, for a back end that computes in the host's. It is not freed.
 */
void workspace_place(const struct shape *shape, const struct workspace_limits *limits, uint8_t *memory,
                     struct workspace *work);
void workspace_free(struct workspace *work, struct backend *backend);

/* Some rows of an input, in F32 and those other forms that have their bit set. */
struct input input_rows(const struct input *input, uint32_t first_row, uint32_t row_count, unsigned forms);

/* The same memory for rows of another width, which it was made to hold too. */
static inline struct input input_as(struct input input, uint32_t width)
{
    input.width = width;
    return input;
}
