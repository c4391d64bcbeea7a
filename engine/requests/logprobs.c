#include "engine/requests/logprobs.h"

#include "io/base.h"
#include "kernels/formulas.h"

void logprobs_measure(const float *logits, uint32_t count, float *logprobs, sluice_candidate *best, uint32_t best_count)
{
    float peak = -INFINITY;
    double total = 0;
    for (uint32_t token = 0; token < count; token++)
        peak = MAX(peak, logits[token]);
    for (uint32_t token = 0; token < count; token++)
        total += exponential(logits[token] - peak);

    float log_total = (float)log(total);
    for (uint32_t token = 0; token < count; token++) {
        float logprob = logprobs[token] = logits[token] - peak - log_total;
        uint32_t rank = MIN(token, best_count);
        for (; rank > 0 && best[rank - 1].logprob < logprob; rank--)
            if (rank < best_count)
                best[rank] = best[rank - 1];
        if (rank < best_count)
            best[rank] = (sluice_candidate){(int32_t)token, logprob};
    }
}
