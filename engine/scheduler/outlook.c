/* What the scheduler tells of itself: each prompt's progress and time left, and the status. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "engine/batches.h"
#include "engine/rates.h"
#include "engine/scheduler/parts.h"
#include "io/clock.h"
#include "io/host.h"
#include "io/log.h"
#include "io/units.h"

#define REPORT_PERIOD_NS 3000000000
#define TIERS_PERIOD_NS 250000000
#define USUAL_DRIVE_BYTES_PER_S 2e9
/* A multiply-add of attention, in floats, against one with a quantized weight. */
#define ATTENTION_COST 3.0

enum { TIMED_BYTES = 512 * KIB, TIMED_TOKENS = 32 };

/* The multiply-adds that each further position of a long context costs a token in one layer. */
static double products_for_position(const struct shape *shape, uint32_t layer)
{
    double ratio = entry_ratio(shape, layer), head_count = shape->head_count;
    if (set_has(&shape->indexed_layers, layer))
        return shape->index.head_count * shape->index.size / ratio;
    if (layer_is_local(shape, layer) || ratio == 0)
        return 0;
    if (shape->global_mixer != MIXER_LATENT)
        return head_count * 2 * shape->head_size / ratio;
    return has_indexers(shape) ? 0 : head_count * (latent_key_size(shape) + shape->latent.rank);
}

/* The position at which a token's attention costs as much as its products with weights. */
static double doubling_position(const struct blueprint *blueprint)
{
    const struct shape *shape = &blueprint->shape;
    double weight_count = 0;
    for (uint32_t layer = 0; layer < shape->layer_count; layer++)
        for (enum role role = FIRST_LAYER_ROLE; role < ROLE_COUNT; role++) {
            const struct stored_matrix *matrix = blueprint_matrix(blueprint, role, layer, 0);
            if (role_is_multiplied(role))
                weight_count +=
                    (double)matrix->row_count * matrix->width * (role >= FIRST_EXPERT_ROLE ? shape->top_k : 1);
        }
    double products = 0;
    for (uint32_t layer = 0; layer < shape->layer_count; layer++)
        products += products_for_position(shape, layer);
    return weight_count / (ATTENTION_COST * fmax(products, 1));
}

status outlook_predict_costs(sluice_scheduler *scheduler, struct error *error)
{
    const sluice_model *model = scheduler->model;
    const struct shape *shape = &model->blueprint.shape;
    const struct budget *budget = &model->budget;
    const struct stored_matrix *head = blueprint_matrix(&model->blueprint, ROLE_OUTPUT, 0, 0);
    double compute_bytes_per_s, drive_bytes_per_s = storage_rate(&model->storage);
    TRY(time_products(model, model->backend, TIMED_BYTES, TIMED_TOKENS, &compute_bytes_per_s, error));
    uint64_t layers_bytes = trunk_bytes(&model->weights) - stored_bytes(head, head->row_count);
    scheduler->costs = (struct prefill_costs){
        .token_s = ((double)layers_bytes + used_expert_bytes(&model->weights)) / compute_bytes_per_s,
        .doubling_position = doubling_position(&model->blueprint),
        .absent_bytes = (double)expert_bytes(&model->weights) *
                        fmax(1 - model->portion.foreign_share - budget_cached_share(budget), 0),
        .chosen_share = (double)shape->top_k / MAX(shape->expert_count, 1),
        .streamed_bytes = (double)budget->ram.streamed_bytes,
        .drive_bytes_per_s = drive_bytes_per_s > 0 ? drive_bytes_per_s : USUAL_DRIVE_BYTES_PER_S,
        .row_limit = budget->work_limits.row_count,
    };
    return OK;
}

void outlook_note_load(sluice_scheduler *scheduler)
{
    sluice_model *model = scheduler->model;
    uint32_t row_limit = batch_size(model, 0, model->budget.context_tokens);
    double learned_bytes_per_s = sluice_get_drive_stats(model, 0).bytes_per_s;
    pthread_mutex_lock(&scheduler->mutex);
    scheduler->costs.row_limit = row_limit;
    if (storage_rate(&model->storage) == 0 && learned_bytes_per_s > 0)
        scheduler->costs.drive_bytes_per_s = learned_bytes_per_s;
    pthread_mutex_unlock(&scheduler->mutex);
}

void outlook_note(sluice_scheduler *scheduler, struct ticket *ticket, bool layer_begins)
{
    if (ticket->progress.phase >= SLUICE_DECODING)
        return;
    const struct lane *lane = ticket->lane;
    uint32_t rows = lane ? segment_of(ticket)->token_count : 0, after = ticket->done_count + rows;
    struct outlook outlook = {
        .noted_ns = clock_ns(),
        .lane = lane,
        .done_tokens = ticket->done_count,
        .left_s = prefill_seconds(&scheduler->costs, after, ticket->count - after),
    };
    if (lane) {
        double layer_count = lane->pass.shape->layer_count, done_layers = lane->pass.next_layer;
        double layer_s = prefill_pass_seconds(&scheduler->costs, ticket->done_count, lane->row_count) / layer_count;
        outlook.done_tokens += rows * done_layers / layer_count;
        outlook.left_s += layer_s * (layer_count - done_layers);
        outlook.layer_tokens = layer_begins ? rows / layer_count : 0;
        outlook.layer_s = layer_begins ? layer_s : 0;
    }
    pthread_mutex_lock(&scheduler->mutex);
    ticket->outlook = outlook;
    pthread_mutex_unlock(&scheduler->mutex);
}

/* The outlook as of now. A layer that takes longer than it should comes ever nearer to its end. */
static struct outlook project(struct outlook outlook)
{
    if (outlook.layer_s <= 0)
        return outlook;
    double share = seconds_since(outlook.noted_ns) / outlook.layer_s;
    share = share < 0.75 ? share : 1 - 0.1875 / share;
    outlook.done_tokens += share * outlook.layer_tokens;
    outlook.left_s -= share * outlook.layer_s;
    return outlook;
}

static bool is_short(const sluice_scheduler *scheduler, const struct ticket *ticket)
{
    return ticket->prompt_count - ticket->outlook.done_tokens <= short_prompt_tokens(scheduler);
}

/* Prompts of its own kind go before it or after it. Answers and the other kind each take an equal share of the time. */
static double expected_wait(const sluice_scheduler *scheduler, const struct ticket *ticket)
{
    const struct lane *lane = ticket->outlook.lane;
    double wait_s = project(ticket->outlook).left_s, other_kind_s = 0;
    uint32_t ahead_count = 0;
    bool has_answers = false;
    EACH_TICKET (scheduler, other) {
        if (other == ticket || !is_live(other) || (lane && other->outlook.lane == lane))
            continue;
        ahead_count += other->is_running || other->progress.number < ticket->progress.number;
        if (other->progress.phase == SLUICE_DECODING)
            has_answers = true;
        else if (is_short(scheduler, other) != is_short(scheduler, ticket))
            other_kind_s += project(other->outlook).left_s;
        else if (other->outlook.lane || (!lane && other->rank <= ticket->rank))
            wait_s += project(other->outlook).left_s;
    }
    if (!ticket->is_running && ahead_count >= scheduler->model->budget.parallel)
        return -1; /* nobody knows how long an answer will be */
    return wait_s + MIN(wait_s, other_kind_s) + (has_answers ? wait_s : 0);
}

static double seconds_in(const struct ticket *ticket, unsigned phase)
{
    if (phase > ticket->progress.phase)
        return 0;
    uint64_t end_ns = phase == ticket->progress.phase ? clock_ns() : ticket->phase_ns[phase + 1];
    return (double)(end_ns - ticket->phase_ns[phase]) * 1e-9;
}

void outlook_read(const sluice_scheduler *scheduler, const struct ticket *ticket, sluice_progress *progress)
{
    memcpy(progress, &ticket->progress, offsetof(sluice_progress, output_tokens));
    progress->prefilled_tokens = (uint32_t)project(ticket->outlook).done_tokens;
    progress->queued_s = seconds_in(ticket, SLUICE_QUEUED);
    progress->prefill_s = seconds_in(ticket, SLUICE_PREFILLING);
    progress->decode_s = seconds_in(ticket, SLUICE_DECODING);
    progress->wait_s = progress->phase < SLUICE_DECODING ? expected_wait(scheduler, ticket) : 0;
}

void outlook_log_arrival(const struct arrival *arrival)
{
    const sluice_progress *progress = &arrival->progress;
    char wait[128];
    if (arrival->ahead_count > 0)
        snprintf(wait, sizeof wait, "it is number %u in the queue, and then expected to wait about %s",
                 arrival->ahead_count, duration_text(ceil(arrival->alone_s)).text);
    else
        snprintf(wait, sizeof wait, "expected wait about %s%s", duration_text(ceil(progress->wait_s)).text,
                 arrival->is_loading ? ", once the model is loaded" : "");
    log_line("Request %" PRIu64 ": %s, %u cached; %s.", progress->number,
             count_text(progress->prompt_tokens, "prompt token").text, progress->cached_tokens, wait);
}

static void log_progress(const sluice_progress *progress)
{
    double fresh_count = (double)left_after(progress->prefilled_tokens, progress->cached_tokens);
    log_line("Request %" PRIu64 ": %u of %u prompt tokens done, %.1f tok/s, about %s left.", progress->number,
             progress->prefilled_tokens, progress->prompt_tokens, fresh_count / progress->prefill_s,
             duration_text(ceil(progress->wait_s)).text);
}

/* With the mutex held: reads the first prompt after that number that has been under way for a while. */
static bool read_next_prompt(const sluice_scheduler *scheduler, uint64_t after_number, sluice_progress *progress)
{
    EACH_TICKET (scheduler, ticket) {
        if (ticket->progress.number > after_number && runs(ticket) && ticket->progress.phase == SLUICE_PREFILLING &&
            seconds_in(ticket, SLUICE_PREFILLING) >= 1) {
            outlook_read(scheduler, ticket, progress);
            return true;
        }
    }
    return false;
}

void *outlook_report(void *context)
{
    sluice_scheduler *scheduler = context;
    pthread_mutex_lock(&scheduler->mutex);
    while (!scheduler->is_stopping) {
        desk_wait(scheduler, &scheduler->stop_bell, REPORT_PERIOD_NS);
        for (sluice_progress progress = {0}; read_next_prompt(scheduler, progress.number, &progress);) {
            pthread_mutex_unlock(&scheduler->mutex); /* the log may block */
            log_progress(&progress);
            pthread_mutex_lock(&scheduler->mutex);
        }
    }
    pthread_mutex_unlock(&scheduler->mutex);
    return NULL;
}

void recent_rate_add(struct recent_rate *rate, double tokens, double seconds)
{
    double fading = exp(-seconds / RATE_MEMORY_S);
    *rate = (struct recent_rate){rate->tokens * fading + tokens, rate->seconds * fading + seconds};
}

static double tokens_per_s(struct recent_rate rate)
{
    return rate.seconds > 0 ? rate.tokens / rate.seconds : 0;
}

static void note_memory(sluice_scheduler *scheduler, sluice_scheduler_status *now)
{
    const struct budget *budget = &scheduler->model->budget;
    struct cache_usage ram, vram;
    pager_usage(scheduler->model->pager, &ram, &vram);
    now->ram = (sluice_tier){budget->ram.pinned_bytes, ram.room_bytes, ram.held_bytes};
    now->vram = (sluice_tier){budget->cards->tier.pinned_bytes, vram.room_bytes, vram.held_bytes};
    double room_share = (double)ram.room_bytes / (double)MAX(expert_bytes(&scheduler->model->weights), 1);
    now->cache_share = joint_share(fmin(budget->ram.cache_share, room_share), budget->vram_share);
    struct prefixes_usage usage = prefixes_usage(scheduler->prefixes);
    now->prefix_ram_bytes = usage.ram_bytes;
    now->prefix_disk_bytes = usage.disk_bytes;
    scheduler->tiers_noted_ns = clock_ns();
}

void outlook_note_status(sluice_scheduler *scheduler, bool is_thorough)
{
    const sluice_model *model = scheduler->model;
    if (model->state != MODEL_LOADED)
        return;
    sluice_scheduler_status now = scheduler->status;
    now.context_used_tokens = MIN(model->kv.used_count * KV_BLOCK_POSITIONS, model->budget.context_tokens);
    now.prefill_tok_s = tokens_per_s(scheduler->prefill_rate);
    now.decode_tok_s = tokens_per_s(scheduler->decode_rate);
    now.pace = gauges_pace(scheduler);
    now.stats = model_counts(model);
    gauges_note_experts(scheduler);
    if (is_thorough || clock_ns() - scheduler->tiers_noted_ns > TIERS_PERIOD_NS)
        note_memory(scheduler, &now);

    pthread_mutex_lock(&scheduler->mutex);
    scheduler->status = now;
    pthread_mutex_unlock(&scheduler->mutex);
}

sluice_scheduler_status sluice_scheduler_get_status(sluice_scheduler *scheduler, sluice_error *error)
{
    pthread_mutex_lock(&scheduler->mutex);
    sluice_scheduler_status now = scheduler->status;
    EACH_TICKET (scheduler, ticket)
        *(ticket->is_running ? &now.running_count : &now.queued_count) += is_live(ticket);
    pthread_mutex_unlock(&scheduler->mutex);
    if (error && now.state == SLUICE_BROKEN)
        *inner_error(error) = scheduler->load_error;
    now.stats.peak_rss_bytes = process_peak_resident_bytes();
    return now;
}
