/* OpenAI's chat completions. */
#include "tools/serve/dialects/openai.h"

static const struct completion_kind kind = {"chatcmpl-", "chat.completion", "chat.completion.chunk"};

static void read_assistant(struct order *order, struct field message)
{
    order_reasoning(order, json_incref(field_text(field_either(message, "reasoning_content", "reasoning"))));
    struct field refusal = field_member(message, "refusal"), calls = field_member(message, "tool_calls");
    if (field_text(refusal))
        order_text(order, json_incref(refusal.value));
    if (field_count(calls) == 0)
        order_forbid(field_member(message, "function_call"), "Use 'tool_calls'.");
    for (size_t i = 0; i < field_count(calls); i++) {
        struct field call = field_item(calls, i), function = field_needed(call, "function");
        const char *name = field_name(field_needed(function, "name"));
        order_call(order, field_member(call, "id"), name, order_arguments(field_member(function, "arguments")));
    }
}

static void read_message(struct order *order, struct field message)
{
    struct field role = field_needed(message, "role");
    if (field_choice(role, CHOICES("system", "developer", "user", "assistant", "tool")) < 0)
        return;
    if (field_is(role, "tool"))
        order_tool_result(order, field_member(message, "tool_call_id"));
    else
        order_message(order, json_string_value(role.value));
    order_name(order, field_member(message, "name"));
    bool may_be_empty = field_is(role, "assistant") || field_is(role, "tool");
    order_content(order, (may_be_empty ? field_member : field_needed)(message, "content"), order_part);
    if (field_is(role, "assistant"))
        read_assistant(order, message);
}

static void read_tool(struct order *order, struct field tool)
{
    struct field type = field_member(tool, "type");
    if (field_is(type, "custom"))
        field_refuse(type, "cannot be \"custom\" here. Declare a function, or use /v1/responses.");
    if (field_text(type) && !field_is(type, "function"))
        return;
    struct field function = field_needed(tool, "function");
    field_name(field_needed(function, "name"));
    field_text(field_member(function, "description"));
    field_object(field_member(function, "parameters"));
    /* Templates print a tool as it is, so it keeps its further keys and their order. */
    if (!field_has_failed(tool))
        order_declare(order, json_incref(tool.value));
}

static void read_tools(struct order *order, struct field body)
{
    struct field tools = field_member(body, "tools"), choice = field_member(body, "tool_choice");
    for (size_t i = 0; i < field_count(tools); i++)
        read_tool(order, field_item(tools, i));
    if (json_is_object(choice.value)) {
        field_choice(field_member(choice, "type"), CHOICES("function"));
        order_require_call(order, choice, field_name(field_needed(field_needed(choice, "function"), "name")));
    } else {
        order_tool_mode(order, choice);
    }
    order->ask->single_call = !field_flag(field_member(body, "parallel_tool_calls"), true);
    order_forbid(field_member(body, "functions"), "Use 'tools'.");
}

static void read_body(struct order *order, struct field body)
{
    struct field messages = field_needed(body, "messages");
    if (field_count(messages) == 0)
        field_refuse(messages, "must not be empty.");
    for (size_t i = 0; i < field_count(messages); i++)
        read_message(order, field_item(messages, i));
    read_tools(order, body);
    openai_read_completion(order, body);
    order_effort(order, field_member(body, "reasoning_effort"));
    order_reasoning_budget(order, field_either(body, "reasoning_budget", "thinking_budget_tokens"));
    order_alternatives(order, field_member(body, "top_logprobs"));
    order->ask->wants_logprobs = field_flag(field_member(body, "logprobs"), order->ask->alternative_count > 0);
    order_forbid(field_member(body, "audio"), "This server writes only text.");
}

static json_t *choice_of(const char *key, json_t *message, json_t *logprobs)
{
    json_t *spelled = json_array_size(logprobs) ? json_pack("{sO sn}", "content", logprobs, "refusal") : json_null();
    return json_pack("{so so}", key, message, "logprobs", spelled);
}

static json_t *spell_call(const struct reply *reply, const struct reply_part *part)
{
    if (part->kind != PART_CALL)
        return json_null();
    return json_pack("{so ss s{sO so}}", "id", reply_id(reply, "call_", part), "type", "function", "function", "name",
                     part->name, "arguments", reply_part_text(part));
}

static void extend(struct reply *reply, const struct reply_part *part, json_t *piece, json_t *logprobs)
{
    json_t *delta = part->kind == PART_CALL
                        ? json_pack("{s[o]}", "tool_calls",
                                    json_with(spell_call(reply, part), "index", json_integer(part->call_index)))
                        : json_pack("{sO}", part->kind == PART_TEXT ? "content" : "reasoning_content", piece);
    openai_send_choice(reply, &kind, choice_of("delta", delta, logprobs));
}

static bool read_request(struct exchange *exchange, struct refusal *refusal)
{
    static const struct part_events events = {.extend = extend};
    return reply_start(exchange, read_body, &events, refusal);
}

static void open_reply(struct exchange *exchange, const sluice_progress *progress)
{
    (void)progress;
    json_t *delta = json_pack("{ss sn}", "role", "assistant", "content");
    openai_send_choice(exchange->state, &kind, choice_of("delta", delta, NULL));
}

static void idle(struct exchange *exchange)
{
    openai_send_choice(exchange->state, &kind, choice_of("delta", json_object(), NULL));
}

static bool has_part(const struct reply *reply, enum part_kind part_kind)
{
    for (size_t i = 0; i < reply->part_count; i++)
        if (reply->parts[i].kind == part_kind)
            return true;
    return false;
}

static json_t *message_of(const struct reply *reply)
{
    bool only_calls = reply->call_count > 0 && !has_part(reply, PART_TEXT);
    json_t *message = json_pack("{ss so sn}", "role", "assistant", "content",
                                only_calls ? json_null() : reply_joined(reply, PART_TEXT), "refusal");
    if (has_part(reply, PART_REASONING))
        message = json_with(message, "reasoning_content", reply_joined(reply, PART_REASONING));
    return reply->call_count > 0 ? json_with(message, "tool_calls", reply_spelled(reply, spell_call)) : message;
}

static json_t *close_reply(struct exchange *exchange, const sluice_progress *progress)
{
    struct reply *reply = exchange->state;
    if (!exchange->streams)
        return openai_close(reply, &kind, choice_of("message", message_of(reply), reply->logprobs), progress);
    /* Content is null only beside calls. */
    json_t *delta = json_pack("{ss*}", "content", reply->call_count > 0 || has_part(reply, PART_TEXT) ? NULL : "");
    return openai_close(reply, &kind, choice_of("delta", delta, reply->fresh_logprobs), progress);
}

const struct dialect chat_dialect = {
    .name = "chat",
    .read = read_request,
    .open = open_reply,
    .event = reply_event,
    .idle = idle,
    .close = close_reply,
    .fail = openai_fail,
    .end = reply_free,
    .refuse = openai_refuse,
};
