/* The input is a line and a body. The line is a digit that chooses the chat template, and a path. A request that is
 * accepted is rendered and given its grammar, and then its dialect spells a reply. */
#include "engine/text/chat/chat.h"
#include "tests/fuzz/json_mutator.h"
#include "tests/fuzz/tiny_model.h"
#include "tools/serve/routes.h"

static const char *const template_files[] = {
    NULL, /* the model's own */
    "tests/fuzz/request.templates/strict.jinja",
    "tests/fuzz/request.templates/harmony.jinja",
    "tests/fuzz/request.templates/sections.jinja",
    "tests/fuzz/request.templates/elements.jinja",
};

static struct server server;
static struct chat *chats[COUNT_OF(template_files)];

static void ignore_line(void *context, const char *line)
{
    (void)context, (void)line;
}

static void set_up(void)
{
    static struct error error;
    sluice_set_log(ignore_line, NULL);
    server.model = open_tiny_model();
    allowance_init(&server.allowance, 0);
    chats[0] = server.model->chat;
    for (size_t i = 1; i < COUNT_OF(chats); i++)
        assert(chat_open(server.model->checkpoint, server.model->tokenizer, template_files[i], &chats[i], &error) ==
               OK);
}

static void expect_json(json_t *value)
{
    assert(json_is_object(value));
    json_decref(value);
}

static void send_event(struct exchange *exchange, const char *name, json_t *data)
{
    assert(exchange->streams);
    if (name || data)
        expect_json(data);
}

static void spell_reply(const struct dialect *dialect, struct exchange *exchange, sluice_progress progress)
{
    static const sluice_event events[] = {
        {.kind = SLUICE_EVENT_REASONING, .text = {"Hm.", 3}},
        {.kind = SLUICE_EVENT_TOKEN, .token = {0xc3, -1}, .alternatives = &events[1].token, .alternative_count = 1},
        {.kind = SLUICE_EVENT_TEXT, .text = {"So.", 3}},
        {.kind = SLUICE_EVENT_CALL, .text = {"{\"input\": \"\"}", 13}, .name = "f"},
    };
    dialect->open(exchange, &progress);
    dialect->idle(exchange);
    for (size_t i = 0; i < COUNT_OF(events); i++)
        dialect->event(exchange, &events[i]);
    progress.finish = exchange->ask.stop_count   ? SLUICE_FINISH_STOP
                      : exchange->ask.max_tokens ? SLUICE_FINISH_LIMIT
                                                 : SLUICE_FINISH_CALLS;
    json_t *reply = dialect->close(exchange, &progress);
    if (!exchange->streams)
        expect_json(reply);
}

static bool run_request(const struct dialect *dialect, struct exchange *exchange, struct refusal *refusal)
{
    static sluice_error error;
    sluice_request *request;
    sluice_status result = sluice_request_create(server.model, &exchange->ask, &request, &error);
    if (result != SLUICE_OK)
        return refuse_with(refusal, result == SLUICE_MISUSED ? HTTP_BAD_REQUEST : HTTP_FAILED, "%s", error.message);
    spell_reply(dialect, exchange, sluice_request_progress(request));
    sluice_request_free(request);
    return true;
}

/* As serve_exchange(), which would need a socket and a scheduler. */
static bool converse(struct call *call)
{
    if (!body_parse(&call->body, &call->refusal))
        return false;
    struct exchange exchange = {
        .model = server.model,
        .model_name = "tiny",
        .body = call->body.object,
        .counts_only = call->route->flags & ROUTE_COUNTS,
        .send = send_event,
    };
    bool is_served =
        call->dialect->read(&exchange, &call->refusal) && run_request(call->dialect, &exchange, &call->refusal);
    call->dialect->end(&exchange);
    return is_served;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!server.model)
        set_up();
    struct span body = {(const char *)data, size}, line = take_line(&body);
    char path[64];
    snprintf(path, sizeof path, "%.*s", (int)line.size, line.bytes);
    const struct route *route = *path ? route_find(path + 1) : NULL;
    if (!route || !(route->flags & ROUTE_POSTED))
        return 0;
    server.model->chat = chats[(uint8_t)(*path - '0') % COUNT_OF(chats)];

    /* With no connection, what a route sends goes nowhere. */
    struct call call = {.server = &server, .route = route, .body.allowance = &server.allowance};
    call.dialect = route->dialect ? route->dialect : &chat_dialect;
    bool is_served =
        body_begin(&call.body, NULL, span_starts_with(body, span_of("\x1f\x8b")) ? "gzip" : NULL, &call.refusal) &&
        body_add(&call.body, body.bytes, body.size, &call.refusal) &&
        (route->dialect ? converse(&call) : route->serve(&call));
    if (!is_served) {
        assert(call.refusal.http_status == HTTP_BAD_REQUEST || call.refusal.http_status == HTTP_TOO_LARGE);
        expect_json(call.dialect->refuse(&call.refusal));
    }
    body_free(&call.body);
    assert(allowance_held_bytes(&server.allowance) == 0 && server.allowance.scratch_bytes == 0);
    return 0;
}
