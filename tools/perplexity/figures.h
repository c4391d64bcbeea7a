/* Sums up the scored tokens, and reports on them. Standard errors take the tokens to be independent. */
#pragma once

#include <jansson.h>

#include "tools/perplexity/forecast.h"

struct mean {
    uint64_t count;
    double value, squares; /* the second sums the squared deviations */
};

struct figures {
    struct mean loss; /* minus the log probability of the token that came */

    /* Against a saved run. */
    struct mean saved_loss, added_loss, divergence, agreement;
    float *divergences; /* the owner gives it room for every token; NULL if there is no saved run */
};

/* `saved` is NULL if there is no saved run. */
void figures_add(struct figures *figures, const struct forecast *forecast, uint32_t next_token,
                 const struct digest *saved);

double figures_perplexity(const struct figures *figures);

/* For one token or more. Both sort the divergences. The object is NULL if memory is short. */
void figures_print(struct figures *figures);
json_t *figures_describe(struct figures *figures);
