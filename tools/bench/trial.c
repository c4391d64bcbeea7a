#include "tools/bench/trial.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "engine/rates.h"
#include "io/clock.h"
#include "io/log.h"
#include "policy/predict.h"
#include "tools/bench/speculating.h"
#include "tools/interrupt.h"
#include "tools/load.h"
#include "tools/options.h"

/* A stint that goes by the clock ends here all the same, or the growing context would set its speed. */
enum { TIMED_TOKEN_LIMIT = 256, DEEP_SPARE_TOKENS = 512 };

#define PROBE_SECONDS 0.75

/* The plan's own choice of context puts the trunk first, but --depth says what is wanted. */
static status make_room_for_depth(sluice_model *model, const struct arguments *arguments, int64_t length,
                                  struct error *error)
{
    sluice_options options = options_from(arguments);
    uint32_t most = model->blueprint.shape.context_length;
    if (options.context_tokens || arguments->depth == 0 || length <= sluice_context_tokens(model) || length > most)
        return OK;
    options.context_tokens = (uint32_t)MIN(length + DEEP_SPARE_TOKENS, most);
    return model_replan(model, &options, error);
}

status trial_open(struct trial *trial, const struct arguments *arguments, struct error *error)
{
    *trial = (struct trial){.depth = (uint32_t)arguments->depth};
    uint64_t start_ns = clock_ns();
    bool is_warm = strcmp(arguments->census, "warm") == 0;
    TRY(open_model(arguments, is_warm ? SLUICE_CENSUS_READ : SLUICE_CENSUS_IGNORE, &trial->model, error));
    if (flag_was_given(arguments, "acceptance")) {
        sluice_options options = options_from(arguments);
        simulate_drafts(trial);
        TRY(model_replan(trial->model, &options, error));
    }
    int64_t longest = MAX(MAX(arguments->token_count, arguments->warmup), MAX(arguments->prefill, 1));
    TRY(make_room_for_depth(trial->model, arguments, arguments->depth + longest, error));
    trial->load_s = seconds_since(start_ns);
    if (arguments->depth + longest > sluice_context_tokens(trial->model))
        return FAIL(error,
                    "The benchmark would reach %" PRId64 " tokens, and the context has %u. Lower --depth, -n, --warmup "
                    "or --prefill, or raise --ctx.",
                    arguments->depth + longest, sluice_context_tokens(trial->model));
    TRY(workload_read(&trial->workload, arguments, trial->model, error));
    return prepare_model(trial->model, error); /* its file may lie on a further drive */
}

static status time_drive(struct trial *trial, uint32_t drive, struct error *error)
{
    const struct storage *storage = &trial->model->storage;
    const struct mount *mount = &storage->mounts[drive];
    struct drive_rate best = {0};
    bool is_capped = mount->cap_bytes_per_s > 0;
    status result = time_mount(storage, drive, trial->model->budget.ram.total_bytes / 2,
                               is_capped ? PROBE_SECONDS / 3 : PROBE_SECONDS, &best, error);
    if (best.cached && !is_capped)
        log_line("Reads from %s were answered by a cache, not by its drive: the figures flatter it.", mount->folder);
    /* A drive that nearly reaches its cap in so short a test will hold it. */
    trial->drive_rates[drive] =
        is_capped && best.bytes_per_s > 0.8 * mount->cap_bytes_per_s ? mount->cap_bytes_per_s : best.bytes_per_s;
    return result;
}

bool trial_is_emulated(const struct trial *trial)
{
    for (uint32_t d = 0; d < trial->model->storage.mount_count; d++)
        if (trial->model->storage.mounts[d].cap_bytes_per_s > 0)
            return true;
    return false;
}

double trial_drive_rate(const struct trial *trial, uint32_t drives)
{
    double rate = 0;
    for (uint32_t d = 0; d < trial->model->storage.mount_count; d++)
        rate += drives >> d & 1 ? trial->drive_rates[d] : 0;
    return rate;
}

status trial_load(struct trial *trial, struct error *error)
{
    sluice_model *model = trial->model;
    for (uint32_t d = 0; d < model->storage.mount_count; d++) /* before the cache takes the memory */
        TRY(time_drive(trial, d, error));
    uint64_t start_ns = clock_ns();
    TRY(load_model(model, error));
    trial->load_s += seconds_since(start_ns);
    trial->logits =
        calloc((size_t)step_logit_rows(&model->budget) * sluice_vocabulary_size(model), sizeof *trial->logits);
    if (!trial->logits)
        return FAIL_NO_MEMORY(error);
    TRY(API(sluice_sequence_create(model, &trial->sequence, OUTER(error))));
    TRY(sequence_feign(trial->sequence, trial->depth, error));
    trial->untaught = model->speculation;
    trial->deep_state = trial_speculates(trial) ? trial->sequence->table.trail.now.state : NULL;
    if (trial->deep_state)
        local_state_hold(trial->deep_state);
    return OK;
}

void trial_rewind(struct trial *trial)
{
    trial->fed_count = 0;
    trial->model->speculation = trial->untaught;
}

void trial_end(struct trial *trial)
{
    if (trial->deep_state)
        local_state_release(&trial->model->kv.locals, trial->deep_state);
    sluice_sequence_free(trial->sequence);
    sluice_close(trial->model);
    workload_free(&trial->workload);
    free(trial->logits);
    *trial = (struct trial){0};
}

status trial_stock_cache(struct trial *trial, struct error *error)
{
    struct pager *pager = trial->model->pager;
    struct progress progress = progress_begin("Filling the cache", PROGRESS_BYTES, 0);
    status result = OK;
    for (uint64_t left, total = 0; result == OK && (left = pager_idle(pager)) > 0;) {
        total = MAX(total, left);
        progress_update(&progress, total - left, total);
        result = interrupt_sleep(0.02, error);
    }
    progress_end(&progress);
    return result;
}

struct lookout {
    struct trial *trial;
    struct decoding *decoding;
};

static uint64_t place_of(const struct trial *trial, uint32_t row, uint32_t row_count)
{
    uint32_t done = trial->sequence->table.length - row_count - trial->feed_start;
    return trial->place_count ? trial->places[row] : trial->fed_count + done + row;
}

static void steer_by_trace(void *context, uint32_t layer, uint32_t *choices, uint32_t row_count)
{
    const struct trial *trial = ((struct lookout *)context)->trial;
    for (uint32_t row = 0; row < row_count; row++, choices += trial->workload.routing.top_k)
        workload_route(&trial->workload, place_of(trial, row, row_count), layer, choices);
}

static void guess_by_trace(void *context, uint32_t layer, uint32_t *guesses, uint32_t row_count)
{
    const struct trial *trial = ((struct lookout *)context)->trial;
    for (uint32_t row = 0; row < row_count; row++, guesses += trial->workload.routing.top_k)
        workload_guess(&trial->workload, place_of(trial, row, row_count), layer, guesses);
}

static struct probe probe_for(struct lookout *lookout)
{
    const struct workload *workload = &lookout->trial->workload;
    return (struct probe){
        .steer = workload->routing.token_count ? steer_by_trace : NULL,
        .guess = workload->precision > 0 ? guess_by_trace : NULL,
        .context = lookout,
    };
}

status trial_prefill(struct trial *trial, uint32_t token_count, double *seconds, struct error *error)
{
    int32_t *tokens = calloc(token_count, sizeof *tokens);
    if (!tokens)
        return FAIL_NO_MEMORY(error);
    for (uint32_t i = 0; i < token_count; i++)
        tokens[i] = workload_token(&trial->workload, trial->fed_count + i);
    sluice_sequence_truncate(trial->sequence, trial->depth);
    trial->feed_start = trial->depth;
    struct lookout lookout = {trial, NULL};
    trial->model->pass.probe = probe_for(&lookout);
    uint64_t start_ns = clock_ns();
    status result = feed_prompt(trial->sequence, tokens, token_count, trial->logits, error);
    *seconds = seconds_since(start_ns);
    trial->model->pass.probe = (struct probe){0};
    trial->fed_count += token_count;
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

/* Starts somewhere else each time, so that the processor's cache does not hold the experts. */
static void steer_to_residents(void *context, uint32_t layer, uint32_t *choices, uint32_t row_count)
{
    const struct trial *trial = ((struct lookout *)context)->trial;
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

/* The choices of wrong drafts are overwritten by those of the tokens that come in their place. */
static void observe_layer(void *context, uint32_t layer, uint64_t missed_bytes, uint64_t busy_ns)
{
    const struct lookout *lookout = context;
    const struct pass *pass = &lookout->trial->model->pass;
    struct decoding *decoding = lookout->decoding;
    size_t layer_count = routed_layer_count(pass->shape), top_k = pass->shape->top_k;
    size_t index = decoding->token_count * layer_count + layer;
    decoding->missed_bytes[index] = missed_bytes;
    for (size_t row = 0; row < pass->row_count; row++, index += layer_count)
        memcpy(decoding->choices + index * top_k, pass->work->host.choices + row * top_k,
               top_k * sizeof *decoding->choices);
    decoding->experts_s += (double)busy_ns * 1e-9;
}

static status run_steps(struct trial *trial, struct stint stint, uint32_t token_limit, bool speculates,
                        struct decoding *decoding, struct error *error)
{
    struct progress progress = progress_begin(stint.label, PROGRESS_TOKENS, 0);
    uint64_t start_ns = clock_ns();
    status result = OK;
    while (result == OK && decoding->token_count < token_limit &&
           (stint.token_count >= 0 || decoding->seconds < stint.seconds)) {
        trial->feed_start = trial->sequence->table.length;
        if (speculates)
            result = feed_with_drafts(trial, token_limit - decoding->token_count, error);
        else
            result =
                feed_token(trial->sequence, workload_token(&trial->workload, trial->fed_count), trial->logits, error);
        trial->fed_count += trial->sequence->table.length - trial->feed_start;
        decoding->token_count += trial->sequence->table.length - trial->feed_start;
        decoding->seconds = seconds_since(start_ns);
        if (stint.token_count >= 0)
            progress_update(&progress, decoding->token_count, token_limit);
    }
    progress_end(&progress);
    return result;
}

/* Drafts share their reads, and a wrong one's are wasted: every miss is charged to the real tokens' choices. */
static double real_hit_rate(const struct shape *shape, const struct decoding *decoding)
{
    uint64_t choice_count = (uint64_t)decoding->token_count * routed_layer_count(shape) * shape->top_k;
    uint64_t miss_count = decoding->after.expert_misses - decoding->before.expert_misses;
    return miss_count ? (double)left_after(choice_count, miss_count) / (double)MAX(choice_count, 1) : 1;
}

status trial_decode(struct trial *trial, struct stint stint, enum gait gait, struct decoding *decoding,
                    struct error *error)
{
    sluice_model *model = trial->model;
    bool resident = gait == GAIT_RESIDENT, speculates = gait == GAIT_ASKED && trial_speculates(trial);
    uint32_t room = sluice_context_tokens(model) - trial->depth;
    uint32_t token_limit = stint.token_count >= 0 ? (uint32_t)stint.token_count : MIN(room, TIMED_TOKEN_LIMIT);
    size_t cell_count = (size_t)token_limit * routed_layer_count(&model->blueprint.shape) + 1;
    *decoding = (struct decoding){
        .missed_bytes = calloc(cell_count, sizeof *decoding->missed_bytes),
        .choices = calloc(cell_count * model->blueprint.shape.top_k + 1, sizeof *decoding->choices),
    };
    if (!decoding->missed_bytes || !decoding->choices)
        return FAIL_NO_MEMORY(error);
    if (resident) {
        /* No further than the last stint: a longer context would take experts out of the cache. */
        token_limit = can_stay_resident(trial) ? MIN(token_limit, trial->sequence->table.length - trial->depth) : 0;
    }
    sluice_sequence_truncate(trial->sequence, trial->depth);
    speculation_forget(&model->speculation);

    struct lookout lookout = {trial, decoding};
    model->pass.probe =
        resident ? (struct probe){.steer = steer_to_residents, .context = &lookout} : probe_for(&lookout);
    model->pass.probe.observe = observe_layer;
    decoding->before = sluice_get_stats(model);
    struct pager_stats before = pager_stats(model->pager);
    status result = run_steps(trial, stint, token_limit, speculates, decoding, error);
    struct pager_stats after = pager_stats(model->pager);
    decoding->sent_bytes = after.sent_bytes - before.sent_bytes;
    decoding->cpu_expert_bytes = after.cpu_expert_bytes - before.cpu_expert_bytes;
    decoding->after = sluice_get_stats(model);
    model->pass.probe = (struct probe){0};
    decoding->hit_rate = speculates ? real_hit_rate(&model->blueprint.shape, decoding)
                                    : hit_rate_between(decoding->before, decoding->after);
    decoding->trunk_s =
        decoding->seconds - decoding->experts_s - (double)(decoding->after.wait_ns - decoding->before.wait_ns) * 1e-9;
    return result;
}

void decoding_free(struct decoding *decoding)
{
    free(decoding->missed_bytes);
    free(decoding->choices);
    decoding->missed_bytes = NULL;
    decoding->choices = NULL;
}

uint64_t decoding_bytes_per_token(const struct decoding *decoding)
{
    return (decoding->after.read_bytes - decoding->before.read_bytes) / MAX(decoding->token_count, 1);
}

struct bounds trial_bounds(const struct trial *trial, const struct decoding *run, const struct decoding *compute,
                           double drive_bytes_per_s)
{
    if (run->token_count == 0)
        return (struct bounds){0};
    uint32_t layer_count = routed_layer_count(&trial->model->blueprint.shape);
    double trunk_s = compute->trunk_s / compute->token_count, experts_s = compute->experts_s / compute->token_count;
    double read_bytes = (double)trial->model->budget.ram.streamed_bytes;
    double unaided_s = overlapped_seconds(trunk_s, read_bytes, drive_bytes_per_s);
    for (size_t i = 0; i < (size_t)run->token_count * layer_count; i++) {
        double missed_bytes = (double)run->missed_bytes[i];
        unaided_s += overlapped_seconds(experts_s / layer_count, missed_bytes, drive_bytes_per_s) / run->token_count;
        read_bytes += missed_bytes / run->token_count;
    }
    return (struct bounds){1 / overlapped_seconds(trunk_s + experts_s, read_bytes, drive_bytes_per_s), 1 / unaided_s};
}
