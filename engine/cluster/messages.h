/* What ranks say to each other. After the greeting all are known to run one version, so structs go as they are.
 *
 * Rank 0 sends commands, and a member answers each that calls for it. Bodies follow as messages of their own, with no
 * wait in between. */
#pragma once

#include "engine/models/blueprint.h"
#include "policy/dealing.h"
#include "policy/prefetch.h"

/* A member's first words. No version may change them. */
struct greeting {
    char version[128], host[128];
};

enum verb {
    VERB_OPEN,    /* then the shape, matrices, file sizes and file names; answered with an offer */
    VERB_SETTLE,  /* then each expert's owner, and any prior; answered */
    VERB_LOAD,    /* then the vectors; answered */
    VERB_COMPUTE, /* then the routing; if it has parts, also the rows of input, and it is answered with the parts */
    VERB_FILL,    /* answered with BUSY for each fetch, and then for good */
    VERB_CLOSE,
    VERB_LEAVE,
};

/* In a choice of the routing: --expert-top-p has dropped it. */
#define CHOICE_DROPPED (UINT32_C(1) << 31)

/* One layer's work. Its routing is top_k choices for each row, and then as many for each row of each guess. */
struct layer_order {
    uint32_t layer, row_count; /* without rows there are only guesses, made before that layer */
    uint32_t part_count;       /* of the choices, those that are the member's */
    uint32_t batch_rows;       /* as for pager_begin_pass() */
    uint32_t guess_count;
    struct guess guesses[REACH_LIMIT];
    uint64_t router_bytes;
};

static inline size_t order_routed_rows(const struct layer_order *order)
{
    size_t count = order->row_count;
    for (uint32_t g = 0; g < order->guess_count; g++)
        count += order->guesses[g].token_count;
    return count;
}

struct directive {
    enum verb verb;
    union {
        struct {
            char family[32], name[256];
            uint64_t identity;
            uint32_t factor_count, file_count, names_bytes;
        } open;
        struct {
            uint32_t row_count;
            bool has_prior;
        } settle;
        struct {
            uint64_t vector_floats;
        } load;
        struct layer_order order;
    };
};

/* Since the model was loaded. */
struct rank_counts {
    uint64_t cache_bytes; /* planned, in RAM and on cards */
    uint64_t read_bytes, expert_hits, expert_misses;
};

/* A failure is followed by its `struct error`, in place of any body. */
struct response {
    status result;
    struct rank_counts counts;
    bool wants_guess[REACH_LIMIT];
    struct block_fetch { /* rank 0 replies with a status, and unless that is a failure, with the bytes */
        uint32_t file, bytes;
        uint64_t offset;
    } fetch;
};

struct rank_offer {
    struct rank_capacity capacity;
    uint64_t arithmetic; /* see rank_arithmetic() */
    uint32_t row_count;  /* of the largest pass that it would plan for */
    bool holds_all;
    bool holds[]; /* [layer][expert]: its drives have it, or are to get it */
};
