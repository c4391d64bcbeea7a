/* What prompts cost: how long they will take, and where to cut them into passes. The costs start as a prediction, and
 * follow what is measured. */
#pragma once

#include <stdint.h>

struct prefill_costs {
    double token_s;           /* of computing, at position 0 */
    double doubling_position; /* where attention takes as long as all else */
    double absent_bytes;      /* of experts that the cache has no room for */
    double chosen_share;      /* of the experts, by one token */
    double streamed_bytes;    /* of the trunk, in each pass */
    double drive_bytes_per_s;
    uint32_t row_limit; /* of a pass, by memory */
};

/* The time of one pass, whose first row is at `position`. */
double prefill_pass_seconds(const struct prefill_costs *costs, uint32_t position, uint32_t row_count);

/* How many of `token_count` tokens go into the next pass, memory aside. Only finished passes can be kept, but each
 * reads most experts again: so one computes for a minute, or for four times its reading if that is longer. */
uint32_t prefill_pass_rows(const struct prefill_costs *costs, uint32_t position, uint32_t token_count);

/* The time of all the passes. */
double prefill_seconds(const struct prefill_costs *costs, uint32_t position, uint32_t token_count);

/* Learns that a pass goes at a pace at which it takes `seconds` in all, and waits for weights during `wait_s`. */
void prefill_learn(struct prefill_costs *costs, uint32_t position, uint32_t row_count, double seconds, double wait_s);
