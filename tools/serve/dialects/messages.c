/* Anthropic's Messages. Each part of the reply is a block of its content. */
#include "engine/format/json.h"
#include "tools/report.h"
#include "tools/serve/dialects/readers.h"
#include "tools/serve/dialects/reply.h"
#include "tools/serve/dialects/seal.h"

static bool hides_thinking(const struct reply *reply)
{
    json_t *display = json_object_get(json_object_get(reply->exchange->body, "thinking"), "display");
    return field_is((struct field){.value = display}, "omitted");
}

/* It carries the reasoning where the block does not. */
static json_t *signature_of(const struct reply *reply, const struct reply_part *part)
{
    return seal(part->text.bytes, hides_thinking(reply) ? part->text.size : 0);
}

static json_t *input_of(const struct reply_part *call)
{
    json_t *input;
    struct error error;
    return json_parse(call->text.bytes, call->text.size, "A call", &input, &error) == OK ? input : NULL;
}

static json_t *block_of(const struct reply *reply, const struct reply_part *part, bool is_done)
{
    if (part->kind == PART_TEXT)
        return json_pack("{ss so}", "type", "text", "text", reply_part_text(part));
    if (part->kind == PART_REASONING)
        return json_pack("{ss so so}", "type", "thinking", "thinking",
                         hides_thinking(reply) ? json_string("") : reply_part_text(part), "signature",
                         is_done ? signature_of(reply, part) : json_string(""));
    return json_pack("{ss so sO so}", "type", "tool_use", "id", reply_id(reply, "toolu_", part), "name", part->name,
                     "input", is_done ? input_of(part) : json_object());
}

static json_t *done_block_of(const struct reply *reply, const struct reply_part *part)
{
    return block_of(reply, part, true);
}

/* Takes `text`. */
static void send_delta(struct reply *reply, const struct reply_part *part, const char *type, const char *key,
                       json_t *text)
{
    reply_send_typed(reply, "content_block_delta",
                     json_pack("{sI s{ss so}}", "index", part->index, "delta", "type", type, key, text));
}

static void send_piece(struct reply *reply, const struct reply_part *part, json_t *piece)
{
    static const char *const words[][2] = {
        [PART_REASONING] = {"thinking_delta", "thinking"},
        [PART_TEXT] = {"text_delta", "text"},
        [PART_CALL] = {"input_json_delta", "partial_json"},
    };
    send_delta(reply, part, words[part->kind][0], words[part->kind][1], piece);
}

static void begin_block(struct reply *reply, const struct reply_part *part)
{
    reply_send_typed(reply, "content_block_start",
                     json_pack("{sI so}", "index", part->index, "content_block", block_of(reply, part, false)));
}

static void extend_block(struct reply *reply, const struct reply_part *part, json_t *piece, json_t *logprobs)
{
    (void)logprobs;
    bool is_hidden = part->kind == PART_REASONING && hides_thinking(reply);
    send_piece(reply, part, is_hidden ? json_string("") : json_incref(piece));
}

static void end_block(struct reply *reply, const struct reply_part *part)
{
    if (part->kind == PART_REASONING)
        send_delta(reply, part, "signature_delta", "signature", signature_of(reply, part));
    reply_send_typed(reply, "content_block_stop", json_pack("{sI}", "index", part->index));
}

static bool read_request(struct exchange *exchange, struct refusal *refusal)
{
    static const struct part_events events = {begin_block, extend_block, end_block};
    return reply_start(exchange, messages_read, &events, refusal);
}

static json_t *usage_of(const sluice_progress *progress)
{
    return json_pack("{si si si si}", "input_tokens", progress->prompt_tokens - progress->cached_tokens,
                     "cache_creation_input_tokens", 0, "cache_read_input_tokens", progress->cached_tokens,
                     "output_tokens", progress->output_tokens);
}

/* Without a reason, and with no content yet. */
static json_t *bare_message(const struct reply *reply, const sluice_progress *progress)
{
    return json_pack("{so ss ss so s[] sn sn so}", "id", reply_id(reply, "msg_", NULL), "type", "message", "role",
                     "assistant", "model", reply_model(reply), "content", "stop_reason", "stop_sequence", "usage",
                     usage_of(progress));
}

static void open_reply(struct exchange *exchange, const sluice_progress *progress)
{
    sluice_progress at_start = {.prompt_tokens = progress->prompt_tokens, .cached_tokens = progress->cached_tokens};
    reply_send_typed(exchange->state, "message_start",
                     json_pack("{so}", "message", bare_message(exchange->state, &at_start)));
}

/* Claude Code waits only for deltas, so this opens the block that is likeliest to come first, if none is open. */
static void idle(struct exchange *exchange)
{
    struct reply *reply = exchange->state;
    const struct reply_part *open = reply_last_part(reply);
    bool may_reason = !exchange->ask.reasoning || strcmp(exchange->ask.reasoning, "none") != 0;
    if (open)
        send_piece(reply, open, json_string(""));
    else if (exchange->streams)
        reply_add(reply, may_reason ? PART_REASONING : PART_TEXT, "", (sluice_text){"", 0});
}

static json_t *error_of(const struct refusal *refusal)
{
    static const char *const types[] = {
        [REFUSAL_INVALID] = "invalid_request_error", [REFUSAL_OVERFLOW] = "invalid_request_error",
        [REFUSAL_KEY] = "authentication_error",      [REFUSAL_FORBIDDEN] = "permission_error",
        [REFUSAL_NOT_FOUND] = "not_found_error",     [REFUSAL_TOO_LARGE] = "request_too_large",
        [REFUSAL_BUSY] = "overloaded_error",         [REFUSAL_FAILED] = "api_error",
    };
    /* Claude Code reads both numbers from these very words, and shortens the conversation. */
    json_t *message = refusal->kind == REFUSAL_OVERFLOW
                          ? json_sprintf("prompt is too long: %zu tokens > %zu maximum", refusal->prompt_tokens,
                                         MIN(refusal->context_tokens, refusal->prompt_tokens - 1))
                          : json_lenient_string(refusal->message, strlen(refusal->message));
    return json_pack("{ss s{ss so}}", "type", "error", "error", "type", types[refusal->kind], "message", message);
}

static void fail(struct exchange *exchange, const struct refusal *refusal)
{
    reply_send_typed(exchange->state, "error", error_of(refusal));
}

static json_t *with_stop(json_t *object, const sluice_ask *ask, const sluice_progress *progress)
{
    static const char *const reasons[] = {
        [SLUICE_FINISH_NONE] = "max_tokens",  [SLUICE_FINISH_END] = "end_turn",
        [SLUICE_FINISH_CALLS] = "tool_use",   [SLUICE_FINISH_STOP] = "stop_sequence",
        [SLUICE_FINISH_LIMIT] = "max_tokens", [SLUICE_FINISH_CONTEXT] = "model_context_window_exceeded",
    };
    const sluice_text *stop = progress->finish == SLUICE_FINISH_STOP ? &ask->stops[progress->stop_index] : NULL;
    object = json_with(object, "stop_reason", json_string(reasons[progress->finish]));
    return json_with(object, "stop_sequence", stop ? json_stringn(stop->bytes, stop->size) : json_null());
}

static json_t *close_reply(struct exchange *exchange, const sluice_progress *progress)
{
    struct reply *reply = exchange->state;
    if (!reply_finish(reply, fail))
        return NULL;
    if (!exchange->streams) {
        json_t *message = json_with(bare_message(reply, progress), "content", reply_spelled(reply, done_block_of));
        return with_stop(message, &exchange->ask, progress);
    }
    json_t *delta = with_stop(json_object(), &exchange->ask, progress);
    reply_send_typed(reply, "message_delta", json_pack("{so so}", "delta", delta, "usage", usage_of(progress)));
    reply_send_typed(reply, "message_stop", json_object());
    return NULL;
}

const struct dialect messages_dialect = {
    .name = "messages",
    .read = read_request,
    .open = open_reply,
    .event = reply_event,
    .idle = idle,
    .close = close_reply,
    .fail = fail,
    .end = reply_free,
    .refuse = error_of,
};
