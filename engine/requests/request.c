/* The request functions of sluice.h: a brief, run as a job of the scheduler. */
#include <stdlib.h>

#include "engine/requests/generation.h"
#include "engine/scheduler/job.h"

struct sluice_request {
    sluice_model *model;
    struct brief brief;
    struct job job;
    struct event_queue events;

    /* The scheduler's thread has these to itself. */
    struct generation generation;
    status result;
    struct error error;

    pthread_mutex_t lock;        /* over the rest; never held while the scheduler is called */
    sluice_scheduler *scheduler; /* NULL until it is started */
    sluice_progress counts;
};

static void publish_counts(sluice_request *request)
{
    pthread_mutex_lock(&request->lock);
    request->counts = request->generation.counts;
    pthread_mutex_unlock(&request->lock);
}

static size_t advance(struct job *job, const sluice_sequence *sequence, float *logits, const int32_t **tokens)
{
    sluice_request *request = CONTAINER_OF(job, sluice_request, job);
    struct generation *generation = &request->generation;
    request->result = generation_step(generation, sequence, logits, &request->error);
    publish_counts(request);
    *tokens = (const int32_t *)(const void *)generation->batch.bytes;
    return request->result == OK && !generation->counts.finish ? generation->batch.size / sizeof **tokens : 0;
}

static void end(struct job *job, status result, const struct error *error)
{
    sluice_request *request = CONTAINER_OF(job, sluice_request, job);
    if (result == OK && job->prompt_only)
        request->generation.counts.finish = SLUICE_FINISH_LIMIT;
    request->generation.counts.phase = SLUICE_ENDED;
    publish_counts(request);
    if (result == OK)
        event_queue_close(&request->events, request->result, &request->error);
    else
        event_queue_close(&request->events, result, error);
}

static status prepare(sluice_request *request, sluice_model *model, const sluice_ask *ask, struct error *error)
{
    static const struct job_ops ops = {advance, end};
    request->model = model;
    pthread_mutex_init(&request->lock, NULL);
    event_queue_init(&request->events);
    TRY(brief_read(&request->brief, model, ask, error));
    request->job = (struct job){
        .ops = &ops,
        .prompt = request->brief.tokens,
        .prompt_count = request->brief.token_count,
        .prompt_only = ask->prompt_only,
    };
    return generation_init(&request->generation, model, &request->brief, &ask->sampling, &request->events, error);
}

sluice_status sluice_request_create(sluice_model *model, const sluice_ask *ask, sluice_request **request,
                                    sluice_error *error)
{
    *request = calloc(1, sizeof **request);
    status result = *request ? prepare(*request, model, ask, inner_error(error)) : FAIL_NO_MEMORY(inner_error(error));
    if (result != OK) {
        sluice_request_free(*request);
        *request = NULL;
    }
    return (sluice_status)result;
}

void sluice_request_free(sluice_request *request)
{
    if (!request)
        return;
    if (request->scheduler)
        scheduler_withdraw(request->scheduler, &request->job);
    generation_free(&request->generation);
    event_queue_free(&request->events);
    brief_free(&request->brief);
    pthread_mutex_destroy(&request->lock);
    free(request);
}

sluice_text sluice_request_prompt(const sluice_request *request)
{
    struct span text = buffer_span(&request->brief.prompt.rendered.text);
    return (sluice_text){text.size ? text.bytes : "", text.size};
}

static status start(sluice_request *request, sluice_scheduler *scheduler, struct error *error)
{
    size_t prompt_count = request->job.prompt_count;
    if (request->scheduler)
        return MISUSE(error, "sluice_request_start() was called twice. Create another request.");
    if (prompt_count == sluice_context_tokens(request->model))
        return MISUSE(error, "The prompt's %zu tokens leave no room in the context. Shorten it, or raise --ctx.",
                      prompt_count);
    if (sluice_check_length(request->model, prompt_count, (sluice_error *)(void *)error) != SLUICE_OK)
        return MISUSED;
    TRY(scheduler_submit(scheduler, &request->job, error));
    pthread_mutex_lock(&request->lock);
    request->scheduler = scheduler;
    pthread_mutex_unlock(&request->lock);
    return OK;
}

sluice_status sluice_request_start(sluice_request *request, sluice_scheduler *scheduler, sluice_error *error)
{
    return (sluice_status)start(request, scheduler, inner_error(error));
}

sluice_status sluice_request_next(sluice_request *request, double seconds, sluice_event *event, sluice_error *error)
{
    if (!request->scheduler)
        return (sluice_status)MISUSE(inner_error(error), "The request is not running. Call sluice_request_start().");
    return (sluice_status)event_queue_next(&request->events, seconds, event, inner_error(error));
}

sluice_progress sluice_request_progress(sluice_request *request)
{
    pthread_mutex_lock(&request->lock);
    sluice_progress progress = request->counts;
    sluice_scheduler *scheduler = request->scheduler;
    pthread_mutex_unlock(&request->lock);

    bool has_ended = progress.phase == SLUICE_ENDED;
    progress.prompt_tokens = (uint32_t)request->job.prompt_count;
    progress.wait_s = -1;
    if (scheduler)
        scheduler_progress(scheduler, &request->job, &progress);
    if (has_ended)
        progress.phase = SLUICE_ENDED;
    return progress;
}
