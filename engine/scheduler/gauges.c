/* The pager as a person would watch it: where the experts are, where a token's time goes, and what more cache would
 * buy. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "engine/rates.h"
#include "engine/scheduler/parts.h"
#include "io/clock.h"
#include "policy/predict.h"

#define EXPERTS_PERIOD_NS 500000000

static size_t all_expert_count(const sluice_scheduler *scheduler)
{
    const struct page_sizes *sizes = &scheduler->model->weights.pages.sizes;
    return (size_t)sizes->layer_count * sizes->expert_count;
}

status gauges_create(sluice_scheduler *scheduler, struct error *error)
{
    const sluice_model *model = scheduler->model;
    const struct page_sizes *sizes = &model->weights.pages.sizes;
    size_t count = all_expert_count(scheduler);
    scheduler->heat = (struct heat){sizes->expert_count, sizes->top_k, calloc(count + 1, sizeof(float))};
    scheduler->experts = calloc(count + 1, sizeof(sluice_expert));
    scheduler->next_experts = calloc(count + 1, sizeof(sluice_expert));
    if (!scheduler->heat.shares || !scheduler->experts || !scheduler->next_experts)
        return FAIL_NO_MEMORY(error);
    if (model->keeping.prior)
        memcpy(scheduler->heat.shares, model->keeping.prior, count * sizeof(float));
    return OK;
}

void gauges_free(sluice_scheduler *scheduler)
{
    free(scheduler->heat.shares);
    free(scheduler->experts);
    free(scheduler->next_experts);
}

void gauges_note_step(sluice_scheduler *scheduler, const struct pass *pass, sluice_stats before, double pass_s,
                      double seconds)
{
    sluice_stats after = model_counts(scheduler->model);
    struct recent_steps old = scheduler->steps;
    double kept = exp(-seconds / RATE_MEMORY_S), hits = (double)(after.expert_hits - before.expert_hits);
    double experts_s = (double)pass->experts_ns * 1e-9, wait_s = (double)pass->wait_ns * 1e-9;
    scheduler->steps = (struct recent_steps){
        .tokens = kept * old.tokens + (double)(after.decoded_tokens - before.decoded_tokens),
        .trunk_s = kept * old.trunk_s + fmax(pass_s - experts_s - wait_s, 0),
        .experts_s = kept * old.experts_s + experts_s,
        .wait_s = kept * old.wait_s + wait_s,
        .choosing_s = kept * old.choosing_s + seconds - pass_s,
        .hits = kept * old.hits + hits,
        .lookups = kept * old.lookups + hits + (double)(after.expert_misses - before.expert_misses),
        .read_bytes = kept * old.read_bytes + (double)(after.read_bytes - before.read_bytes),
    };
}

sluice_pace gauges_pace(const sluice_scheduler *scheduler)
{
    const struct recent_steps *steps = &scheduler->steps;
    if (steps->tokens == 0)
        return (sluice_pace){0};
    return (sluice_pace){
        .trunk_s = steps->trunk_s / steps->tokens,
        .experts_s = steps->experts_s / steps->tokens,
        .wait_s = steps->wait_s / steps->tokens,
        .choosing_s = steps->choosing_s / steps->tokens,
        .hit_rate = steps->lookups > 0 ? steps->hits / steps->lookups : 1,
        .read_bytes = steps->read_bytes / steps->tokens,
    };
}

double sluice_scheduler_predict(sluice_scheduler *scheduler, double cache_share)
{
    pthread_mutex_lock(&scheduler->mutex);
    sluice_scheduler_status now = scheduler->status;
    double drive_bytes_per_s = scheduler->costs.drive_bytes_per_s;
    pthread_mutex_unlock(&scheduler->mutex);
    const sluice_model *model = scheduler->model;
    double compute_s = now.pace.trunk_s + now.pace.experts_s + now.pace.choosing_s;
    if (compute_s == 0)
        return 0;
    struct running_pace pace = {
        .policy = model->keeping.policy,
        .expert_count = scheduler->heat.expert_count,
        .top_k = scheduler->heat.top_k,
        .cache_share = now.cache_share,
        .hit_rate = now.pace.hit_rate,
        .used_bytes = used_expert_bytes(&model->weights),
        .streamed_bytes = (double)model->budget.ram.streamed_bytes,
        .compute_s = compute_s,
        .wait_s = now.pace.wait_s,
        .drive_bytes_per_s = drive_bytes_per_s,
    };
    return 1 / predict_from_pace(&pace, fmin(fmax(cache_share, 0), 1));
}

void gauges_note_experts(sluice_scheduler *scheduler)
{
    static const uint8_t tiers[] = {
        [RESIDENCE_DRIVE] = SLUICE_ON_DRIVE, [RESIDENCE_RAM] = SLUICE_IN_RAM, [RESIDENCE_CARD] = SLUICE_IN_VRAM};
    if (clock_ns() - scheduler->experts_noted_ns < EXPERTS_PERIOD_NS)
        return;
    const struct heat *heat = &scheduler->heat;
    sluice_expert *experts = scheduler->next_experts;
    for (uint32_t i = 0, count = (uint32_t)all_expert_count(scheduler); i < count; i++)
        experts[i] = (sluice_expert){
            tiers[pager_residence(scheduler->model->pager, i / heat->expert_count, i % heat->expert_count)],
            (uint8_t)ceilf(UINT8_MAX * fminf(heat->shares[i], 1))};
    pthread_mutex_lock(&scheduler->mutex);
    scheduler->next_experts = scheduler->experts;
    scheduler->experts = experts;
    pthread_mutex_unlock(&scheduler->mutex);
    scheduler->experts_noted_ns = clock_ns();
}

void sluice_scheduler_get_experts(sluice_scheduler *scheduler, sluice_expert *experts)
{
    pthread_mutex_lock(&scheduler->mutex);
    memcpy(experts, scheduler->experts, all_expert_count(scheduler) * sizeof *experts);
    pthread_mutex_unlock(&scheduler->mutex);
}
