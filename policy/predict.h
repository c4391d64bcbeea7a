/* Decoding speed from a few rates: what to expect, and the bounds that a measurement is held against. */
#pragma once

#include "policy/routing.h"

/* The hit rate of that policy with `cache_share` of the experts, if the model routes as Qwen3-30B-A3B does. */
double predict_hit_rate(const char *policy, double cache_share, uint32_t expert_count, uint32_t top_k);

/* The least time for work whose reading overlaps its computing. Without prefetch that holds for the trunk and for each
 * layer's experts separately; with perfect foresight, for the whole token. */
static inline double overlapped_seconds(double compute_s, double read_bytes, double drive_bytes_per_s)
{
    double read_s = read_bytes > 0 ? read_bytes / drive_bytes_per_s : 0;
    return read_s > compute_s ? read_s : compute_s;
}

/* How a running model decodes, for each token. */
struct running_pace {
    const char *policy;
    uint32_t expert_count, top_k;
    double cache_share, hit_rate;
    double used_bytes, streamed_bytes; /* of the experts; and read of the trunk */
    double compute_s, wait_s;
    double drive_bytes_per_s;
};

/* Its seconds for a token with another cache. Misses follow predict_hit_rate(), and waits the bytes that are read;
 * both are scaled to what was measured, where there is enough to measure. */
double predict_from_pace(const struct running_pace *pace, double cache_share);

/* A workload on a machine. */
struct curve_setup {
    const struct routing *routing; /* its prompt tokens warm the cache, and at least one token follows them */
    const char *policy;
    const float *prior; /* as in struct replay_setup */
    double pin_share;
    double vram_share;            /* of the experts, which cards hold besides */
    const uint64_t *expert_bytes; /* of one expert, for each layer */
    double trunk_s, experts_s;    /* a token's computing, with nothing to wait for */
    double streamed_bytes;        /* of the trunk, for each token */
    double drive_bytes_per_s;
};

struct curve_point {
    double share;
    double measured_tok_s; /* 0 if it was not measured */

    double hit_rate, missed_bytes; /* for each token */
    double unaided_tok_s, ceiling_tok_s;
    double tok_s, doubled_tok_s; /* with these drives, and with twice as many */
};

/* Fills in all but the first two fields. It replays the routing at each size, and corrects the unaided bound by what
 * the measured points took more or less than theirs. False if there is no such policy, or memory is short. */
bool predict_curve(const struct curve_setup *setup, struct curve_point *points, size_t count);
