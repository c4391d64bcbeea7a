#include "tools/bench/trial.h"

#include <stdlib.h>

#include "io/clock.h"
#include "policy/predict.h"
#include "tools/interrupt.h"
#include "tools/load.h"

/* A stint that goes by the clock ends here all the same, or the growing context would set its speed. */
enum { TIMED_STEP_LIMIT = 256 };

status trial_begin(struct trial *trial, sluice_model *model, struct workload workload, uint32_t depth,
                   struct error *error)
{
    *trial = (struct trial){.model = model, .workload = workload, .depth = depth};
    trial->logits = calloc(sluice_vocabulary_size(model), sizeof *trial->logits);
    if (!trial->logits)
        return FAIL_NO_MEMORY(error);
    TRY(API(sluice_sequence_create(model, &trial->sequence, OUTER(error))));
    return sequence_feign(trial->sequence, depth, error);
}

void trial_end(struct trial *trial)
{
    sluice_sequence_free(trial->sequence);
    free(trial->logits);
    *trial = (struct trial){0};
}

static int32_t next_token(struct trial *trial)
{
    const struct workload *workload = &trial->workload;
    uint64_t index = trial->fed_count++;
    if (workload->count > 0)
        return workload->tokens[index % workload->count];
    return (int32_t)(scramble(scramble(workload->seed) + index) % sluice_vocabulary_size(trial->model));
}

status trial_fill_cache(struct trial *trial, struct error *error)
{
    const struct page_sizes *sizes = &trial->model->weights.pages.sizes;
    uint32_t token_count = (uint32_t)divide_up(sizes->expert_count, MAX(sizes->top_k, 1));
    uint32_t *choices = calloc((size_t)token_count * sizes->top_k + 1, sizeof *choices);
    if (!choices)
        return FAIL_NO_MEMORY(error);
    for (uint32_t i = 0; i < token_count * sizes->top_k; i++)
        choices[i] = i % sizes->expert_count;

    struct progress progress = progress_begin("Filling the cache", PROGRESS_BYTES, 0);
    uint64_t done = 0, total = expert_bytes(&trial->model->weights);
    status result = OK;
    for (uint32_t layer = 0; layer < sizes->layer_count && result == OK; layer++) {
        done += pager_request_experts(trial->model->pager, layer, choices, token_count);
        struct pieces pieces;
        do
            result = pager_next(trial->model->pager, &pieces, error);
        while (result == OK && pieces.count > 0);
        progress_update(&progress, done, total);
        result = result == OK ? interrupt_check(error) : result;
    }
    progress_end(&progress);
    free(choices);
    return result;
}

status trial_prefill(struct trial *trial, uint32_t token_count, double *seconds, struct error *error)
{
    int32_t *tokens = calloc(token_count, sizeof *tokens);
    if (!tokens)
        return FAIL_NO_MEMORY(error);
    for (uint32_t i = 0; i < token_count; i++)
        tokens[i] = next_token(trial);
    sluice_sequence_truncate(trial->sequence, trial->depth);
    uint64_t start_ns = clock_ns();
    status result = feed_prompt(trial->sequence, tokens, token_count, trial->logits, error);
    *seconds = seconds_since(start_ns);
    free(tokens);
    return result;
}

/* Whether each layer has enough experts in memory for a token to miss none. */
static bool can_stay_resident(const struct trial *trial)
{
    const struct page_sizes *sizes = &trial->model->weights.pages.sizes;
    for (uint32_t layer = 0; layer < sizes->layer_count; layer++) {
        uint32_t held = 0;
        for (uint32_t expert = 0; expert < sizes->expert_count; expert++)
            held += pager_holds_expert(trial->model->pager, layer, expert);
        if (held < sizes->top_k)
            return false;
    }
    return true;
}

struct watch {
    struct trial *trial;
    struct decoding *decoding;
};

/* Starts somewhere else each time, so that the processor's cache does not hold the experts. */
static void steer_to_residents(void *context, uint32_t layer, uint32_t *choices, uint32_t row_count)
{
    const struct trial *trial = ((struct watch *)context)->trial;
    const struct shape *shape = &trial->model->blueprint.shape;
    uint32_t residents[TOP_K_LIMIT], found = 0;
    for (uint32_t i = 0; i < shape->expert_count && found < shape->top_k; i++) {
        uint32_t expert = (uint32_t)((scramble(trial->fed_count) % shape->expert_count + i) % shape->expert_count);
        if (pager_holds_expert(trial->model->pager, layer, expert))
            residents[found++] = expert;
    }
    for (uint32_t i = 0; found == shape->top_k && i < row_count * shape->top_k; i++)
        choices[i] = residents[i % found];
}

static void observe_layer(void *context, uint32_t layer, uint64_t missed_bytes, uint64_t busy_ns)
{
    const struct watch *watch = context;
    size_t layer_count = watch->trial->model->blueprint.shape.layer_count;
    watch->decoding->missed_bytes[watch->decoding->step_count * layer_count + layer] = missed_bytes;
    watch->decoding->experts_s += (double)busy_ns * 1e-9;
}

static status run_steps(struct trial *trial, struct stint stint, uint32_t step_limit, struct decoding *decoding,
                        struct error *error)
{
    struct progress progress = progress_begin(stint.label, PROGRESS_TOKENS, 0);
    uint64_t start_ns = clock_ns();
    status result = OK;
    while (result == OK && decoding->step_count < step_limit &&
           (stint.step_count >= 0 || decoding->seconds < stint.seconds)) {
        result = feed_token(trial->sequence, next_token(trial), trial->logits, error);
        decoding->step_count++;
        decoding->seconds = seconds_since(start_ns);
        if (stint.step_count >= 0)
            progress_update(&progress, decoding->step_count, step_limit);
    }
    progress_end(&progress);
    return result;
}

status trial_decode(struct trial *trial, struct stint stint, bool resident, struct decoding *decoding,
                    struct error *error)
{
    sluice_model *model = trial->model;
    uint32_t room = sluice_context_tokens(model) - trial->depth;
    uint32_t step_limit = stint.step_count >= 0 ? (uint32_t)stint.step_count : MIN(room, TIMED_STEP_LIMIT);
    *decoding = (struct decoding){
        .missed_bytes = calloc((size_t)step_limit * model->blueprint.shape.layer_count + 1, sizeof(uint64_t))};
    if (!decoding->missed_bytes)
        return FAIL_NO_MEMORY(error);
    if (resident) {
        /* No further than the last stint: a longer context would take experts out of the cache. */
        step_limit = can_stay_resident(trial) ? MIN(step_limit, trial->sequence->table.length - trial->depth) : 0;
    }
    sluice_sequence_truncate(trial->sequence, trial->depth);

    sluice_stats before = sluice_get_stats(model);
    uint64_t waited_ns = model->pass.wait_ns;
    struct watch watch = {trial, decoding};
    model->pass.probe = (struct probe){resident ? steer_to_residents : NULL, observe_layer, &watch};
    status result = run_steps(trial, stint, step_limit, decoding, error);
    model->pass.probe = (struct probe){0};

    sluice_stats after = sluice_get_stats(model);
    decoding->hit_rate = hit_rate_between(before, after);
    decoding->read_bytes = after.read_bytes - before.read_bytes;
    decoding->trunk_s = decoding->seconds - decoding->experts_s - (double)(model->pass.wait_ns - waited_ns) * 1e-9;
    return result;
}

struct bounds trial_bounds(const struct trial *trial, const struct decoding *run, const struct decoding *compute,
                           double drive_bytes_per_s)
{
    if (run->step_count == 0)
        return (struct bounds){0};
    uint32_t layer_count = trial->model->blueprint.shape.layer_count;
    double trunk_s = compute->trunk_s / compute->step_count, experts_s = compute->experts_s / compute->step_count;
    double read_bytes = (double)trial->model->budget.ram.streamed_bytes;
    double unaided_s = overlapped_seconds(trunk_s, read_bytes, drive_bytes_per_s);
    for (size_t i = 0; i < (size_t)run->step_count * layer_count; i++) {
        double missed_bytes = (double)run->missed_bytes[i];
        unaided_s += overlapped_seconds(experts_s / layer_count, missed_bytes, drive_bytes_per_s) / run->step_count;
        read_bytes += missed_bytes / run->step_count;
    }
    return (struct bounds){1 / overlapped_seconds(trunk_s + experts_s, read_bytes, drive_bytes_per_s), 1 / unaided_s};
}
