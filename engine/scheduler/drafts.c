/* The drafts in the step of an answer that has it to itself. Several answers in a step already share its reads. */
#include <string.h>

#include "engine/scheduler/parts.h"
#include "io/clock.h"

/* A head sees only the end of a long prompt, as the last layer's experts are otherwise spared. */
enum { WATCHED_PROMPT_TOKENS = 1024 };

static void follow(sluice_scheduler *scheduler, const struct ticket *ticket)
{
    if (scheduler->followed_number != ticket->progress.number)
        speculation_forget(&scheduler->model->speculation);
    scheduler->followed_number = ticket->progress.number;
}

static status show_head(void *context, struct pass *pass, struct error *error)
{
    sluice_scheduler *scheduler = context;
    const struct ticket *ticket = CONTAINER_OF(pass, struct lane, pass)->tickets[0];
    uint32_t end = ticket->done_count + pass->row_count;
    uint32_t first = MAX(ticket->done_count, (uint32_t)left_after(ticket->prompt_count, WATCHED_PROMPT_TOKENS));
    if (first >= end || ticket->is_withdrawn)
        return OK;
    follow(scheduler, ticket);
    struct watched_rows rows = {first - ticket->done_count, end - first, first, ticket->tokens, ticket->count};
    return drafter_watch(scheduler->model->speculation.drafter, pass, rows, error);
}

static bool head_watches(const sluice_scheduler *scheduler, const struct lane *lane)
{
    const struct drafter *drafter = scheduler->model->speculation.drafter;
    const struct ticket *ticket = lane->tickets[0];
    if (!drafter || !drafter_is_head(drafter) || ticket->prompt_only)
        return false;
    return lane->is_step || (count_tickets(scheduler, runs) == 1 &&
                             ticket->done_count + lane->row_count + WATCHED_PROMPT_TOKENS > ticket->prompt_count);
}

void drafts_join(sluice_scheduler *scheduler, struct lane *lane)
{
    struct speculation *speculation = &scheduler->model->speculation;
    struct ticket *ticket = lane->tickets[0];
    bool is_alone = speculation->limit > 0 && lane->ticket_count == 1;
    if (is_alone && head_watches(scheduler, lane))
        lane->pass.onlooker = (struct onlooker){show_head, scheduler};
    lane->speculates = is_alone && lane->is_step && lane->segments->logits;
    if (!lane->speculates)
        return;

    /* A draft that is wrong may be at fault for a failure, so the next try has none. */
    uint32_t spare_rows = ticket->is_suspect ? 0 : (uint32_t)left_after(lane->row_limit, lane->row_count);
    uint32_t room = speculation_room(scheduler->model, ticket->count, spare_rows);
    follow(scheduler, ticket);
    lanes_pause(scheduler); /* a head makes passes of its own in the model's pager */
    uint64_t start_ns = clock_ns(), read_bytes = model_counts(scheduler->model).read_bytes;
    free_draft_states(scheduler, speculation_draft(speculation, ticket->tokens, ticket->count, room));
    recent_rate_add(&scheduler->decode_rate, 0, seconds_since(start_ns));
    scheduler->model->decode_read_bytes += model_counts(scheduler->model).read_bytes - read_bytes;
    lane->row_count += speculation_join(scheduler->model, lane->segments, ticket->tokens + ticket->count);
}

status drafts_verify(sluice_scheduler *scheduler, struct ticket *ticket, struct segment *segment, double seconds,
                     struct error *error)
{
    sluice_sequence *sequence = ticket->sequence;
    uint32_t draft_count = segment->earlier_count, own_end = ticket->count, right_count = 0;
    memcpy(sequence->tokens + ticket->done_count, segment->tokens, segment->token_count * sizeof(int32_t));
    status result;
    for (;; right_count++) {
        uint32_t length = own_end + right_count;
        sequence->doubted_count = draft_count - right_count;
        result = ticket_advance(
            scheduler, ticket, segment->logits + (size_t)right_count * sluice_vocabulary_size(scheduler->model), error);
        if (right_count == draft_count || ticket->count != length + 1 ||
            ticket->tokens[length] != sequence->tokens[length])
            break;
    }
    sequence->doubted_count = 0;
    speculation_settle(&scheduler->model->speculation, segment, right_count, seconds);
    recent_rate_add(&scheduler->decode_rate, right_count, 0);
    pthread_mutex_lock(&scheduler->mutex);
    ticket->progress.drafted_tokens += draft_count;
    ticket->progress.accepted_tokens += right_count;
    pthread_mutex_unlock(&scheduler->mutex);
    return result;
}
