#include "engine/blocks/lossy.h"

#include <string.h>

#include "engine/models/family.h"
#include "engine/pass.h"
#include "io/log.h"
#include "kernels/ratings.h"

#define NO_STAND_IN UINT32_MAX

status lossy_check(const sluice_options *options, struct error *error)
{
    if (!(options->expert_top_p >= 0 && options->expert_top_p <= 1))
        return MISUSE(error, "--expert-top-p takes a share of up to 1, but got %g.", options->expert_top_p);
    if (!(options->prefer_cached >= 0 && options->prefer_cached <= 1))
        return MISUSE(error, "--prefer-cached takes a share from 0 to 1, but got %g.", options->prefer_cached);
    return OK;
}

struct lossy lossy_choose(const sluice_options *options, bool has_experts)
{
    static const char skipped[] = "is skipped: this model has no experts";
    struct lossy lossy = {options->expert_top_p < 1 ? options->expert_top_p : 0, options->prefer_cached};
    if (lossy.top_p > 0)
        log_line("--expert-top-p %g %s.", lossy.top_p,
                 has_experts ? "drops each token's lightest experts, which changes the output" : skipped);
    if (lossy.margin > 0)
        log_line("--prefer-cached %g %s.", lossy.margin,
                 has_experts ? "takes cached experts for missing ones, which changes the output. It then depends on "
                               "the cache, and so on earlier requests, batching and speculation"
                             : skipped);
    return has_experts ? lossy : (struct lossy){0};
}

/* A router for that row alone. */
static struct router row_of(const struct router *router, size_t row)
{
    struct router one = *router;
    one.row_count = 1;
    one.choices += row * router->top_k;
    one.logits += row * (router->expert_count + router->rival_count);
    one.ratings += row * router->expert_count;
    one.shares += row * router->share_count;
    one.shared_logits = router->shared_logits ? router->shared_logits + row : NULL;
    return one;
}

/* ---- Dropping the lightest ---- */

/* Biases and scales can make the router's order another than that of the weights. */
static void sort_by_weight(const struct router *row)
{
    for (uint32_t next = 1; next < row->top_k; next++) {
        uint32_t expert = row->choices[next], rank = next;
        float weight = row->shares[next].weight;
        for (; rank > 0 && fabsf(row->shares[rank - 1].weight) < fabsf(weight); rank--) {
            row->choices[rank] = row->choices[rank - 1];
            row->shares[rank].weight = row->shares[rank - 1].weight;
        }
        row->choices[rank] = expert;
        row->shares[rank].weight = weight;
    }
}

static double weight_of_first(const struct router *row, uint32_t count)
{
    double sum = 0;
    for (uint32_t rank = 0; rank < count; rank++)
        sum += fabsf(row->shares[rank].weight);
    return sum;
}

/* Of a sorted row. One with a weight that is not a number keeps all, so that the damage shows. */
static uint32_t count_kept(const struct router *row, double top_p)
{
    if (top_p == 0)
        return row->top_k;
    double lacking = top_p * weight_of_first(row, row->top_k);
    for (uint32_t rank = 0; rank < row->top_k; rank++) {
        lacking -= fabsf(row->shares[rank].weight);
        if (lacking <= 0)
            return rank + 1;
    }
    return row->top_k;
}

static void drop_rest(const struct router *row, uint32_t kept_count)
{
    double kept = weight_of_first(row, kept_count);
    float gain = kept > 0 ? (float)(weight_of_first(row, row->top_k) / kept) : 1;
    for (uint32_t rank = 0; rank < kept_count; rank++)
        row->shares[rank].weight *= gain;
    for (uint32_t rank = kept_count; rank < row->top_k; rank++) {
        row->choices[rank] = row->choices[rank - 1];
        row->shares[rank].weight = 0;
    }
}

/* ---- Standing in ---- */

/* A softmax has spent its ratings. Any other router's include the biases, and are -infinity outside the best groups. */
static const float *scores_of(const struct router *row)
{
    return row->rating == RATE_BY_SOFTMAX ? row->logits : row->ratings;
}

static bool is_within(const struct router *row, uint32_t missing, uint32_t stand_in, double margin)
{
    float gap = scores_of(row)[missing] - scores_of(row)[stand_in];
    if (row->rating == RATE_BY_SOFTMAX)
        return 1 - exponential(-gap) < margin;
    return gap < margin * rating_of(row->rating, row->logits[missing]);
}

/* Or `count` if it is not among them. */
static uint32_t rank_of(uint32_t expert, const uint32_t *choices, uint32_t count)
{
    uint32_t rank = 0;
    while (rank < count && choices[rank] != expert)
        rank++;
    return rank;
}

static uint32_t best_unused(const struct router *row, uint32_t kept_count, const bool *at_hand)
{
    const float *scores = scores_of(row);
    uint32_t best = NO_STAND_IN;
    for (uint32_t expert = 0; expert < row->expert_count; expert++)
        if (at_hand[expert] && (best == NO_STAND_IN || scores[expert] > scores[best]) &&
            rank_of(expert, row->choices, kept_count) == kept_count)
            best = expert;
    return best;
}

/* The least of the missing experts gives way first. One that stays will be read, and so is at hand from now on. Returns
 * whether any gave way. */
static bool stand_in(const struct router *row, uint32_t kept_count, double margin, bool *at_hand)
{
    bool has_changed = false;
    for (uint32_t rank = kept_count; rank-- > 0;) {
        uint32_t missing = row->choices[rank];
        if (at_hand[missing])
            continue;
        uint32_t best = best_unused(row, kept_count, at_hand);
        if (best == NO_STAND_IN || !is_within(row, missing, best, margin)) {
            at_hand[missing] = true;
            continue;
        }
        uint32_t old_rank = rank_of(best, row->choices, row->top_k);
        if (old_rank < row->top_k) /* it was to be dropped */
            row->choices[old_rank] = missing;
        row->choices[rank] = best;
        has_changed = true;
    }
    return has_changed;
}

/* What is cached, and what a rehearsal shows that some row will have read anyway. */
static void find_at_hand(const struct pass *pass, uint32_t layer, const struct router *router, bool *at_hand)
{
    for (uint32_t expert = 0; expert < router->expert_count; expert++)
        at_hand[expert] = pager_holds_expert(pass->pager, layer - pass->shape->dense_layer_count, expert);
    for (uint32_t r = 0; router->row_count > 1 && r < router->row_count; r++) {
        struct router row = row_of(router, r);
        uint32_t choices[TOP_K_LIMIT];
        row.choices = memcpy(choices, row.choices, row.top_k * sizeof *choices);
        stand_in(&row, count_kept(&row, pass->lossy.top_p), pass->lossy.margin, at_hand);
    }
}

/* The shares' parts are those of the whole batch, and stay. */
static void weigh_again(const struct pass *pass, const struct router *row)
{
    struct share shares[TOP_K_LIMIT + 1];
    struct router told = *row;
    told.is_told = true;
    told.shares = shares;
    struct backend *cpu = processor_backend(pass->processors, ON_CPU);
    cpu->ops->route(cpu, &told);
    for (uint32_t i = 0; i < row->share_count; i++)
        row->shares[i].weight = shares[i].weight;
}

void lossy_apply(const struct pass *pass, uint32_t layer, const struct router *router)
{
    struct lossy lossy = pass->lossy;
    for (uint32_t r = 0; lossy.top_p > 0 && r < router->row_count; r++) {
        struct router row = row_of(router, r);
        sort_by_weight(&row);
    }
    bool at_hand[EXPERT_LIMIT];
    bool takes_stand_ins = lossy.margin > 0 && !router->is_told && !pass->probe.steer;
    if (takes_stand_ins)
        find_at_hand(pass, layer, router, at_hand);
    for (uint32_t r = 0; r < router->row_count; r++) {
        struct router row = row_of(router, r);
        uint32_t kept_count = count_kept(&row, lossy.top_p);
        if (takes_stand_ins && stand_in(&row, kept_count, lossy.margin, at_hand))
            weigh_again(pass, &row);
        if (kept_count < row.top_k)
            drop_rest(&row, kept_count);
    }
}
