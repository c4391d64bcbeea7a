/* Where other threads meet the scheduler's. */
#include <stdlib.h>
#include <string.h>

#include "engine/scheduler/parts.h"
#include "io/clock.h"

static void ring(sluice_scheduler *scheduler)
{
    scheduler->has_news = true;
    pthread_cond_signal(&scheduler->news);
}

void desk_wait(sluice_scheduler *scheduler, pthread_cond_t *bell, uint64_t wait_ns)
{
    uint64_t until_ns = clock_ns() + wait_ns;
    struct timespec until = {(time_t)(until_ns / 1000000000), (long)(until_ns % 1000000000)};
    pthread_cond_clockwait(bell, &scheduler->mutex, CLOCK_MONOTONIC, &until);
}

static struct ticket *ticket_create(sluice_scheduler *scheduler, struct job *job)
{
    uint32_t count = (uint32_t)job->prompt_count;
    struct ticket *ticket = calloc(1, sizeof *ticket);
    if (!ticket || !(ticket->tokens = malloc(count * sizeof *job->prompt))) {
        free(ticket);
        return NULL;
    }
    memcpy(ticket->tokens, job->prompt, count * sizeof *job->prompt);
    ticket->job = job;
    ticket->prompt_only = job->prompt_only;
    ticket->count = ticket->prompt_count = ticket->progress.prompt_tokens = count;
    ticket->progress.cached_tokens =
        (uint32_t)prefixes_match(scheduler->prefixes, job->prompt, count - !job->prompt_only);
    ticket->outlook.done_tokens = ticket->progress.cached_tokens;
    ticket->phase_ns[SLUICE_QUEUED] = clock_ns();
    return ticket;
}

/* With the mutex held. */
static status enqueue(sluice_scheduler *scheduler, struct ticket *ticket, struct arrival *arrival, struct error *error)
{
    struct ticket *_Atomic *end = &scheduler->first;
    uint32_t live_count = 0, parallel = scheduler->model->budget.parallel;
    for (; *end; end = &(*end)->next)
        live_count += is_live(*end);
    uint32_t ahead_count = (uint32_t)left_after(live_count + 1, parallel);
    if (ahead_count > scheduler->settings.queue_limit) {
        error_set(error, "The queue is full, with %u requests running or waiting. Try again later.", live_count);
        return BUSY;
    }
    uint32_t cached_count = ticket->progress.cached_tokens, fresh_count = ticket->count - cached_count;
    ticket->progress.number = ++scheduler->ticket_count;
    ticket->rank = scheduler->prefilled_count + fresh_count; /* so a short prompt goes first, but not for ever */
    ticket->outlook.left_s = prefill_seconds(&scheduler->costs, cached_count, fresh_count);
    ticket->job->ticket = ticket;
    *end = ticket;
    ring(scheduler);
    *arrival = (struct arrival){.ahead_count = ahead_count,
                                .alone_s = ticket->outlook.left_s,
                                .is_loading = scheduler->status.state == SLUICE_LOADING};
    outlook_read(scheduler, ticket, &arrival->progress);
    return OK;
}

status scheduler_submit(sluice_scheduler *scheduler, struct job *job, struct error *error)
{
    if (job->prompt_count == 0)
        return MISUSE(error, "The prompt is empty. Give at least one token.");
    if (sequence_check_tokens(scheduler->model, 0, job->prompt, job->prompt_count, error) != OK)
        return MISUSED;
    struct ticket *ticket = ticket_create(scheduler, job);
    if (!ticket)
        return FAIL_NO_MEMORY(error);

    struct arrival arrival;
    pthread_mutex_lock(&scheduler->mutex);
    status result = enqueue(scheduler, ticket, &arrival, error);
    pthread_mutex_unlock(&scheduler->mutex);

    if (result != OK) {
        free(ticket->tokens);
        free(ticket);
    } else if (scheduler->settings.logs_progress) {
        outlook_log_arrival(&arrival);
    }
    return result;
}

void scheduler_withdraw(sluice_scheduler *scheduler, struct job *job)
{
    pthread_mutex_lock(&scheduler->mutex);
    while (job->ticket && scheduler->called == job->ticket)
        pthread_cond_wait(&scheduler->call_ended, &scheduler->mutex);
    if (job->ticket)
        job->ticket->is_withdrawn = true;
    job->ticket = NULL;
    ring(scheduler);
    pthread_mutex_unlock(&scheduler->mutex);
}

void scheduler_progress(sluice_scheduler *scheduler, const struct job *job, sluice_progress *progress)
{
    pthread_mutex_lock(&scheduler->mutex);
    if (job->ticket)
        outlook_read(scheduler, job->ticket, progress);
    pthread_mutex_unlock(&scheduler->mutex);
}

void ticket_enter(sluice_scheduler *scheduler, struct ticket *ticket, unsigned phase)
{
    if (phase <= ticket->progress.phase)
        return;
    bool ends_prefill = ticket->progress.phase < SLUICE_DECODING && phase >= SLUICE_DECODING;
    sluice_stats stats = ends_prefill ? sluice_get_stats(scheduler->model) : ticket->progress.after_prefill;
    uint64_t now_ns = clock_ns();
    pthread_mutex_lock(&scheduler->mutex);
    while (ticket->progress.phase < phase)
        ticket->phase_ns[++ticket->progress.phase] = now_ns;
    ticket->progress.after_prefill = stats;
    pthread_mutex_unlock(&scheduler->mutex);
}

/* Returns the job, which cannot be withdrawn until end_call(); NULL if it has been. */
static struct job *begin_call(sluice_scheduler *scheduler, const struct ticket *ticket)
{
    pthread_mutex_lock(&scheduler->mutex);
    struct job *job = ticket->is_withdrawn ? NULL : ticket->job;
    scheduler->called = job ? ticket : NULL;
    pthread_mutex_unlock(&scheduler->mutex);
    return job;
}

static void end_call(sluice_scheduler *scheduler)
{
    pthread_mutex_lock(&scheduler->mutex);
    scheduler->called = NULL;
    pthread_cond_broadcast(&scheduler->call_ended);
    pthread_mutex_unlock(&scheduler->mutex);
}

status ticket_advance(sluice_scheduler *scheduler, struct ticket *ticket, float *logits, struct error *error)
{
    struct job *job = begin_call(scheduler, ticket);
    if (!job)
        return OK;
    const int32_t *tokens = NULL;
    size_t count = job->ops->advance(job, ticket->sequence, logits, &tokens);
    status result = sequence_check_tokens(scheduler->model, ticket->count, tokens, count, error);
    for (size_t i = 0; result == OK && i < count; i++)
        ticket->tokens[ticket->count++] = tokens[i];
    end_call(scheduler);
    return result;
}

void ticket_end(sluice_scheduler *scheduler, struct ticket *ticket, status result, const struct error *error)
{
    ticket_retire(scheduler, ticket);
    free(ticket->tokens);
    ticket->tokens = NULL;
    ticket_enter(scheduler, ticket, SLUICE_ENDED);
    outlook_note_status(scheduler, true);
    struct job *job = begin_call(scheduler, ticket);
    if (job) {
        job->ops->end(job, result, error);
        end_call(scheduler);
    }
}

void ticket_free(sluice_scheduler *scheduler, struct ticket *ticket)
{
    pthread_mutex_lock(&scheduler->mutex);
    struct ticket *_Atomic *link = &scheduler->first;
    while (*link != ticket)
        link = &(*link)->next;
    *link = ticket->next;
    pthread_mutex_unlock(&scheduler->mutex);
    free(ticket->tokens);
    free(ticket);
}
