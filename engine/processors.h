/* The processors that a model computes on: the CPU, and any cards.
 *
 * One is home to the activations and the context, and runs every operation but some products. The others are outposts:
 * they get a block's input, multiply it by the pages that the pager gives them, and hand the results back, all through
 * host memory. No block is ever paused, so one set of buffers serves every pass. */
#pragma once

#include "engine/pinned.h"
#include "engine/weights.h"

/* An outpost's buffers. Those at home are the workspace's. */
struct station {
    struct backend *backend;
    const float *vectors; /* the weights' */
    struct input input, hidden;
    uint32_t *picks;
    float *outputs;
};

struct outpost_limits {
    uint32_t row_count;       /* for experts */
    uint32_t trunk_row_count; /* for dense matrices; 0 if it computes on none */
};

/* Beyond this, copying a dense page to the card takes less than computing on it here, on any bus. */
enum { OUTPOST_TRUNK_ROW_LIMIT = 128 };

struct processor {
    struct station station;
    struct split_rates rates; /* of a card */
    struct outpost_limits limits;
    size_t output_floats;
    void *card_memory, *tier_memory;
    struct pinned host_memory;
};

struct processors {
    struct processor all[PROCESSOR_LIMIT];
    unsigned count, home;
};

static inline struct backend *processor_backend(const struct processors *processors, unsigned processor)
{
    return processors->all[processor].station.backend;
}

/* NULL without one. */
static inline struct backend *first_card(const struct processors *processors)
{
    return processors->count > 1 ? processor_backend(processors, card_processor(0)) : NULL;
}

/* A card's buffers include a copy of the vectors. */
uint64_t outpost_bytes(const struct weights *weights, struct outpost_limits limits, bool is_card);

/* Gives all but the home their buffers, once the vectors are loaded. The CPU's also take `trunk_row_count`. */
status outposts_create(struct processors *processors, const struct weights *weights, struct outpost_limits limits,
                       struct error *error);

/* Closes the cards, and leaves the CPU as home. */
void processors_close_cards(struct processors *processors);
void processors_close(struct processors *processors);

/* For people: "AVX2, 8 threads", "NVIDIA GeForce RTX 3050 + AVX2, 8 threads". The home comes first. */
struct processors_name {
    char text[256];
};

struct processors_name processors_name(const struct processors *processors);

/* weights_bias(), in that station's memory. */
static inline const float *bias_at(const struct station *station, const struct weights *weights, enum role role,
                                   uint32_t layer, size_t first)
{
    const float *bias = weights_bias(weights, role, layer, first);
    return bias ? station->vectors + (bias - weights->vectors) : NULL;
}
