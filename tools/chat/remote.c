#include <stdlib.h>
#include <string.h>

#include "io/clock.h"
#include "io/log.h"
#include "tools/chat/client.h"
#include "tools/chat/partner.h"
#include "tools/chat/wishes.h"
#include "tools/same_model.h"

#define ROUTE "/v1/chat/completions"

static const double PROBE_S = 2; /* for what may never be answered */
static const double WATCH_PERIOD_S = 0.5;

struct remote {
    struct partner partner;
    const struct arguments *arguments;
    struct client client;
};

struct stream {
    const struct client *client;
    struct view *view;
    bool has_begun, is_finished;
    uint64_t number; /* of the request in the server's /status; 0 until it is known */
    uint64_t watched_ns;
};

static status say(struct view *view, enum voice voice, const json_t *text, struct error *error)
{
    return view_say(view, voice, json_string_value(text), json_string_length(text), error);
}

static uint64_t count_at(const json_t *object, const char *key)
{
    json_int_t count = json_integer_value(json_object_get(object, key));
    return (uint64_t)MAX(count, 0);
}

static void note_figures(struct figures *figures, const json_t *usage, const json_t *timings)
{
    if (json_is_object(usage)) {
        figures->prompt_tokens = count_at(usage, "prompt_tokens");
        figures->cached_tokens = count_at(json_object_get(usage, "prompt_tokens_details"), "cached_tokens");
        figures->output_tokens = count_at(usage, "completion_tokens");
    }
    if (json_is_object(timings)) {
        figures->prefill_tok_s = json_number_value(json_object_get(timings, "prompt_per_second"));
        figures->decode_tok_s = json_number_value(json_object_get(timings, "predicted_per_second"));
    }
}

static status on_chunk(void *context, const json_t *chunk, struct error *error)
{
    struct stream *stream = context;
    TRY(client_check(chunk, error));
    stream->has_begun = true;
    note_figures(&stream->view->figures, json_object_get(chunk, "usage"), json_object_get(chunk, "timings"));
    const json_t *choice = json_array_get(json_object_get(chunk, "choices"), 0);
    const json_t *delta = json_object_get(choice, "delta");
    const char *reason = json_string_value(json_object_get(choice, "finish_reason"));
    if (reason) {
        stream->is_finished = true;
        stream->view->figures.is_cut_off = strcmp(reason, "length") == 0;
    }
    TRY(say(stream->view, VOICE_REASONING, json_object_get(delta, "reasoning_content"), error));
    return say(stream->view, VOICE_TEXT, json_object_get(delta, "content"), error);
}

/* Ours is the latest when its stream begins. */
static uint64_t latest_number(const json_t *requests)
{
    uint64_t latest = 0;
    for (size_t i = 0; i < json_array_size(requests); i++) {
        const json_t *request = json_array_get(requests, i);
        const char *route = json_string_value(json_object_get(request, "route"));
        if (route && strcmp(route, ROUTE) == 0)
            latest = MAX(latest, count_at(request, "number"));
    }
    return latest;
}

/* The stream tells nothing of the prefill, so this asks. An answer goes on without it. */
static status watch_prompt(void *context, struct error *error)
{
    struct stream *stream = context;
    if (!stream->has_begun || stream->view->piece_count > 0 || seconds_since(stream->watched_ns) < WATCH_PERIOD_S)
        return OK;
    struct call call = {.route = "/status", .timeout_s = PROBE_S};
    client_call(stream->client, &call, error);
    stream->watched_ns = clock_ns();
    const json_t *requests = json_object_get(call.reply, "requests");
    if (stream->number == 0)
        stream->number = latest_number(requests);
    for (size_t i = 0; i < json_array_size(requests); i++) {
        const json_t *request = json_array_get(requests, i);
        if (count_at(request, "number") == stream->number && count_at(request, "output_tokens") == 0)
            view_progress(stream->view, count_at(request, "cached_tokens"), count_at(request, "prefilled_tokens"),
                          count_at(request, "prompt_tokens"));
    }
    json_decref(call.reply);
    return OK;
}

static status answer(struct partner *partner, json_t *messages, unsigned attempt, struct view *view,
                     struct error *error)
{
    struct remote *remote = CONTAINER_OF(partner, struct remote, partner);
    json_t *body = wishes_body(remote->arguments, messages, attempt);
    struct stream stream = {.client = &remote->client, .view = view};
    struct call call = {
        .route = ROUTE, .body = body, .on_event = on_chunk, .on_idle = watch_prompt, .context = &stream};
    status result = body ? client_call(&remote->client, &call, error) : FAIL_NO_MEMORY(error);
    json_decref(call.reply);
    json_decref(body);
    if (result == OK && !stream.is_finished)
        return FAIL(error, "The server ended the answer early. See its log, and try again.");
    return result;
}

static void close_remote(struct partner *partner)
{
    struct remote *remote = CONTAINER_OF(partner, struct remote, partner);
    client_close(&remote->client);
    free(remote);
}

static status probe(const struct client *client, const char *model, bool *fits, struct error *error)
{
    struct call call = {.route = "/props", .timeout_s = model ? PROBE_S : 0};
    status result = client_call(client, &call, error);
    const char *served = json_string_value(json_object_get(call.reply, "model_path"));
    *fits = result == OK && served && (!model || is_same_model(model, served));
    if (*fits)
        view_note("Attached to %s, which serves %s.", client->address, served);
    json_decref(call.reply);
    if (model && call.http_status == 401)
        log_line("The server at %s wants another --api-key, so the model is loaded here.", client->address);
    if (model || *fits)
        return OK;
    if (result == OK)
        error_set(error, "What answers at %s names no model. Check --port.", client->address);
    error_append(error, " To load a model here, name it: sluice chat MODEL");
    return FAILED;
}

status remote_open(const struct arguments *arguments, struct partner **partner, struct error *error)
{
    *partner = NULL;
    struct remote *remote = malloc(sizeof *remote);
    if (!remote)
        return FAIL_NO_MEMORY(error);
    *remote = (struct remote){.partner = {answer, close_remote}, .arguments = arguments};
    bool fits = false;
    status result = client_open(&remote->client, arguments, error);
    if (result == OK)
        result = probe(&remote->client, arguments->operand, &fits, error);
    if (!fits) {
        close_remote(&remote->partner);
        return result;
    }
    wishes_report_skipped(arguments);
    *partner = &remote->partner;
    return OK;
}
