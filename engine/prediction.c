#include "engine/prediction.h"

#include "engine/rates.h"
#include "policy/predict.h"

status time_fetching(const sluice_model *model, struct fetch_times *times, struct error *error)
{
    const struct split_rates *rates = &model->processors.all[card_processor(0)].rates;
    *times = (struct fetch_times){rates->cpu.fetch_s, rates->card.fetch_s};
    if (model->budget.card_count > 0)
        return OK;
    uint64_t weight_bytes = MIN(256 * MIB, model->budget.ram.total_bytes / 2); /* more than most processors' caches */
    double bytes_per_s;
    TRY(time_products(model, model->backend, weight_bytes, 1, &bytes_per_s, error));
    times->cpu_s = 1 / bytes_per_s;
    return OK;
}

/* The CPU computes on what the cards lack. It does so beside their experts, but after their part of the trunk. */
struct prediction predict_token(const char *policy, const struct weights *weights, const struct budget *budget,
                                struct fetch_times times)
{
    const struct shape *shape = &weights->blueprint->shape;
    double all_bytes = (double)trunk_bytes(weights), used_bytes = used_expert_bytes(weights);
    double card_bytes = MIN(all_bytes, (double)budget->cards->tier.pinned_bytes);
    double card_share = predict_hit_rate(policy, budget->vram_share, shape->expert_count, shape->top_k);
    double hit_rate = predict_hit_rate(policy, budget_cached_share(budget), shape->expert_count, shape->top_k);
    return (struct prediction){
        .trunk_s = card_bytes * times.card_s + (all_bytes - card_bytes) * times.cpu_s,
        .experts_s = used_bytes * MAX(card_share * times.card_s, (1 - card_share) * times.cpu_s),
        .hit_rate = hit_rate,
        .streamed_bytes = (double)budget->ram.streamed_bytes,
        .missed_bytes = used_bytes * (1 - hit_rate),
    };
}

double predicted_tok_s(const struct prediction *prediction, double trunk_bytes_per_s, double experts_bytes_per_s)
{
    return 1 / (overlapped_seconds(prediction->trunk_s, prediction->streamed_bytes, trunk_bytes_per_s) +
                overlapped_seconds(prediction->experts_s, prediction->missed_bytes, experts_bytes_per_s));
}
