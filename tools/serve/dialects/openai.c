#include "tools/serve/dialects/openai.h"

#include "tools/report.h"

json_t *openai_refuse(const struct refusal *refusal)
{
    static const struct {
        const char *type, *code;
    } names[] = {
        [REFUSAL_INVALID] = {"invalid_request_error", NULL},
        [REFUSAL_OVERFLOW] = {"invalid_request_error", "context_length_exceeded"},
        [REFUSAL_KEY] = {"authentication_error", "invalid_api_key"},
        [REFUSAL_FORBIDDEN] = {"permission_error", NULL},
        [REFUSAL_NOT_FOUND] = {"not_found_error", NULL},
        [REFUSAL_TOO_LARGE] = {"invalid_request_error", "request_too_large"},
        [REFUSAL_BUSY] = {"server_error", "server_is_overloaded"},
        [REFUSAL_FAILED] = {"server_error", "server_error"},
    };
    /* Many clients know an overflow by OpenAI's first words, and not by its code. */
    char message[sizeof refusal->message + 128];
    if (refusal->kind == REFUSAL_OVERFLOW)
        snprintf(message, sizeof message, "This model's maximum context length is %zu tokens. %s",
                 refusal->context_tokens, refusal->message);
    else
        snprintf(message, sizeof message, "%s", refusal->message);
    return json_pack("{s{so ss so? ss?}}", "error", "message", json_lenient_string(message, strlen(message)), "type",
                     names[refusal->kind].type, "param",
                     refusal->field[0] ? json_lenient_string(refusal->field, strlen(refusal->field)) : NULL, "code",
                     names[refusal->kind].code);
}

void openai_fail(struct exchange *exchange, const struct refusal *refusal)
{
    reply_send(exchange->state, openai_refuse(refusal));
}

static void forbid_several(struct field choice_count)
{
    if (field_integer(choice_count, 1, 2, 1) > 1)
        field_refuse(choice_count, "must be 1. Send a request for each choice; they share the work on the prompt.");
}

void openai_read_completion(struct order *order, struct field body)
{
    forbid_several(field_member(body, "n"));
    forbid_several(field_member(body, "best_of"));
    struct field limit = field_either(body, "max_completion_tokens", "max_tokens");
    order_max_tokens(order, limit.value ? limit : field_member(body, "n_predict"));
    order->schema = field_object(field_member(body, "json_schema"));
    order_format(order, field_member(body, "response_format"));
    field_flag(field_member(field_member(body, "stream_options"), "include_usage"), false);
}

static bool streams_usage(const struct reply *reply)
{
    return json_is_true(json_object_get(json_object_get(reply->exchange->body, "stream_options"), "include_usage"));
}

static json_t *usage_of(const sluice_progress *progress)
{
    return json_pack("{si si si s{si} s{si}}", "prompt_tokens", progress->prompt_tokens, "completion_tokens",
                     progress->output_tokens, "total_tokens", progress->prompt_tokens + progress->output_tokens,
                     "prompt_tokens_details", "cached_tokens", progress->cached_tokens, "completion_tokens_details",
                     "reasoning_tokens", progress->reasoning_tokens);
}

/* As llama-server has them. */
static json_t *timings_of(const sluice_progress *progress)
{
    uint32_t computed = progress->prompt_tokens - progress->cached_tokens, generated = progress->output_tokens;
    double prefill_ms = progress->prefill_s * 1e3, decode_ms = progress->decode_s * 1e3;
    json_t *timings = json_pack("{si si sf sf sf si sf sf sf}", "cache_n", progress->cached_tokens, "prompt_n",
                                computed, "prompt_ms", prefill_ms, "prompt_per_token_ms", rate_of(prefill_ms, computed),
                                "prompt_per_second", rate_of(computed, progress->prefill_s), "predicted_n", generated,
                                "predicted_ms", decode_ms, "predicted_per_token_ms", rate_of(decode_ms, generated),
                                "predicted_per_second", rate_of(generated, progress->decode_s));
    if (progress->drafted_tokens == 0)
        return timings;
    timings = json_with(timings, "draft_n", json_integer(progress->drafted_tokens));
    return json_with(timings, "draft_n_accepted", json_integer(progress->accepted_tokens));
}

static const char *finish_reason(const sluice_progress *progress)
{
    if (progress->finish == SLUICE_FINISH_CALLS)
        return "tool_calls";
    return progress->finish == SLUICE_FINISH_END || progress->finish == SLUICE_FINISH_STOP ? "stop" : "length";
}

static json_t *choices_of(json_t *choice, const char *reason)
{
    choice = json_with(choice, "index", json_integer(0));
    return json_pack("[o]", json_with(choice, "finish_reason", reason ? json_string(reason) : json_null()));
}

static json_t *framed(const struct reply *reply, const struct completion_kind *kind, json_t *choices)
{
    return json_pack("{so ss sI so so so*}", "id", reply_id(reply, kind->id_prefix, NULL), "object",
                     reply->exchange->streams ? kind->chunk_object : kind->object, "created",
                     (json_int_t)reply->exchange->created_s, "model", reply_model(reply), "choices", choices, "usage",
                     streams_usage(reply) ? json_null() : NULL);
}

void openai_send_choice(struct reply *reply, const struct completion_kind *kind, json_t *choice)
{
    reply_send(reply, framed(reply, kind, choices_of(choice, NULL)));
}

json_t *openai_close(struct reply *reply, const struct completion_kind *kind, json_t *choice,
                     const sluice_progress *progress)
{
    struct exchange *exchange = reply->exchange;
    if (!reply_finish(reply, openai_fail)) {
        json_decref(choice);
        return NULL;
    }
    json_t *last = framed(reply, kind, choices_of(choice, finish_reason(progress)));
    if (exchange->streams && streams_usage(reply)) {
        reply_send(reply, last);
        last = framed(reply, kind, json_array());
    }
    if (!exchange->streams || streams_usage(reply))
        last = json_with(last, "usage", usage_of(progress));
    last = json_with(last, "timings", timings_of(progress));
    if (!exchange->streams)
        return last;
    reply_send(reply, last);
    exchange->send(exchange, NULL, NULL);
    return NULL;
}
