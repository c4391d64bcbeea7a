#include <stdlib.h>

#include "tools/chat/partner.h"
#include "tools/interrupt.h"
#include "tools/load.h"
#include "tools/report.h"

/* For the conversation in its several forms, the history, and the buffers of saved prefixes. */
#define RESERVED_BYTES (16 * MIB)

static const double PATIENCE_S = 0.05;

struct local {
    struct partner partner;
    const struct arguments *arguments;
    sluice_model *model;
    sluice_scheduler *scheduler;
};

static status follow(sluice_request *request, struct view *view, struct error *error)
{
    for (sluice_event event = {0}; event.kind != SLUICE_EVENT_END;) {
        TRY(interrupt_check(error));
        TRY(API(sluice_request_next(request, PATIENCE_S, &event, OUTER(error))));
        if (event.kind == SLUICE_EVENT_REASONING || event.kind == SLUICE_EVENT_TEXT) {
            enum voice voice = event.kind == SLUICE_EVENT_TEXT ? VOICE_TEXT : VOICE_REASONING;
            TRY(view_say(view, voice, event.text.bytes, event.text.size, error));
        }
        sluice_progress now = sluice_request_progress(request);
        if (now.phase == SLUICE_PREFILLING)
            view_progress(view, now.cached_tokens, now.prefilled_tokens, now.prompt_tokens);
    }
    return OK;
}

static struct figures figures_of(sluice_progress progress)
{
    return (struct figures){
        .prompt_tokens = progress.prompt_tokens,
        .cached_tokens = progress.cached_tokens,
        .output_tokens = progress.output_tokens,
        .prefill_tok_s =
            rate_of((double)left_after(progress.prefilled_tokens, progress.cached_tokens), progress.prefill_s),
        .decode_tok_s = rate_of((double)left_after(progress.output_tokens, 1), progress.decode_s),
        .is_cut_off = progress.finish == SLUICE_FINISH_LIMIT || progress.finish == SLUICE_FINISH_CONTEXT,
    };
}

static status answer(struct partner *partner, json_t *messages, unsigned attempt, struct view *view,
                     struct error *error)
{
    struct local *local = CONTAINER_OF(partner, struct local, partner);
    sluice_ask ask;
    TRY(ask_from_arguments(local->arguments, &ask, error));
    follow_advice(local->arguments, local->model, &ask.sampling);
    ask.sampling.seed += attempt;
    char *text = json_dumps(messages, JSON_COMPACT);
    ask.messages = text;
    sluice_request *request = NULL;
    status result =
        text ? API(sluice_request_create(local->model, &ask, &request, OUTER(error))) : FAIL_NO_MEMORY(error);
    free(text);
    TRY(result);
    result = API(sluice_request_start(request, local->scheduler, OUTER(error)));
    if (result == OK) {
        result = follow(request, view, error);
        view->figures = figures_of(sluice_request_progress(request));
    }
    sluice_request_free(request);
    return result;
}

static void close_local(struct partner *partner)
{
    struct local *local = CONTAINER_OF(partner, struct local, partner);
    if (local->scheduler)
        sluice_scheduler_stop(local->scheduler);
    sluice_close(local->model);
    free(local);
}

status local_open(const struct arguments *arguments, struct partner **partner, struct error *error)
{
    sluice_scheduling scheduling;
    TRY(scheduling_from_arguments(arguments, &scheduling, error));
    struct local *local = malloc(sizeof *local);
    if (!local)
        return FAIL_NO_MEMORY(error);
    *local = (struct local){.partner = {answer, close_local}, .arguments = arguments};
    *partner = &local->partner;
    TRY(open_model_for_requests(arguments, 1, RESERVED_BYTES, &local->model, error));
    TRY(load_model(local->model, error));
    TRY(API(sluice_scheduler_start(local->model, &scheduling, &local->scheduler, OUTER(error))));
    view_note("Loaded %s, with a context of %u tokens.", sluice_get_layout(local->model).name,
              sluice_context_tokens(local->model));
    return OK;
}
