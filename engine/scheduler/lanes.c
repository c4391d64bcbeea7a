/* A pass in its lane, from its first layer to its end. */
#include <stdlib.h>
#include <string.h>

#include "engine/batches.h"
#include "engine/scheduler/parts.h"
#include "io/clock.h"

/* Clients retry within seconds. Others wait for that a tenth of the time that is at stake, and no more than this. */
#define GRACE_LIMIT_NS 30000000000
/* A parked pass may hold much of the cache. While others run, it lasts as long as it has computed, or this long. */
#define LEAST_PARKING_NS 60000000000

status lanes_create(sluice_scheduler *scheduler, struct error *error)
{
    sluice_model *model = scheduler->model;
    const struct budget *budget = &model->budget;
    const struct workspace_limits *limits[] = {
        [LANE_STEP] = &budget->step_limits, [LANE_MAIN] = &budget->work_limits, [LANE_SIDE] = &budget->side_limits};
    for (size_t i = 0; i < LANE_COUNT; i++) {
        struct lane *lane = &scheduler->lanes[i];
        lane->row_limit = limits[i]->row_count;
        lane->tickets = calloc(budget->parallel, sizeof(struct ticket *));
        lane->segments = calloc(budget->parallel, sizeof *lane->segments);
        if (!lane->tickets || !lane->segments)
            return FAIL_NO_MEMORY(error);
        if (i != LANE_MAIN && lane->row_limit > 0)
            TRY(workspace_create(&model->blueprint.shape, limits[i], model->backend, first_card(&model->processors),
                                 &lane->work, error));
    }
    scheduler->logits = calloc((size_t)step_logit_rows(budget) * sluice_vocabulary_size(model), sizeof(float));
    return scheduler->logits ? OK : FAIL_NO_MEMORY(error);
}

void lanes_free(sluice_scheduler *scheduler)
{
    for (struct lane *lane = scheduler->lanes; lane < scheduler->lanes + LANE_COUNT; lane++) {
        workspace_free(&lane->work, scheduler->model->backend);
        free(lane->tickets);
        free(lane->segments);
    }
    free(scheduler->logits);
}

static uint32_t seat_of(const struct ticket *ticket)
{
    uint32_t seat = 0;
    while (ticket->lane->tickets[seat] != ticket)
        seat++;
    return seat;
}

struct segment *segment_of(const struct ticket *ticket)
{
    return &ticket->lane->segments[seat_of(ticket)];
}

static void put(sluice_scheduler *scheduler, struct lane *lane, uint32_t seat, struct ticket *ticket, uint32_t rows)
{
    bool wants_logits = rows == tokens_left(ticket) && !ticket->prompt_only;
    float *logits = scheduler->logits + (size_t)seat * sluice_vocabulary_size(scheduler->model);
    lane->segments[seat] = (struct segment){&ticket->sequence->table, ticket->tokens + ticket->done_count, rows,
                                            wants_logits ? logits : NULL, 0};
    lane->tickets[seat] = ticket;
    ticket->lane = lane;
}

bool lane_seat(sluice_scheduler *scheduler, struct lane *lane, struct ticket *ticket, uint32_t row_count, bool is_step)
{
    if (!claim_context(scheduler, ticket, row_count, is_step))
        return false;
    put(scheduler, lane, lane->ticket_count++, ticket, row_count);
    lane->row_count += row_count;
    return true;
}

void lane_open(sluice_scheduler *scheduler, struct lane *lane, bool is_step)
{
    if (lane->ticket_count == 0)
        return;
    sluice_model *model = scheduler->model;
    lane->pass = model->pass;
    lane->pass.heat = &scheduler->heat;
    lane->pass.next_layer = 0;
    lane->is_step = is_step;
    lane->pass.work =
        lane == &scheduler->lanes[LANE_MAIN] ? batch_borrow(model, lane->row_count, &scheduler->borrowed) : &lane->work;
    if (!lane->pass.work) /* smaller passes follow */
        lane_give_up(scheduler, lane);
}

void lane_hand_over(sluice_scheduler *scheduler, struct ticket *ticket, struct ticket *heir, uint32_t row_count)
{
    struct lane *lane = ticket->lane;
    uint32_t seat = seat_of(ticket), cut_count = lane->segments[seat].token_count - row_count;
    sluice_sequence_truncate(heir->sequence, heir->done_count + row_count);
    lane->row_count -= cut_count;
    if (lane->has_begun)
        pass_shorten(&lane->pass, cut_count);
    put(scheduler, lane, seat, heir, row_count);
    ticket->lane = NULL;
    lane->parked_ns = 0;
}

void lanes_pause(sluice_scheduler *scheduler)
{
    if (scheduler->current)
        pager_end_pass(scheduler->model->pager);
    scheduler->current = NULL;
}

/* Returns how many tickets the lane had, which its list still holds. */
static uint32_t vacate(sluice_scheduler *scheduler, struct lane *lane)
{
    uint32_t count = lane->ticket_count;
    if (lane == &scheduler->lanes[LANE_MAIN])
        batch_repay(scheduler->model, lane->pass.work);
    if (lane == scheduler->current)
        lanes_pause(scheduler);
    for (uint32_t seat = 0; seat < count; seat++)
        lane->tickets[seat]->lane = NULL;
    lane->ticket_count = lane->row_count = 0;
    lane->busy_ns = lane->parked_ns = 0;
    lane->has_begun = false;
    return count;
}

void lane_give_up(sluice_scheduler *scheduler, struct lane *lane)
{
    for (uint32_t seat = 0, count = vacate(scheduler, lane); seat < count; seat++) {
        struct ticket *ticket = lane->tickets[seat];
        sluice_sequence_truncate(ticket->sequence, ticket->done_count);
        outlook_note(scheduler, ticket, false);
        if (ticket->is_withdrawn || ticket->sequence->table.trail.now.length < ticket->done_count)
            ticket_retire(scheduler, ticket);
    }
}

bool lane_may_yield(const struct lane *lane)
{
    return lane->parked_ns && clock_ns() - lane->parked_ns >= MIN(lane->busy_ns / 10, GRACE_LIMIT_NS);
}

static bool is_deserted(const struct lane *lane)
{
    for (uint32_t seat = 0; seat < lane->ticket_count; seat++)
        if (!lane->tickets[seat]->is_withdrawn)
            return false;
    return lane->ticket_count > 0;
}

void lanes_park_deserted(sluice_scheduler *scheduler)
{
    for (struct lane *lane = scheduler->lanes; lane < scheduler->lanes + LANE_COUNT; lane++) {
        if (!is_deserted(lane))
            continue;
        for (uint32_t seat = 0; !lane->parked_ns && seat < lane->ticket_count; seat++)
            keep_present_state(scheduler, lane->tickets[seat]);
        lane->parked_ns = lane->parked_ns ? lane->parked_ns : clock_ns();
        bool has_lapsed = clock_ns() - lane->parked_ns > MAX(lane->busy_ns, LEAST_PARKING_NS);
        if (lane->is_step || !lane->has_begun || (has_lapsed && count_tickets(scheduler, runs) > 0))
            lane_give_up(scheduler, lane);
    }
}

/* Whose tokens were at fault shows once each has a pass to itself, without drafts. */
static void fail(sluice_scheduler *scheduler, struct lane *lane, status result, const struct error *error)
{
    uint32_t count = lane->ticket_count;
    bool had_drafts = lane->speculates && scheduler->model->speculation.venture.count > 0;
    lane_give_up(scheduler, lane);
    for (uint32_t seat = 0; seat < count; seat++)
        lane->tickets[seat]->is_suspect = true;
    if (count == 1 && !had_drafts)
        ticket_end(scheduler, lane->tickets[0], result, error);
}

static void take_in(sluice_scheduler *scheduler, struct ticket *ticket, const struct segment *segment, bool is_step)
{
    memcpy(ticket->sequence->tokens + ticket->done_count, segment->tokens, segment->token_count * sizeof(int32_t));
    ticket->done_count += segment->token_count;
    ticket->is_suspect = false;
    if (!is_step) {
        prefixes_keep(scheduler->prefixes, ticket->sequence, ticket->done_count);
        keep_marked_stops(scheduler, ticket);
    }
    trail_arrive(&ticket->sequence->table.trail);
    if (is_step) {
        scheduler->model->decoded_count += segment->token_count;
        return;
    }
    outlook_note(scheduler, ticket, false);
    ticket->turn_ended_ns = clock_ns();
    pthread_mutex_lock(&scheduler->mutex);
    scheduler->prefilled_count += segment->token_count;
    pthread_mutex_unlock(&scheduler->mutex);
}

static void deliver(sluice_scheduler *scheduler, struct lane *lane, double seconds)
{
    struct error error;
    error.message[0] = '\0';
    for (uint32_t seat = 0, count = vacate(scheduler, lane); seat < count; seat++) {
        struct ticket *ticket = lane->tickets[seat];
        struct segment *segment = &lane->segments[seat];
        status result = lane->speculates ? drafts_verify(scheduler, ticket, segment, seconds, &error) : OK;
        take_in(scheduler, ticket, segment, lane->is_step);
        if (!lane->speculates && tokens_left(ticket) == 0) {
            ticket_enter(scheduler, ticket, SLUICE_DECODING);
            result = segment->logits ? ticket_advance(scheduler, ticket, segment->logits, &error) : OK;
        }
        if (tokens_left(ticket) == 0)
            ticket_end(scheduler, ticket, result, &error);
    }
}

static void note_outlooks(sluice_scheduler *scheduler, struct lane *lane, bool layer_begins)
{
    for (uint32_t seat = 0; seat < lane->ticket_count; seat++)
        outlook_note(scheduler, lane->tickets[seat], layer_begins);
}

static void learn_from_layer(sluice_scheduler *scheduler, const struct lane *lane, double seconds, double wait_s)
{
    double layer_count = lane->pass.shape->layer_count;
    recent_rate_add(&scheduler->prefill_rate, lane->row_count / layer_count, seconds);
    if (!pass_has_layers_left(&lane->pass))
        return; /* the last does less */
    pthread_mutex_lock(&scheduler->mutex);
    prefill_learn(&scheduler->costs, lane->tickets[0]->done_count, lane->row_count, seconds * layer_count,
                  wait_s * layer_count);
    pthread_mutex_unlock(&scheduler->mutex);
}

static void learn_from_step(sluice_scheduler *scheduler, const struct lane *lane, double seconds, double wait_s)
{
    uint32_t draft_count = lane->segments->earlier_count; /* which count once they are right */
    recent_rate_add(&scheduler->decode_rate, lane->row_count - draft_count, seconds);
    bool can_thrash = scheduler->answer_count > 1 && scheduler->costs.absent_bytes > 0;
    bool lacks_rows = !scheduler->turns.is_apart && lane->ticket_count < scheduler->answer_count;
    if ((can_thrash && turns_note_step(&scheduler->turns, lane->ticket_count, seconds, wait_s)) || lacks_rows)
        for (uint32_t seat = 0; seat < lane->ticket_count; seat++)
            lane->tickets[seat]->turn_ended_ns = clock_ns();
}

static status compute(sluice_scheduler *scheduler, struct lane *lane, uint64_t start_ns, struct error *error)
{
    struct pass *pass = &lane->pass;
    if (scheduler->current != lane) {
        lanes_pause(scheduler);
        pager_begin_pass(pass->pager, lane->row_count - lane->segments->earlier_count); /* drafts make no batch */
        scheduler->current = lane;
    }
    if (!lane->has_begun)
        TRY(pass_begin(pass, lane->segments, lane->ticket_count, error));
    lane->has_begun = true;
    do {
        TRY(pass_run_layer(pass, error));
        if (lane->speculates) {
            speculation_mind(&scheduler->model->speculation, pass, lane->segments, seconds_since(start_ns),
                             (double)pass->wait_ns * 1e-9);
            lane->row_count = lane->segments->token_count;
        }
    } while (lane->is_step && pass_has_layers_left(pass) && !is_deserted(lane) && !scheduler->is_stopping);
    /* A card's time and failures are this pass's, and not the next one's. */
    return pass_has_layers_left(pass) ? pass->backend->ops->wait(pass->backend, error) : pass_finish(pass, error);
}

void lane_run(sluice_scheduler *scheduler, struct lane *lane)
{
    uint64_t entry_ns = clock_ns();
    if (!lane->has_begun)
        drafts_join(scheduler, lane);
    note_outlooks(scheduler, lane, true);
    struct error error;
    lane->pass.wait_ns = lane->pass.experts_ns = 0;
    sluice_stats before = model_counts(scheduler->model);
    uint64_t start_ns = clock_ns();
    status result = compute(scheduler, lane, start_ns, &error);
    uint64_t busy_ns = clock_ns() - start_ns;
    lane->busy_ns += busy_ns;
    lane->served_ns += busy_ns;
    scheduler->model->pass.wait_ns += lane->pass.wait_ns;
    if (lane->is_step)
        scheduler->model->decode_read_bytes += model_counts(scheduler->model).read_bytes - before.read_bytes;
    if (result != OK) {
        fail(scheduler, lane, result, &error);
        return;
    }
    bool is_finished = !pass_has_layers_left(&lane->pass);
    double seconds = (double)busy_ns * 1e-9, wait_s = (double)lane->pass.wait_ns * 1e-9;
    if (!lane->is_step)
        learn_from_layer(scheduler, lane, seconds, wait_s);
    else if (is_finished)
        learn_from_step(scheduler, lane, seconds, wait_s);
    if (is_finished)
        deliver(scheduler, lane, seconds);
    else
        note_outlooks(scheduler, lane, false);
    if (is_finished && lane->is_step)
        gauges_note_step(scheduler, &lane->pass, before, seconds, seconds_since(entry_ns));
}
