/* Deals a model's experts out to the ranks of a cluster, and predicts what that gains. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A set of ranks is a mask with a bit for each. */
enum { RANK_LIMIT = 64 };

/* Shares are of all the model's experts. */
struct rank_capacity {
    double cache_share;
    double room_share;                             /* that its drive can take; 1 in rank 0 */
    double drive_bytes_per_s, compute_bytes_per_s; /* the first may be 0 if the cache holds all */
};

struct dealing {
    uint32_t layer_count, expert_count, top_k;
    const char *policy;
    const float *prior; /* [layer][expert]: the share of tokens that chose it; may be NULL */
    unsigned rank_count;
    struct rank_capacity ranks[RANK_LIMIT];
};

/* For each rank, the share of the experts with which all take equally long. */
void deal_weights(const struct dealing *dealing, double *weights);

/* Gives each rank about that share of every layer, and of hot and cold experts alike. Both arrays are [layer][expert].
 * An expert goes to one of its `takers`, or if none has room, to rank 0. Returns false if memory is short. */
bool deal_experts(const struct dealing *dealing, const double *weights, const uint64_t *takers, uint8_t *owners);

/* One token's experts, in a layer. */
struct layer_outlook {
    double hit_rate;
    double most_used, most_missed; /* the mean number of experts on whichever rank has most */
};

struct layer_outlook deal_outlook(const struct dealing *dealing, const double *weights);

/* What the slowest rank takes, on average, for each byte of experts that a token uses. */
double deal_seconds_per_byte(const struct dealing *dealing, const double *weights);
