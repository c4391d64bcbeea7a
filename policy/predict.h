/* Decoding speed from a few rates: what to expect, and the bounds that a measurement is held against. */
#pragma once

#include <stdint.h>

/* The hit rate of a per-layer LRU that holds `cache_share` of the experts, if the model routes as Qwen3-30B-A3B does.
 */
double predict_hit_rate(double cache_share, uint32_t expert_count, uint32_t top_k);

/* The least time for work whose reading overlaps its computing. Without prefetch that holds for the trunk and for each
 * layer's experts separately; with perfect foresight, for the whole token. */
static inline double overlapped_seconds(double compute_s, double read_bytes, double drive_bytes_per_s)
{
    double read_s = read_bytes > 0 ? read_bytes / drive_bytes_per_s : 0;
    return read_s > compute_s ? read_s : compute_s;
}
