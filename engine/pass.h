/* A pass takes a batch of tokens through the model, layer by layer. A prompt and a single token are the same code with
 * more or fewer rows. Between layers the caller may pause, or give the pass up. */
#pragma once

#include "engine/blocks/lossy.h"
#include "engine/census.h"
#include "engine/kv.h"
#include "engine/processors.h"
#include "engine/rope.h"
#include "engine/sluice.h"
#include "engine/weights.h"
#include "engine/workspace.h"
#include "policy/heat.h"

/* Consecutive tokens of one sequence, whose table has room for them and whose trail is open to their end. */
struct segment {
    struct kv_table *table;
    const int32_t *tokens;
    uint32_t token_count;
    float *logits; /* receives those after its last token; NULL if they are not wanted */
    /* Of the tokens before the last, those whose logits are wanted too. They pass through `logits` first if the pass
     * has a reader, and otherwise lie there in rows before the last's. */
    uint32_t earlier_count;
};

/* Sees each row of logits as it is delivered. A failure ends the pass. */
struct logit_reader {
    status (*read)(void *context, const float *logits, struct error *error);
    void *context;
};

/* Sees all rows as the last layer has left them, once the home has been waited for. A failure ends the pass. */
struct onlooker {
    status (*see)(void *context, struct pass *pass, struct error *error);
    void *context;
};

/* Lets a benchmark look into the mixture of experts, whose layers alone it counts. Any function may be NULL. */
struct probe {
    /* May replace the router's choices, top_k distinct experts for each row; where those stay on a card it is not shown
     * them, and has to. Every row then goes through every layer. */
    void (*steer)(void *context, uint32_t layer, uint32_t *choices, uint32_t row_count);
    /* The same for the guesses at them, made a layer earlier. With `steer` and without this there are none. */
    void (*guess)(void *context, uint32_t layer, uint32_t *guesses, uint32_t row_count);
    /* `busy_ns` is the time spent on the layer's experts, less that spent waiting for them. The host's `choices` are
     * the layer's. One that is routed on a card is observed later in its pass, and its time is not told apart. */
    void (*observe)(void *context, uint32_t layer, uint64_t missed_bytes, uint64_t busy_ns);
    void *context;
};

struct pass {
    /* The model's, set once. */
    const struct shape *shape;
    enum kv_type kv_type;
    struct lossy lossy;
    const struct layer_parts *parts; /* of each layer */
    const struct weights *weights;
    const struct storage *storage;
    const struct frequencies *frequencies; /* TURNING_COUNT of them */
    const struct processors *processors;
    struct backend *backend; /* their home's */
    struct pager *pager;
    struct workspace *work;
    struct census *census;
    sluice_cluster *cluster; /* NULL on one machine */
    /* Of an MTP head, which computes on the CPU: the model that looks its tokens up and gives its logits, between two
     * layers of any pass of its own; and each row's hidden state. */
    struct pass *body;
    const float *hidden_states;
    struct probe probe;
    struct logit_reader reader; /* optional */
    struct onlooker onlooker;   /* likewise */
    sluice_observer observer;
    struct heat *heat;            /* optional */
    uint64_t wait_ns, experts_ns; /* over all passes: in the pager, and computing on the experts that it hands out */

    const struct segment *segments;
    uint32_t segment_count, row_count;
    const struct stretch *stretches; /* all rows, in order, if the model has a state */
    uint32_t stretch_count;
    uint32_t next_layer;
    bool mixed; /* the workspace holds the previous layer's experts and their outputs */
    uint32_t first_unreported, unreported_count; /* the layers with experts whose routing only the card knows yet */
};

/* The segments outlive the pass, and fit the workspace together. */
status pass_begin(struct pass *pass, const struct segment *segments, uint32_t segment_count, struct error *error);

static inline bool pass_has_layers_left(const struct pass *pass)
{
    return pass->next_layer < pass->shape->layer_count;
}

status pass_run_layer(struct pass *pass, struct error *error);

/* Between layers, forgets the last `count` rows. The caller has cut its last segment and that one's table by as many,
 * to where its trail can be cut. */
void pass_shorten(struct pass *pass, uint32_t count);

/* Delivers the logits. */
status pass_finish(struct pass *pass, struct error *error);

/* ---- For blocks ---- */

/* Tells the observer of the time since `start_ns`. */
void pass_note_span(const struct pass *pass, const char *name, uint64_t start_ns);

/* Whether someone needs the last layer's FFN for rows whose logits are not wanted. */
static inline bool pass_routes_all_rows(const struct pass *pass)
{
    return pass->observer.route || pass->probe.steer || pass->onlooker.see || pass->shape->convolves;
}

/* The top_k experts of each row, in a layer that looks them up by token. */
static inline uint32_t *told_choices(const struct pass *pass, uint32_t layer)
{
    return pass->work->host.told + (size_t)layer * pass->work->row_limit * pass->shape->top_k;
}

/* One part of a layer's state, before and after a stretch. */
struct state_change {
    const void *from; /* NULL at position 0 */
    void *to;
};

static inline struct state_change state_change_of(const struct pass *pass, const struct stretch *stretch,
                                                  uint32_t layer, enum layer_part_kind kind)
{
    uint64_t offset = pass->parts[layer].of[kind].offset;
    return (struct state_change){stretch->from ? stretch->from + offset : NULL, stretch->to + offset};
}

/* The ring of a layer's window, as the stretch finds it, for that to write. */
static inline uint8_t *take_ring(struct pass *pass, const struct stretch *stretch, uint32_t layer)
{
    struct state_change ring = state_change_of(pass, stretch, layer, PART_LOCAL);
    if (ring.from && ring.from != ring.to)
        pass->backend->ops->copy(pass->backend, ring.to, ring.from, pass->parts[layer].of[PART_LOCAL].bytes);
    return ring.to;
}

/* The highest position of some rows. */
uint32_t pass_depth(const struct pass *pass, uint32_t first_row, uint32_t row_count);

/* The home's wait(), which also brings back and reports the routing that has stayed there. No request to the pager may
 * be open. */
status pass_wait(struct pass *pass, struct error *error);

/* pager_next(), timed. */
status pass_next_pieces(struct pass *pass, struct pieces *pieces, struct error *error);

/* Call after a layer's mixer. In the last layer it keeps just the rows whose logits are wanted, as the others have
 * nothing left to give. Returns whether any row is left. */
bool pass_reaches_ffn(struct pass *pass);

/* Fails unless all `values` are finite, naming the expert at fault if one is. */
status pass_check_finite(struct pass *pass, const float *values, size_t count, struct error *error);

/* Fails for values that are not finite in that layer or, past the last, in the logits. */
status pass_blame_layer(const struct pass *pass, uint32_t layer, struct error *error);
