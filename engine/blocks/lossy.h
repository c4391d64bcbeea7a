/* The options that read fewer experts than the router chose, and so change the output. They allocate nothing. */
#pragma once

#include "engine/sluice.h"
#include "io/error.h"
#include "kernels/ops.h"

/* Each is 0 if it is off. */
struct lossy {
    double top_p;  /* a row keeps the fewest experts that have this share of its weight */
    double margin; /* the share of a missing expert's score that its stand-in may lack */
};

static inline bool lossy_is_on(struct lossy lossy)
{
    return lossy.top_p > 0 || lossy.margin > 0;
}

status lossy_check(const sluice_options *options, struct error *error);

/* What those options come to for a model. It logs that. */
struct lossy lossy_choose(const sluice_options *options, bool has_experts);

struct pass;

/* Rewrites the choices and weights that route_on_host() has made. A row still has top_k choices: those that it has
 * dropped come last, repeat the one before them, and weigh 0. */
void lossy_apply(const struct pass *pass, uint32_t layer, const struct router *router);

/* Of one row's choices and shares. */
static inline bool lossy_has_dropped(const uint32_t *choices, const struct share *shares, uint32_t rank)
{
    return rank > 0 && choices[rank] == choices[rank - 1] && shares[rank].weight == 0;
}
