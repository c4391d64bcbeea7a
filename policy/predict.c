#include "policy/predict.h"

#include <stddef.h>

/* By how many tokens' worth of experts the cache holds: the share that it wins of what a random choice would miss. From
 * a replay of 18,816 tokens of Qwen3-30B-A3B's routing; the last point is an extrapolation. */
static const struct {
    double tokens, won;
} curve[] = {{0, 0}, {0.16, 0.084}, {0.32, 0.158}, {0.8, 0.343}, {1.6, 0.494}, {3.2, 0.664}, {6.4, 0.838}, {16, 0.95}};

double predict_hit_rate(double cache_share, uint32_t expert_count, uint32_t top_k)
{
    if (expert_count == 0)
        return 1;
    double tokens = cache_share * expert_count / top_k;
    size_t upper = 1, last = sizeof curve / sizeof *curve - 1;
    while (upper < last && curve[upper].tokens < tokens)
        upper++;
    double along = (tokens - curve[upper - 1].tokens) / (curve[upper].tokens - curve[upper - 1].tokens);
    double won = curve[upper - 1].won + (along < 1 ? along : 1) * (curve[upper].won - curve[upper - 1].won);
    return cache_share + (1 - cache_share) * won;
}
