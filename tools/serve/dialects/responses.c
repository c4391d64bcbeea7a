/* OpenAI's Responses. Each part of the reply is an item of its output. */
#include "engine/format/json.h"
#include "tools/serve/dialects/openai.h"
#include "tools/serve/dialects/readers.h"
#include "tools/serve/dialects/seal.h"

/* The words for one type of item. */
struct item_type {
    const char *name, *id_prefix;
    const char *content_type; /* NULL for a call */
    const char *text_key, *delta_event, *done_event;
};

static const struct item_type reasoning_item = {
    "reasoning", "rs_", "reasoning_text", "text", "response.reasoning_text.delta", "response.reasoning_text.done"};
static const struct item_type message_item = {
    "message", "msg_", "output_text", "text", "response.output_text.delta", "response.output_text.done"};
static const struct item_type function_item = {"function_call",
                                               "fc_",
                                               NULL,
                                               "arguments",
                                               "response.function_call_arguments.delta",
                                               "response.function_call_arguments.done"};
static const struct item_type custom_item = {"custom_tool_call",
                                             "ctc_",
                                             NULL,
                                             "input",
                                             "response.custom_tool_call_input.delta",
                                             "response.custom_tool_call_input.done"};

/* NULL if the model made the tool up. */
static json_t *origin_of(const struct reply *reply, const struct reply_part *call)
{
    return json_object_get(reply->order.origins, json_string_value(call->name));
}

static json_t *name_of(const struct reply *reply, const struct reply_part *call)
{
    const json_t *origin = origin_of(reply, call);
    return origin ? json_object_get(origin, "name") : call->name;
}

static const struct item_type *type_of(const struct reply *reply, const struct reply_part *part)
{
    if (part->kind != PART_CALL)
        return part->kind == PART_TEXT ? &message_item : &reasoning_item;
    return json_is_true(json_object_get(origin_of(reply, part), "is_custom")) ? &custom_item : &function_item;
}

/* A custom tool gets the string that it was declared to take; failing that, what the model wrote. */
static json_t *text_of(const struct reply *reply, const struct reply_part *part)
{
    json_t *arguments = NULL;
    struct error error;
    if (type_of(reply, part) != &custom_item ||
        json_parse(part->text.bytes, part->text.size, "A call", &arguments, &error) != OK)
        return reply_part_text(part);
    json_t *input = json_object_get(arguments, "input");
    input = json_is_string(input) ? json_incref(input) : reply_part_text(part);
    json_decref(arguments);
    return input;
}

static json_t *content_of(const struct reply *reply, const struct reply_part *part)
{
    json_t *content = json_pack("{ss so}", "type", type_of(reply, part)->content_type, "text", reply_part_text(part));
    if (part->kind == PART_TEXT)
        content = json_with(json_with(content, "annotations", json_array()), "logprobs", json_copy(part->logprobs));
    return content;
}

static json_t *item_of(const struct reply *reply, const struct reply_part *part, bool is_done)
{
    const struct item_type *type = type_of(reply, part);
    json_t *item = json_pack("{so ss ss}", "id", reply_id(reply, type->id_prefix, part), "type", type->name, "status",
                             is_done ? "completed" : "in_progress");
    if (part->kind == PART_CALL) {
        json_t *space = json_object_get(origin_of(reply, part), "namespace");
        item = json_with(item, "call_id", reply_id(reply, "call_", part));
        item = json_with(item, "name", json_incref(name_of(reply, part)));
        item = space ? json_with(item, "namespace", json_incref(space)) : item;
        return json_with(item, type->text_key, text_of(reply, part));
    }
    item = json_with(item, "content", is_done ? json_pack("[o]", content_of(reply, part)) : json_array());
    if (part->kind == PART_TEXT)
        return json_with(item, "role", json_string("assistant"));
    if (is_done && responses_includes(reply->exchange->body, "reasoning.encrypted_content"))
        item = json_with(item, "encrypted_content", seal(part->text.bytes, part->text.size));
    return json_with(item, "summary", json_array());
}

static json_t *done_item_of(const struct reply *reply, const struct reply_part *part)
{
    return item_of(reply, part, true);
}

static void send_event(struct reply *reply, const char *type, json_t *members)
{
    reply_send_typed(reply, type, json_with(members, "sequence_number", json_integer(reply->sent_count)));
}

static void send_item(struct reply *reply, const char *type, const struct reply_part *part, bool is_done)
{
    send_event(reply, type, json_pack("{sI so}", "output_index", part->index, "item", item_of(reply, part, is_done)));
}

/* The start of an event about what is inside an item. It takes `value`. */
static json_t *within(const struct reply *reply, const struct reply_part *part, const char *key, json_t *value)
{
    json_t *members = json_pack("{so sI so}", "item_id", reply_id(reply, type_of(reply, part)->id_prefix, part),
                                "output_index", part->index, key, value);
    return part->kind == PART_CALL ? members : json_with(members, "content_index", json_integer(0));
}

static void begin_item(struct reply *reply, const struct reply_part *part)
{
    send_item(reply, "response.output_item.added", part, false);
    if (part->kind != PART_CALL)
        send_event(reply, "response.content_part.added", within(reply, part, "part", content_of(reply, part)));
}

static void extend_item(struct reply *reply, const struct reply_part *part, json_t *piece, json_t *logprobs)
{
    json_t *delta = within(reply, part, "delta", part->kind == PART_CALL ? text_of(reply, part) : json_incref(piece));
    if (part->kind == PART_TEXT)
        delta = json_with(delta, "logprobs", json_incref(logprobs));
    send_event(reply, type_of(reply, part)->delta_event, delta);
}

static void end_item(struct reply *reply, const struct reply_part *part)
{
    const struct item_type *type = type_of(reply, part);
    json_t *done = within(reply, part, type->text_key, text_of(reply, part));
    if (part->kind == PART_TEXT)
        done = json_with(done, "logprobs", json_incref(part->logprobs));
    if (type == &function_item)
        done = json_with(done, "name", json_incref(name_of(reply, part)));
    send_event(reply, type->done_event, done);
    if (part->kind != PART_CALL)
        send_event(reply, "response.content_part.done", within(reply, part, "part", content_of(reply, part)));
    send_item(reply, "response.output_item.done", part, true);
}

static bool read_request(struct exchange *exchange, struct refusal *refusal)
{
    static const struct part_events events = {begin_item, extend_item, end_item};
    return reply_start(exchange, responses_read, &events, refusal);
}

static json_t *bare_response(const struct reply *reply, const char *state)
{
    return json_pack("{so ss sI ss so s[] sn sn sb ss s[] sb sn}", "id", reply_id(reply, "resp_", NULL), "object",
                     "response", "created_at", (json_int_t)reply->exchange->created_s, "status", state, "model",
                     reply_model(reply), "output", "error", "incomplete_details", "parallel_tool_calls",
                     !reply->exchange->ask.single_call, "tool_choice", "auto", "tools", "store", false, "usage");
}

static void send_response(struct reply *reply, const char *type, json_t *response)
{
    send_event(reply, type, json_pack("{so}", "response", response));
}

static void idle(struct exchange *exchange)
{
    send_response(exchange->state, "response.in_progress", bare_response(exchange->state, "in_progress"));
}

static void open_reply(struct exchange *exchange, const sluice_progress *progress)
{
    (void)progress;
    send_response(exchange->state, "response.created", bare_response(exchange->state, "in_progress"));
    idle(exchange);
}

static void fail(struct exchange *exchange, const struct refusal *refusal)
{
    /* The codes of a response are fewer than those of a refusal. */
    bool is_own_fault = refusal->kind == REFUSAL_FAILED || refusal->kind == REFUSAL_BUSY;
    json_t *refused = openai_refuse(refusal);
    json_t *error = json_pack("{ss sO}", "code", is_own_fault ? "server_error" : "invalid_prompt", "message",
                              json_object_get(json_object_get(refused, "error"), "message"));
    json_decref(refused);
    send_response(exchange->state, "response.failed",
                  json_with(bare_response(exchange->state, "failed"), "error", error));
}

static json_t *usage_of(const sluice_progress *progress)
{
    return json_pack("{si s{si si} si s{si} si}", "input_tokens", progress->prompt_tokens, "input_tokens_details",
                     "cached_tokens", progress->cached_tokens, "cache_write_tokens", 0, "output_tokens",
                     progress->output_tokens, "output_tokens_details", "reasoning_tokens", progress->reasoning_tokens,
                     "total_tokens", progress->prompt_tokens + progress->output_tokens);
}

/* Only the final response repeats the request's settings: the others are sent every few seconds. */
static json_t *with_settings(json_t *response, const json_t *body)
{
    static const char *const keys[] = {"instructions", "tools",     "tool_choice", "max_output_tokens", "temperature",
                                       "top_p",        "reasoning", "text",        "metadata"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        json_t *value = json_object_get(body, keys[i]);
        if (value && !json_is_null(value))
            response = json_with(response, keys[i], json_incref(value));
    }
    return response;
}

static json_t *close_reply(struct exchange *exchange, const sluice_progress *progress)
{
    struct reply *reply = exchange->state;
    if (!reply_finish(reply, fail))
        return NULL;
    bool is_cut = progress->finish == SLUICE_FINISH_LIMIT || progress->finish == SLUICE_FINISH_CONTEXT;
    json_t *response = with_settings(bare_response(reply, is_cut ? "incomplete" : "completed"), exchange->body);
    response = json_with(response, "output", reply_spelled(reply, done_item_of));
    response = json_with(response, "usage", usage_of(progress));
    if (is_cut)
        response = json_with(response, "incomplete_details", json_pack("{ss}", "reason", "max_output_tokens"));
    if (!exchange->streams)
        return response;
    send_response(reply, is_cut ? "response.incomplete" : "response.completed", response);
    return NULL;
}

const struct dialect responses_dialect = {
    .name = "responses",
    .read = read_request,
    .open = open_reply,
    .event = reply_event,
    .idle = idle,
    .close = close_reply,
    .fail = fail,
    .end = reply_free,
    .refuse = openai_refuse,
};
