#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "io/log.h"
#include "tools/chat/client.h"
#include "tools/chat/partner.h"
#include "tools/chat/wishes.h"

/* For a server that may not be there. */
static const double PROBE_S = 2;

struct remote {
    struct partner partner;
    const struct arguments *arguments;
    struct client client;
};

struct stream {
    const struct client *client;
    struct view *view;
    bool is_finished;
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

static status answer(struct partner *partner, json_t *messages, unsigned attempt, struct view *view,
                     struct error *error)
{
    struct remote *remote = CONTAINER_OF(partner, struct remote, partner);
    json_t *body = wishes_body(remote->arguments, messages, attempt);
    struct stream stream = {.client = &remote->client, .view = view};
    struct call call = {.route = "/v1/chat/completions", .body = body, .on_event = on_chunk, .context = &stream};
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

/* What is no path is the name of a pulled repository. */
static bool is_same_model(const char *ours, const char *theirs)
{
    char our_path[PATH_MAX], their_path[PATH_MAX];
    if (!realpath(ours, our_path))
        return strcmp(ours, theirs) == 0;
    return theirs[0] == '/' && realpath(theirs, their_path) && strcmp(our_path, their_path) == 0;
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
