/* The table of operations that every back end implements, and all that a block knows of arithmetic.
 *
 * Operations are queued and run in order; only download() and wait() block (the CPU's run at once), and they report any
 * failure since the last such call. The descriptions below live in host memory and may be reused at once; every pointer
 * in them is back-end memory. One thread drives a back end. Each result has the bits that kernels/ref gives, whatever
 * the back end, its thread count and the other rows of the batch. No operation but allocate() allocates. */
#pragma once

#include "io/error.h"
#include "io/numa.h"
#include "kernels/activations.h"
#include "kernels/delta_state.h"
#include "kernels/entries.h"
#include "kernels/matrix.h"

/* Rows of activations, a token each, in the forms that products take. rows[FORM_F32] holds the values, with no gaps;
 * quantize() derives each other form that is not NULL, in a layout that only the back end knows. */
struct input {
    void *rows[FORM_COUNT];
    uint32_t row_count, width;
};

/* From one row of a form to the next. */
static inline size_t input_row_bytes(enum input_form form, uint32_t width)
{
    return form == FORM_F32 ? width * sizeof(float) : (size_t)align_up(width + width / 2, 64);
}

/* Picks one of several matrices that are alike, by a number that the host need not know. Number i lies offsets[i] bytes
 * after the one that a product describes, as do its gate and their scales, but not a factor; its biases lie i times its
 * rows later. */
struct selection {
    const uint32_t *number; /* NULL for the one described */
    const int64_t *offsets;
};

/* For t below `token_count`: output[t][r] = weights[r] · x + bias[r], where x is row picks[t] of the input, or row t if
 * `picks` is NULL. With a gate of the same shape (gate.data is not NULL), that is the `up` of activated(), and
 * gate[r] · x + gate_bias[r] is its `gate`. */
struct product {
    struct matrix weights, gate;
    struct input input;
    const uint32_t *picks;
    uint32_t token_count;
    float *output;
    size_t output_stride;          /* in floats, from one token to the next */
    const float *bias, *gate_bias; /* either may be NULL */
    enum activation activation;
    struct selection selection;
};

/* Copies `row_count` runs of `width` floats, which do not overlap. Strides count floats. */
struct row_copy {
    float *to;
    size_t to_stride;
    const float *from;
    size_t from_stride;
    uint32_t row_count, width;
};

/* Which two of a head's dimensions turn together: 2i and 2i + 1, or i and i + pair_count. */
enum rope_pairing { PAIR_ADJACENT, PAIR_HALVES };

/* Turns the first 2 · pair_count dimensions of each head, in place. */
struct rotation {
    float *heads;       /* [row][head][head_size] */
    const float *turns; /* [row][pair_count cosines, then pair_count sines] */
    uint32_t row_count, head_count, head_size, pair_count;
    enum rope_pairing pairing;
};

enum { RELATION_SIZE = 16 };

/* Makes a score depend on the distance δ between its two positions. For δ below `reach`, Σ vector[j] · table[j][reach -
 * 1 - δ] is chained by fma in ascending j, from 0, and added to the scaled score. */
struct relation {
    const float *vectors; /* [row][head][RELATION_SIZE], or NULL */
    const float *table;   /* [RELATION_SIZE][reach] */
    uint32_t reach;
};

/* Stores every row's key and value at its position, then lets each row attend to all positions up to its own. What
 * lies in a block beyond that position may be anything. */
struct attention {
    float *output;              /* [row][head][head_size] */
    const float *queries;       /* the same */
    const float *keys, *values; /* [row][KV head][head_size]; without keys, nothing is stored */
    const struct row_place *places;
    uint8_t *const *blocks; /* the block table */
    size_t layer_offset;    /* of this layer's part of a block, in bytes */
    uint32_t row_count, head_count, kv_head_count;
    uint32_t head_size; /* a multiple of HEAD_SIZE_UNIT, up to HEAD_SIZE_LIMIT */
    float score_scale;
    enum kv_type kv_type;

    /* If not NULL: for each head, a score that joins the softmax before the first block, and has no value. */
    const float *sinks;

    /* If not 0: a value is the first so many dimensions of its key, and is not stored again. `values` is unused, the
     * heads of `output` have this size, and a KV head takes kv_latent_bytes(). It is hadamard_run(head_size). */
    uint32_t latent_size;

    /* If not 0: a row sees only so many positions, its own among them. The rows are then consecutive positions within
     * one block of one sequence, and `ring` stands in for `blocks`, `layer_offset` and `first_block`: it has
     * kv_ring_blocks() blocks of this layer alone, with no gaps, and block b lies in place b modulo their number. */
    uint32_t window;
    uint8_t *ring;

    struct relation relation;
};

/* The gated delta rule over consecutive rows of one sequence. For each row in turn:
 *
 *   [q | k | v] = SiLU of each channel's convolution over this row of `inputs` and the three before it
 *   q = L2(q) / sqrt(head_size) and k = L2(k) in each key head, where L2(x) = x / sqrt(Σ x² + 1e-6)
 *   in each value head: S *= exp(rate · softplus(decay + decay_bias)); S += σ(strength) · k (v - Sᵀk)ᵀ; output = Sᵀq
 *
 * With a decay floor, row i of S is multiplied by exp(floor · σ(-rate · (decay[i] + decay_bias[i]))) instead. */
struct recurrence {
    float *output;          /* [row][value head][head_size] */
    const float *inputs;    /* [row][delta_channels()] */
    float *scratch;         /* delta_scratch_floats() for each row */
    const float *decays;    /* [row][delta_decay_count()], as are their biases but for the row */
    const float *strengths; /* [row][value head] */
    const float *taps;      /* [DELTA_TAPS][channel], the oldest first */
    const float *rates, *decay_biases;
    const void *from; /* the state before the first row, of delta_state_bytes(); NULL at the start of a sequence */
    void *to;         /* receives the state after the last; it may be `from` */
    uint32_t row_count;
    struct delta_heads heads;
};

enum { CHANNEL_UNIT = 16, CONVOLUTION_TAPS = 4 };

/* Adds to each of a sequence's consecutive rows its convolution with the three before it, channel by channel. */
struct convolution {
    float *rows;
    const float *taps; /* [CONVOLUTION_TAPS][width], the oldest first */
    const float *from; /* the last CONVOLUTION_TAPS - 1 rows before these, as they came in; NULL for zeros */
    float *to;         /* receives the same for the next rows; it may be `from` */
    uint32_t row_count;
    uint32_t width; /* a multiple of CHANNEL_UNIT */
};

enum { POOL_STATE_ROWS = 3 };

/* Pools a sequence's consecutive rows in groups of `ratio` positions: each channel becomes Σ softmax(gate + bias) ·
 * value. Groups that overlap have inputs twice as wide as their output, and pool the second halves of their own with
 * the first halves of the group before. */
struct pooling {
    float *output;               /* [row][size]: a group's in its last row, and zeros in the others */
    const float *values, *gates; /* [row][width] */
    const float *biases;         /* [position modulo `ratio`][width] */
    const float *from;           /* [POOL_STATE_ROWS][width]: an open softmax; NULL at the start of a sequence */
    float *to;                   /* it may be `from` */
    uint32_t position;           /* of the first row */
    uint32_t row_count, ratio;
    uint32_t size, width; /* the first is a multiple of CHANNEL_UNIT */
};

/* Layer normalisation in place: each row loses its mean, is RMS-normalised, and gets the weights and the biases. */
struct standardizing {
    float *rows;
    const float *weights, *biases;
    uint32_t row_count, width;
    float epsilon;
};

/* One expert's share in a token: which row of the mixture's `parts`, and how much of it. */
struct share {
    uint32_t part;
    float weight;
};

/* output[t] = Σ weight · parts[part] over token t's shares, chained in their order by fma, from 0. */
struct mixture {
    float *output;
    const float *parts;
    const struct share *shares; /* [row][share_count] */
    uint32_t row_count, share_count, width;
};

enum { STREAM_COUNT_LIMIT = 32 };

/* Turns logits into shares of the residual streams, where a row has several; kernels/streams.h is the rule. Stream i of
 * row t is part t · stream_count + i, and a block's output for that row is part row_count · stream_count + t. */
struct stream_weighing {
    struct share *inward;  /* [row][live_count]: they make a block's input of the first streams */
    struct share *outward; /* [row][stream][stream_count + 1], or NULL: they make the new streams */
    const float *logits;   /* [row][stream_count], and with `outward` stream_count + 2 times as many */
    /* NULL for a softmax over the live streams. Otherwise there is a bias for each of a row's logits, and a scale for
     * the inward ones, for the output's and for those between streams, whose shares `round_count` rounds balance. */
    const float *biases, *scales;
    uint32_t row_count, stream_count, live_count, round_count;
    float epsilon;
};

enum rating { RATE_BY_SIGMOID, RATE_BY_SOFTMAX, RATE_BY_ROOT }; /* the last is the square root of softplus */

enum { ROUTER_LIST_LIMIT = 64 }; /* of a row's choices with its rivals, and of groups */

/* Chooses each row's top_k experts, best first and the lower number on a tie, and weighs them; kernels/routing.h is the
 * rule. The choices are distinct experts whatever the logits. A row with a logit that is not finite gets NaN weights.
 */
struct router {
    uint32_t *choices; /* [row][top_k] */
    /* [row][share_count], or NULL. Choice i of them all has part i. A row's further shares are the shared FFNs',
     * whose parts follow those, row by row. */
    struct share *shares;
    const float *logits;          /* [row][expert_count + rival_count] */
    const float *shared_logits;   /* [row], for the sigmoid that weighs the shared FFN; NULL gives it 1 */
    float *ratings;               /* room to work in, as large as `logits` */
    const float *biases, *scales; /* [expert], or NULL: added to a rating for the choice alone; times a weight */
    uint32_t row_count, expert_count, top_k, share_count;
    uint32_t group_count, top_groups; /* experts are chosen within the best groups */
    uint32_t rival_count; /* shared FFNs with a logit each, which are weighed as if they were chosen experts */
    enum rating rating;
    bool is_told;     /* `choices` are given, and only weighed; they may repeat */
    bool renormalize; /* the chosen experts' weights are divided by their sum */
    float scale;      /* times every expert's weight */
};

enum { SEND_MARK_LIMIT = 1024 };

struct backend;

struct backend_ops {
    void (*destroy)(struct backend *backend);

    /* Memory aligned to 256 bytes, or NULL. release() takes NULL too. */
    void *(*allocate)(struct backend *backend, size_t bytes);
    void (*release)(struct backend *backend, void *memory);
    /* `host` must stay as it is until the next download() or wait(). */
    void (*upload)(struct backend *backend, void *to, const void *host, size_t bytes);
    /* The ranges do not overlap. */
    void (*copy)(struct backend *backend, void *to, const void *from, size_t bytes);
    /* `host` has the bytes after the next download() or wait(). */
    void (*queue_download)(struct backend *backend, void *host, const void *from, size_t bytes);
    status (*download)(struct backend *backend, void *host, const void *from, size_t bytes, struct error *error);
    status (*wait)(struct backend *backend, struct error *error);
    /* Makes uploads from a range of host memory fast, if limits allow. Any thread may call these two; no upload may
     * straddle the edge of such a range. NULL where the back end computes in host memory. */
    bool (*pin_host)(struct backend *backend, void *host, size_t bytes);
    void (*unpin_host)(struct backend *backend, void *host);

    /* The way of weights to a card, NULL likewise. A copy starts after the operations queued so far, and runs beside
     * later ones; `host` must stay as it is until the next mark is reached. Up to SEND_MARK_LIMIT marks may be set. The
     * last function says whether the copies before the oldest are done, and if so removes it: operations that are
     * queued then see them. After it has failed, no copy is under way and no mark is left. */
    void (*send)(struct backend *backend, void *to, const void *host, size_t bytes);
    void (*mark)(struct backend *backend);
    status (*reach_mark)(struct backend *backend, bool wait, bool *is_reached, struct error *error);

    /* RMS-normalises each of `row_count` vectors and multiplies by any `weights`. `output` may be `input`. */
    void (*norm)(struct backend *backend, float *output, const float *input, const float *weights, uint32_t row_count,
                 uint32_t width, float epsilon);
    void (*quantize)(struct backend *backend, const struct input *inputs, size_t count);
    /* The products are independent of each other; there may be any number of them. */
    void (*multiply)(struct backend *backend, const struct product *products, size_t count);
    /* The same by the transposed weights, with no gate, bias or selection: output[t][c] = Σ x[r] · weights[r][c], where
     * x is F32 and each weight is widened to it, chained by fma in ascending r, from 0. The width is a multiple of 16,
     * up to HEAD_SIZE_LIMIT, and so is the number of rows. */
    void (*multiply_transposed)(struct backend *backend, const struct product *products, size_t count);
    void (*copy_rows)(struct backend *backend, const struct row_copy *copy);
    void (*rotate)(struct backend *backend, const struct rotation *rotation);
    void (*attend)(struct backend *backend, const struct attention *attention);
    void (*recur)(struct backend *backend, const struct recurrence *recurrence);
    void (*store_entries)(struct backend *backend, const struct storing *storing);
    void (*choose_entries)(struct backend *backend, const struct choosing *choosing);
    void (*gather_entries)(struct backend *backend, const struct gathering *gathering);
    void (*convolve)(struct backend *backend, const struct convolution *convolution);
    void (*pool)(struct backend *backend, const struct pooling *pooling);
    void (*standardize)(struct backend *backend, const struct standardizing *standardizing);
    void (*weigh_streams)(struct backend *backend, const struct stream_weighing *weighing);
    void (*route)(struct backend *backend, const struct router *router);
    void (*mix)(struct backend *backend, const struct mixture *mixture);
    /* sum[i] = fma(scale, addend[i], sum[i]) */
    void (*add)(struct backend *backend, float *sum, const float *addend, float scale, size_t count);
    /* values[i] = activated(activation, gates[i], values[i]) */
    void (*activate)(struct backend *backend, enum activation activation, float *values, const float *gates,
                     size_t count);
    /* values[i] *= factor */
    void (*scale)(struct backend *backend, float *values, float factor, size_t count);
    /* values[i] = limit · tanh(values[i] / limit); what is not finite stays so. */
    void (*cap)(struct backend *backend, float *values, float limit, size_t count);
};

struct backend {
    const struct backend_ops *ops;
    char name[96];          /* for people: "AVX2, 8 threads", "NVIDIA GeForce RTX 3050" */
    uint32_t types;         /* a bit for each weight type that it multiplies by */
    unsigned kv_type_count; /* it attends over the KV types below this */
    uint64_t host_bytes;    /* the most host memory that it may yet touch for itself */
    uint64_t device_bytes;  /* free memory of its own when it opened; 0 if it computes in host memory */
    uint64_t driver_bytes;  /* the most of that card's memory that the process holds besides what it allocates */
    bool is_untried;        /* its kernels have not been tested on such a processor, so it serves only if it is named */
};

static inline bool backend_has_type(const struct backend *backend, enum weight_type type)
{
    return backend->types >> type & 1;
}

/* `isa` is a name from kernels/cpu/isa.c; NULL takes the best that this processor runs, and one that it cannot run is
 * an error. The calling thread is one of the `thread_count`. */
status cpu_backend_open(const char *isa, unsigned thread_count, struct numa_choice numa, struct backend **backend,
                        struct error *error);

/* Fails, saying why, if this build has no CUDA or the machine has no such card or no driver for it. */
status cuda_backend_open(unsigned card, struct backend **backend, struct error *error);

/* How many cards the driver shows; 0 without a driver, or in a build without CUDA. */
unsigned cuda_card_count(void);
