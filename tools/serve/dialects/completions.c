/* OpenAI's completions: a prompt continued as it stands. */
#include <stdlib.h>

#include "tools/serve/dialects/openai.h"

static const struct completion_kind kind = {"cmpl-", "text_completion", "text_completion"};

static void read_text(struct order *order, struct field prompt)
{
    sluice_error error;
    if (sluice_tokenize(order->exchange->model, json_string_value(prompt.value), json_string_length(prompt.value),
                        SLUICE_ADD_BOS | SLUICE_PARSE_CONTROL, &order->tokens, &order->ask->token_count,
                        &error) != SLUICE_OK)
        field_refuse(prompt, "cannot be tokenized. %s", error.message);
}

static void read_tokens(struct order *order, struct field prompt)
{
    size_t count = json_array_size(prompt.value);
    uint32_t limit = sluice_vocabulary_size(order->exchange->model);
    order->tokens = calloc(count + 1, sizeof *order->tokens);
    if (!order->tokens) {
        field_lack_memory(prompt);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        order->tokens[i] = json_token_id(json_array_get(prompt.value, i), limit);
        if (order->tokens[i] < 0)
            field_refuse(field_item(prompt, i), "must be a token id from 0 to %u.", limit - 1);
    }
    order->ask->token_count = count;
}

static void read_prompt(struct order *order, struct field prompt)
{
    const json_t *first = json_array_get(prompt.value, 0);
    if (json_is_string(first) || json_is_array(first)) {
        if (json_array_size(prompt.value) > 1)
            field_refuse(prompt, "holds several prompts. Send a request for each.");
        prompt = field_item(prompt, 0);
    }
    if (json_is_string(prompt.value))
        read_text(order, prompt);
    else if (json_is_array(prompt.value))
        read_tokens(order, prompt);
    else
        field_refuse(prompt, "must be a string or a list of token ids.");
    if (order->ask->token_count == 0)
        field_refuse(prompt, "must not be empty.");
    order->ask->tokens = order->tokens;
}

static void read_body(struct order *order, struct field body)
{
    read_prompt(order, field_needed(body, "prompt"));
    openai_read_completion(order, body);
    struct field logprobs = field_member(body, "logprobs");
    order->ask->wants_logprobs = logprobs.value && !json_is_false(logprobs.value);
    if (!json_is_boolean(logprobs.value))
        order_alternatives(order, logprobs);
    order_forbid(field_member(body, "echo"), "Put the prompt before the reply yourself.");
    order_forbid(field_member(body, "suffix"), "Spell the model's own infill tokens in 'prompt'.");
}

/* By their text. Of tokens that show alike, the likeliest stands. */
static json_t *alternatives_of(struct reply *reply, const json_t *entry)
{
    json_t *all = json_object();
    const json_t *list = json_object_get(entry, "top_logprobs");
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *alternative = json_array_get(list, i), *token = json_object_get(alternative, "token");
        if (!json_object_getn(all, json_string_value(token), json_string_length(token)))
            reply->is_damaged |= json_object_setn(all, json_string_value(token), json_string_length(token),
                                                  json_object_get(alternative, "logprob")) != 0;
    }
    return all;
}

/* This API has a list for each column. */
static json_t *columns_of(struct reply *reply, const json_t *logprobs)
{
    if (json_array_size(logprobs) == 0)
        return json_null();
    json_t *tokens = json_array(), *values = json_array(), *alternatives = json_array();
    for (size_t i = 0; i < json_array_size(logprobs); i++) {
        const json_t *entry = json_array_get(logprobs, i);
        reply->is_damaged |= json_array_append(tokens, json_object_get(entry, "token")) != 0 ||
                             json_array_append(values, json_object_get(entry, "logprob")) != 0 ||
                             json_array_append_new(alternatives, alternatives_of(reply, entry)) != 0;
    }
    return json_pack("{so so so}", "tokens", tokens, "token_logprobs", values, "top_logprobs", alternatives);
}

/* Takes `text`. */
static json_t *choice_of(struct reply *reply, json_t *text, const json_t *logprobs)
{
    return json_pack("{so so}", "text", text, "logprobs", columns_of(reply, logprobs));
}

static void extend(struct reply *reply, const struct reply_part *part, json_t *piece, json_t *logprobs)
{
    (void)part;
    openai_send_choice(reply, &kind, choice_of(reply, json_incref(piece), logprobs));
}

static bool read_request(struct exchange *exchange, struct refusal *refusal)
{
    static const struct part_events events = {.extend = extend};
    return reply_start(exchange, read_body, &events, refusal);
}

static void idle(struct exchange *exchange)
{
    openai_send_choice(exchange->state, &kind, choice_of(exchange->state, json_string(""), NULL));
}

static void open_reply(struct exchange *exchange, const sluice_progress *progress)
{
    (void)progress;
    idle(exchange);
}

static json_t *close_reply(struct exchange *exchange, const sluice_progress *progress)
{
    struct reply *reply = exchange->state;
    json_t *choice = exchange->streams ? choice_of(reply, json_string(""), reply->fresh_logprobs)
                                       : choice_of(reply, reply_joined(reply, PART_TEXT), reply->logprobs);
    return openai_close(reply, &kind, choice, progress);
}

const struct dialect completions_dialect = {
    .name = "completions",
    .read = read_request,
    .open = open_reply,
    .event = reply_event,
    .idle = idle,
    .close = close_reply,
    .fail = openai_fail,
    .end = reply_free,
    .refuse = openai_refuse,
};
