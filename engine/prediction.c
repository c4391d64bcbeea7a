#include "engine/prediction.h"

#include "engine/rates.h"
#include "policy/predict.h"

/* The largest matrix of the type that takes most of the trunk. */
static const struct stored_matrix *typical_matrix(const struct blueprint *blueprint)
{
    uint64_t sums[TYPE_COUNT] = {0}, largest_bytes[TYPE_COUNT] = {0};
    const struct stored_matrix *largest[TYPE_COUNT] = {0};
    enum weight_type most = 0;
    for (enum role role = 0; role < FIRST_EXPERT_ROLE; role++) {
        uint32_t layer_count = role < FIRST_LAYER_ROLE ? 1 : blueprint->shape.layer_count;
        for (uint32_t layer = 0; layer < layer_count && role_is_multiplied(role); layer++) {
            const struct stored_matrix *matrix = blueprint_matrix(blueprint, role, layer, 0);
            uint64_t bytes = stored_bytes(matrix, matrix->row_count);
            if (bytes > largest_bytes[matrix->type]) {
                largest_bytes[matrix->type] = bytes;
                largest[matrix->type] = matrix;
            }
            sums[matrix->type] += bytes;
            most = sums[matrix->type] > sums[most] ? matrix->type : most;
        }
    }
    return largest[most];
}

static uint64_t timed_bytes(const sluice_model *model)
{
    return MIN(256 * MIB, model->budget.ram.total_bytes / 2); /* more than most processors' caches */
}

status time_trunk(const sluice_model *model, const struct weights *weights, struct fetch_times *times,
                  struct error *error)
{
    const struct stored_matrix *typical = typical_matrix(weights->blueprint);
    if (model->budget.card_count > 0 || times->trunk_s[typical->type] > 0)
        return OK;
    double bytes_per_s;
    uint64_t bytes = MIN(timed_bytes(model), trunk_bytes(weights));
    TRY(time_products_like(*typical, model->backend, bytes, 1, &bytes_per_s, error));
    times->trunk_s[typical->type] = 1 / bytes_per_s;
    return OK;
}

status time_fetching(const sluice_model *model, struct fetch_times *times, struct error *error)
{
    const struct split_rates *rates = &model->processors.all[card_processor(0)].rates;
    *times = (struct fetch_times){.cpu_s = rates->cpu.fetch_s, .card_s = rates->card.fetch_s};
    if (first_card(&model->processors))
        return OK;
    if (model->assumed.card_count > 0)
        times->card_s = 1 / ASSUMED_CARD_BYTES_PER_S;
    double bytes_per_s;
    TRY(time_products(model, model->backend, timed_bytes(model), 1, &bytes_per_s, error));
    times->cpu_s = 1 / bytes_per_s;
    return time_trunk(model, &model->weights, times, error);
}

double planned_drive_rate(const sluice_model *model)
{
    return model->assumed.has_drives ? model->assumed.drive_bytes_per_s : storage_rate(&model->storage);
}

/* The CPU computes on what the cards lack. It does so beside their experts, but after their part of the trunk. */
struct prediction predict_token(const char *policy, const struct weights *weights, const struct budget *budget,
                                const struct fetch_times *times)
{
    const struct shape *shape = &weights->blueprint->shape;
    double all_bytes = (double)trunk_bytes(weights), used_bytes = used_expert_bytes(weights);
    double card_bytes = MIN(all_bytes, (double)budget->cards->tier.pinned_bytes);
    double card_share = predict_hit_rate(policy, budget->vram_share, shape->expert_count, shape->top_k);
    double hit_rate = predict_hit_rate(policy, budget_cached_share(budget), shape->expert_count, shape->top_k);
    double trunk_s = times->trunk_s[typical_matrix(weights->blueprint)->type];
    return (struct prediction){
        .trunk_s = card_bytes * times->card_s + (all_bytes - card_bytes) * (trunk_s > 0 ? trunk_s : times->cpu_s),
        .experts_s = used_bytes * MAX(card_share * times->card_s, (1 - card_share) * times->cpu_s),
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
