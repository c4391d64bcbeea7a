/* What several machines like the plan's would do together. */
#pragma once

#include <jansson.h>

#include "engine/prediction.h"

/* Machines that are alike. The budget and the token are those of one alone. */
struct assumed_cluster {
    unsigned machine_count;
    double link_bits_per_s;
    double drive_bytes_per_s; /* of each; 0 takes a usual one */
    bool sets_cache;          /* --cache holds for every machine */
    const struct budget *budget;
    const struct prediction *token;
};

struct cluster_outlook {
    unsigned machine_count; /* 0 if none was assumed, or the model has no experts */
    double link_bits_per_s, drive_bytes_per_s;
    double hit_rate;
    double alone_s, token_s, link_s; /* a token's on one machine; on all; and of that, the link's */
    double prefill_tok_s;            /* the most that the link carries */
};

struct cluster_outlook cluster_outlook(const sluice_model *model, const struct assumed_cluster *assumed);

void cluster_outlook_print(const struct cluster_outlook *outlook);
json_t *cluster_outlook_describe(const struct cluster_outlook *outlook);
