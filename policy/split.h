/* Divides a request's pages between a card and the CPU, which work at the same time. Either gives the same bits, so
 * only time counts: a page that the card lacks crosses the bus if that ends the whole request sooner. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A byte of weights takes the longer of fetching it and of computing on it for all of its tokens. */
struct processor_speed {
    double fetch_s, token_s;
};

struct split_rates {
    struct processor_speed cpu, card;
    double bus_s; /* for a byte */
    /* What working away from the activations adds: once for a request, and for each token of each page. */
    double handover_s, carry_s;
    bool card_is_home; /* to the activations */
};

struct splitter {
    struct split_rates rates;
    double credit_s; /* that may be lost on moving experts up to the card; 0 at first */
};

enum standing {
    STANDING_PASSING,  /* the card would drop it after use */
    STANDING_KEPT,     /* the card would keep it */
    STANDING_RESIDENT, /* the card has it */
};

struct chore {
    uint32_t page, token_count;
    enum standing standing;
};

/* Sorts the chores, keeping the order of equal ones, and returns how many, from the first, are the card's. */
uint32_t split_chores(struct splitter *splitter, double page_bytes, struct chore *chores, uint32_t count);
