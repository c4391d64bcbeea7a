/* Who runs, and who gets the context. Jobs start in order of arrival, and where the context runs short an earlier one
 * takes it from a later one. So the first always gets on, and the others only ever wait. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "engine/scheduler/parts.h"
#include "io/log.h"

/* Fewer shared tokens are not worth waiting for. */
enum { FEWEST_SHARED_TOKENS = 32 };

static uint32_t common_count(const struct ticket *a, const struct ticket *b)
{
    enum { STRIDE = 256 };
    uint32_t count = 0, most = MIN(a->count, b->count);
    while (count + STRIDE <= most && memcmp(a->tokens + count, b->tokens + count, STRIDE * sizeof *a->tokens) == 0)
        count += STRIDE;
    while (count < most && a->tokens[count] == b->tokens[count])
        count++;
    return count;
}

/* Logits come only from a token that is computed. */
static uint32_t reusable_count(const struct ticket *ticket)
{
    return ticket->count - !ticket->prompt_only;
}

static uint32_t cached_count(sluice_scheduler *scheduler, const struct ticket *ticket)
{
    return (uint32_t)prefixes_match(scheduler->prefixes, ticket->tokens, reusable_count(ticket));
}

static bool is_waiting(const struct ticket *ticket)
{
    return is_live(ticket) && !ticket->is_running;
}

/* A parked pass keeps its place and its room for the retry. */
static bool has_place(const struct ticket *ticket)
{
    return runs(ticket) || (ticket->lane && !lane_may_yield(ticket->lane));
}

static bool has_free_place(const sluice_scheduler *scheduler, bool (*takes_one)(const struct ticket *))
{
    return count_tickets(scheduler, takes_one) < scheduler->model->budget.parallel;
}

static void set_sequence(sluice_scheduler *scheduler, struct ticket *ticket, sluice_sequence *sequence)
{
    ticket->sequence = sequence;
    pthread_mutex_lock(&scheduler->mutex);
    ticket->is_running = sequence != NULL;
    pthread_mutex_unlock(&scheduler->mutex);
}

void ticket_retire(sluice_scheduler *scheduler, struct ticket *ticket)
{
    if (!ticket->sequence)
        return;
    if (ticket->done_count > 0)
        prefixes_keep(scheduler->prefixes, ticket->sequence, ticket->done_count);
    keep_present_state(scheduler, ticket);
    sluice_sequence_free(ticket->sequence);
    set_sequence(scheduler, ticket, NULL);
}

/* Makes room for all the tokens that the job can add, or ends it. */
static bool widen(sluice_scheduler *scheduler, struct ticket *ticket)
{
    int32_t *tokens = realloc(ticket->tokens, scheduler->model->budget.context_tokens * sizeof *tokens);
    if (tokens) {
        ticket->tokens = tokens;
        return true;
    }
    struct error error;
    ticket_end(scheduler, ticket, FAIL_NO_MEMORY(&error), &error);
    return false;
}

/* The prompt has left all earlier ones after `shared_count` tokens. */
static void choose_marks(const sluice_scheduler *scheduler, struct ticket *ticket, size_t shared_count)
{
    if (has_states(scheduler))
        ticket->marks = marks_choose(scheduler->model->tokenizer, ticket->tokens, ticket->prompt_count,
                                     ticket->done_count, (uint32_t)shared_count);
}

static void note_start(sluice_scheduler *scheduler, struct ticket *ticket)
{
    outlook_note(scheduler, ticket, false);
    pthread_mutex_lock(&scheduler->mutex);
    if (ticket->progress.phase == SLUICE_QUEUED)
        ticket->progress.cached_tokens = (uint32_t)ticket->outlook.done_tokens;
    pthread_mutex_unlock(&scheduler->mutex);
    ticket_enter(scheduler, ticket, SLUICE_PREFILLING);
}

/* How many rows of a withdrawn ticket's pass `heir` should take over. Its last rows can be cut off, but a request that
 * shares only a little must not spoil it for the retry. */
static uint32_t inheritable_rows(sluice_scheduler *scheduler, const struct ticket *ticket, const struct ticket *heir)
{
    const struct lane *lane = ticket->lane;
    uint32_t all = segment_of(ticket)->token_count;
    uint32_t rows = cuttable_rows(scheduler, ticket,
                                  (uint32_t)MIN(all, left_after(common_count(ticket, heir), ticket->done_count)));
    bool is_last = lane->tickets[lane->ticket_count - 1] == ticket;
    if (rows < (is_last ? all - all / 4 : all))
        return 0;
    uint64_t worth = ticket->done_count + (uint64_t)rows * lane->pass.next_layer / lane->pass.shape->layer_count;
    return worth >= cached_count(scheduler, heir) ? rows : 0;
}

static void find_heir(sluice_scheduler *scheduler, struct ticket *ticket)
{
    EACH_TICKET (scheduler, heir) {
        uint32_t rows = is_waiting(heir) && !heir->is_suspect ? inheritable_rows(scheduler, ticket, heir) : 0;
        if (rows == 0 || !widen(scheduler, heir))
            continue;
        heir->done_count = ticket->done_count;
        heir->shareable_count = ticket->shareable_count;
        choose_marks(scheduler, heir, 0);
        set_sequence(scheduler, heir, ticket->sequence);
        set_sequence(scheduler, ticket, NULL);
        lane_hand_over(scheduler, ticket, heir, rows);
        note_start(scheduler, heir);
        if (scheduler->settings.logs_progress)
            log_line("Request %" PRIu64 " goes on where request %" PRIu64 " was cancelled, with %u tokens done.",
                     heir->progress.number, ticket->progress.number, heir->progress.cached_tokens);
        return;
    }
}

/* How many of the ticket's tokens a running job will have made reusable; 0 if it has little to add to that. */
static uint32_t coming_count(const sluice_scheduler *scheduler, struct ticket *leader, const struct ticket *ticket)
{
    if (leader->progress.phase == SLUICE_DECODING && tokens_left(leader) < FEWEST_SHARED_TOKENS)
        return 0;
    uint32_t common = common_count(leader, ticket);
    if (has_states(scheduler))
        return await_snapshot(leader, MIN(common, reusable_count(ticket)));
    return common < leader->done_count + FEWEST_SHARED_TOKENS ? 0 : common;
}

/* Whether a running job is about to compute so much of this prompt that it is better to wait for that. A short prompt
 * does not wait for the whole of a long one. */
static bool should_follow(sluice_scheduler *scheduler, const struct ticket *ticket)
{
    EACH_TICKET (scheduler, leader) {
        uint32_t coming = runs(leader) ? coming_count(scheduler, leader, ticket) : 0;
        uint64_t gain = coming ? left_after(coming, cached_count(scheduler, ticket)) : 0;
        if (gain >= FEWEST_SHARED_TOKENS && (4 * gain >= tokens_left(leader) || gain > short_prompt_tokens(scheduler)))
            return true;
    }
    return false;
}

/* The blocks of the ticket's tokens that no job with a place holds, of those before `end`; and one to grow into. */
static uint32_t own_blocks(const sluice_scheduler *scheduler, const struct ticket *ticket, const struct ticket *end)
{
    uint32_t shared_count = 0;
    for (const struct ticket *other = scheduler->first; other && other != end; other = other->next) {
        uint32_t common = has_place(other) ? common_count(other, ticket) : 0;
        shared_count = MAX(shared_count, MIN(common, other->done_count));
    }
    return kv_blocks_for(ticket->count) - MIN(shared_count, ticket->shareable_count) / KV_BLOCK_POSITIONS + 1;
}

/* Prefixes do not count, as they make way. */
static bool has_room(const sluice_scheduler *scheduler, const struct ticket *ticket)
{
    uint32_t block_count = 0;
    EACH_TICKET (scheduler, other)
        block_count += has_place(other) ? own_blocks(scheduler, other, other) : 0;
    return block_count == 0 || block_count + own_blocks(scheduler, ticket, NULL) <= scheduler->model->kv.block_limit;
}

static bool drop_parked_pass(sluice_scheduler *scheduler)
{
    for (struct lane *lane = scheduler->lanes; lane < scheduler->lanes + LANE_COUNT; lane++) {
        if (lane_may_yield(lane)) {
            lane_give_up(scheduler, lane);
            return true;
        }
    }
    return false;
}

static bool others_are_running(const sluice_scheduler *scheduler, const struct ticket *ticket)
{
    EACH_TICKET (scheduler, other)
        if (other != ticket && other->is_running)
            return true;
    return false;
}

/* Returns false if others have the room that its saved prefix needs. Computing that again would need as much. */
static bool restore(sluice_scheduler *scheduler, struct ticket *ticket)
{
    size_t shared_count;
    bool fits;
    do
        fits = prefixes_restore(scheduler->prefixes, ticket->tokens, reusable_count(ticket), ticket->sequence,
                                &shared_count);
    while (!fits && drop_parked_pass(scheduler));
    if (!fits && others_are_running(scheduler, ticket))
        return false;
    ticket->done_count = ticket->sequence->table.length;
    choose_marks(scheduler, ticket, shared_count);
    return true;
}

/* Returns false if the ticket has to wait on. */
static bool start(sluice_scheduler *scheduler, struct ticket *ticket)
{
    if (!widen(scheduler, ticket))
        return true;
    sluice_error error;
    sluice_sequence *sequence;
    status result = (status)sluice_sequence_create(scheduler->model, &sequence, &error);
    if (result == OK) {
        ticket->done_count = 0;
        set_sequence(scheduler, ticket, sequence);
        if (!restore(scheduler, ticket)) {
            ticket_retire(scheduler, ticket);
            return false;
        }
        note_start(scheduler, ticket);
    }
    if (result != OK || tokens_left(ticket) == 0)
        ticket_end(scheduler, ticket, result, inner_error(&error));
    return true;
}

void admit_jobs(sluice_scheduler *scheduler)
{
    EACH_TICKET (scheduler, ticket)
        if (ticket->is_withdrawn && ticket->lane && !ticket->lane->is_step && has_free_place(scheduler, runs))
            find_heir(scheduler, ticket);

    EACH_TICKET (scheduler, ticket) {
        if (!is_waiting(ticket))
            continue;
        if (!has_free_place(scheduler, has_place))
            return;
        if (should_follow(scheduler, ticket))
            continue;
        ticket->shareable_count = has_states(scheduler) ? cached_count(scheduler, ticket) : UINT32_MAX;
        if (!has_room(scheduler, ticket) || !start(scheduler, ticket))
            return;
    }
}

static bool set_back_last_job(sluice_scheduler *scheduler, const struct ticket *claimant)
{
    struct ticket *last = NULL;
    for (struct ticket *ticket = claimant->next; ticket; ticket = ticket->next)
        last = ticket->is_running && !ticket->lane ? ticket : last;
    if (!last)
        return false;
    if (scheduler->settings.logs_progress)
        log_line("Request %" PRIu64 " waits, as the context is full. A larger --ctx would let it go on.",
                 last->progress.number);
    ticket_retire(scheduler, last);
    return true;
}

/* Takes both blocks and states, or neither, at the cost of prefixes. */
static status claim(sluice_scheduler *scheduler, struct ticket *ticket, uint32_t row_count, bool is_step,
                    struct error *error)
{
    while (!kv_table_extend(&ticket->sequence->table, row_count))
        if (!prefixes_make_room(scheduler->prefixes))
            return sequence_lacks_blocks(scheduler->model, error);
    if (open_trail(scheduler, ticket, row_count, is_step))
        return OK;
    sluice_sequence_truncate(ticket->sequence, ticket->done_count);
    return sequence_lacks_states(scheduler->model, error);
}

bool claim_context(sluice_scheduler *scheduler, struct ticket *ticket, uint32_t row_count, bool is_step)
{
    struct error error;
    do {
        if (claim(scheduler, ticket, row_count, is_step, &error) == OK)
            return true;
    } while (drop_parked_pass(scheduler) || set_back_last_job(scheduler, ticket));

    if (!others_are_running(scheduler, ticket))
        ticket_end(scheduler, ticket, FAILED, &error);
    return false;
}
