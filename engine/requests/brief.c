#include "engine/requests/brief.h"

#include <math.h>
#include <stdlib.h>

#include "engine/format/json.h"
#include "engine/text/unicode.h"

enum { STOP_LIMIT_BYTES = 4096 }; /* each byte of a reply may be compared with all of a stop */

/* Leaves `*value` NULL if there is no text. */
static status parse_field(const char *text, const char *name, json_t **value, struct error *error)
{
    return !text || json_parse(text, strlen(text), name, value, error) == OK ? OK : MISUSED;
}

static status add_bias(struct brief *brief, sluice_bias bias, struct error *error)
{
    return buffer_append(&brief->biases, &bias, sizeof bias, error);
}

static status read_sampling(struct brief *brief, uint32_t vocabulary_size, const sluice_ask *ask, struct error *error)
{
    for (size_t i = 0; i < ask->bias_count; i++) {
        sluice_bias bias = ask->biases[i];
        if ((uint32_t)bias.token >= vocabulary_size)
            return MISUSE(error, "A logit bias is for token %d, but the model's go from 0 to %u. Correct the biases.",
                          bias.token, vocabulary_size - 1);
        if (!(bias.logit < INFINITY))
            return MISUSE(error, "The logit bias of token %d is %g. Give biases that are finite, or minus infinity.",
                          bias.token, (double)bias.logit);
        TRY(add_bias(brief, bias, error));
    }
    if (ask->alternative_count > SLUICE_ALTERNATIVE_LIMIT)
        return MISUSE(error, "alternative_count (top_logprobs) is %u. Ask for %d at most.", ask->alternative_count,
                      SLUICE_ALTERNATIVE_LIMIT);
    brief->wants_logprobs = ask->wants_logprobs;
    brief->alternative_count = MIN(ask->alternative_count, vocabulary_size);
    brief->max_tokens = ask->max_tokens;
    brief->reasoning_budget = ask->reasoning_budget;
    brief->ignore_end = ask->ignore_end;
    return OK;
}

static status read_stops(struct brief *brief, const sluice_ask *ask, struct error *error)
{
    size_t text_size = 0;
    for (size_t i = 0; i < ask->stop_count; i++) {
        struct span stop = {ask->stops[i].bytes, ask->stops[i].size};
        if (stop.size && unicode_valid_size(stop) != stop.size)
            return MISUSE(error, "stops[%zu] is not UTF-8, so no text can hold it. Correct it or leave it out.", i);
        if (stop.size > STOP_LIMIT_BYTES)
            return MISUSE(error, "stops[%zu] has %zu bytes, and the limit is %d. Give only its start.", i, stop.size,
                          STOP_LIMIT_BYTES);
        text_size += stop.size;
    }
    brief->stops = malloc(ask->stop_count * sizeof *brief->stops + text_size + 1);
    if (!brief->stops)
        return FAIL_NO_MEMORY(error);
    char *text = (char *)(brief->stops + ask->stop_count);
    for (size_t i = 0; i < ask->stop_count; i++) {
        brief->stops[i] = (struct span){text, ask->stops[i].size};
        if (ask->stops[i].size)
            text = mempcpy(text, ask->stops[i].bytes, ask->stops[i].size);
    }
    brief->rules.stops = brief->stops;
    brief->rules.stop_count = ask->stop_count;
    return OK;
}

static status read_tools(struct brief *brief, const sluice_ask *ask, struct error *error)
{
    TRY(parse_field(ask->tools, "tools", &brief->tools, error));
    TRY(toolbox_read(&brief->toolbox, brief->tools, error));
    if ((unsigned)ask->tool_choice > SLUICE_TOOLS_REQUIRED)
        return MISUSE(error, "tool_choice is %d. Use a value of sluice_tool_choice.", (int)ask->tool_choice);
    brief->requires_call = ask->tool_choice == SLUICE_TOOLS_REQUIRED;
    if (ask->tool_name && !brief->requires_call)
        return MISUSE(error, "tool_name is set, so tool_choice must be SLUICE_TOOLS_REQUIRED.");
    if (brief->requires_call && !brief->toolbox.count)
        return MISUSE(error, "tool_choice requires a call, but there are no tools. Declare one in tools.");
    if (ask->tool_name && !(brief->named_tool = toolbox_find(&brief->toolbox, span_of(ask->tool_name))))
        return MISUSE(error, "tool_choice names the tool \"%s\", which is not in tools. Declare it, or name another.",
                      ask->tool_name);
    brief->rules.toolbox = &brief->toolbox;
    brief->rules.single_call = ask->single_call || ask->tool_name;
    return OK;
}

static status read_schema(struct brief *brief, const sluice_ask *ask, struct error *error)
{
    TRY(parse_field(ask->schema, "schema", &brief->schema, error));
    if (brief->schema && !json_is_object(brief->schema) && !json_is_true(brief->schema))
        return MISUSE(error, "schema must be a JSON schema, which is an object.");
    brief->rules.is_constrained = brief->schema || brief->requires_call;
    return OK;
}

static json_t *response_format_of(json_t *schema)
{
    const char *type = json_string_value(json_object_get(schema, "type"));
    if (json_object_size(schema) == 1 && type && !strcmp(type, "object"))
        return json_pack("{ss}", "type", "json_object");
    return json_pack("{ss s{sO}}", "type", "json_schema", "json_schema", "schema", schema);
}

/* Some templates tell the model what will be enforced. They read that in OpenAI's terms. */
static status add_demands(const struct brief *brief, const sluice_ask *ask, json_t *variables, struct error *error)
{
    if (!json_is_object(variables))
        return OK;
    bool has_choice = brief->toolbox.count && (brief->requires_call || ask->tool_choice == SLUICE_TOOLS_NONE);
    bool has_format = brief->schema && !brief->requires_call;
    json_t *demands =
        json_pack("{ss* so*}", "tool_choice", has_choice ? brief->requires_call ? "required" : "none" : NULL,
                  "response_format", has_format ? response_format_of(brief->schema) : NULL);
    bool is_added = json_object_update_missing(variables, demands) == 0;
    json_decref(demands);
    return is_added ? OK : FAIL_NO_MEMORY(error);
}

static status render(struct brief *brief, const sluice_model *model, const sluice_ask *ask, struct error *error)
{
    json_t *messages = NULL, *variables = NULL;
    status result = parse_field(ask->messages, "messages", &messages, error);
    if (result == OK)
        result = parse_field(ask->variables ? ask->variables : "{}", "variables", &variables, error);
    if (result == OK)
        result = add_demands(brief, ask, variables, error);
    struct conversation conversation = {messages, brief->toolbox.count ? brief->tools : NULL, variables,
                                        ask->reasoning};
    if (result == OK)
        result = chat_render(model->chat, &conversation, &brief->prompt, error);
    json_decref(messages);
    json_decref(variables);
    TRY(result);
    return chat_encode(model->chat, &brief->prompt, &brief->tokens, &brief->token_count, error);
}

/* A model that is shown tools but may not call them is kept from starting to, where one token does that. */
static status ban_calls(struct brief *brief, const sluice_model *model, const struct call_syntax *syntax,
                        struct error *error)
{
    const char *key = syntax->key_token ? syntax->key_token : syntax->openers[0];
    if (!key)
        return OK;
    int32_t *tokens;
    size_t count;
    TRY(tokenizer_encode(model->tokenizer, key, strlen(key), ENCODE_PARSE_CONTROL, &tokens, &count, error));
    bool is_one_token = count == 1 && (uint32_t)tokens[0] < sluice_vocabulary_size(model);
    status result = is_one_token ? add_bias(brief, (sluice_bias){tokens[0], -INFINITY}, error) : OK;
    free(tokens);
    return result;
}

static bool leaves_reasoning_to_model(const struct prompt *prompt)
{
    const struct layout *layout = prompt->format.layout;
    if (!layout || prompt->is_reasoning || (has_messages(layout) && prompt->is_answering))
        return false;
    return !ends_with_tag(trim_blanks(buffer_span(&prompt->rendered.text)), layout->reasoning_close);
}

static status read_conversation(struct brief *brief, const sluice_model *model, const sluice_ask *ask,
                                struct error *error)
{
    TRY(render(brief, model, ask, error));
    struct reply_format format = brief->prompt.format;
    const struct call_syntax *syntax = format.calls ? format.calls : &json_call_syntax;
    format.calls = brief->toolbox.count && ask->tool_choice != SLUICE_TOOLS_NONE ? syntax : NULL;
    brief->rules.format = format;
    brief->rules.starts_reasoning = brief->prompt.is_reasoning;
    brief->rules.reasoning_as_text = ask->reasoning_as_text;

    bool is_off = ask->reasoning && !strcmp(ask->reasoning, "none"), bars_calls = brief->toolbox.count && !format.calls;
    brief->may_open_reasoning = !is_off && leaves_reasoning_to_model(&brief->prompt);
    brief->owes_header = has_messages(format.layout) && !brief->prompt.is_answering;
    brief->is_steered = brief->owes_header && (is_off || bars_calls || ask->reasoning_budget);
    return bars_calls ? ban_calls(brief, model, syntax, error) : OK;
}

static status copy_tokens(struct brief *brief, const sluice_ask *ask, struct error *error)
{
    if (brief->toolbox.count)
        return MISUSE(error, "tools need a conversation. Give messages in place of tokens.");
    struct buffer copy = {0};
    TRY(buffer_append(&copy, ask->tokens, ask->token_count * sizeof *ask->tokens, error));
    brief->tokens = (int32_t *)(void *)copy.bytes;
    brief->token_count = ask->token_count;
    return OK;
}

status brief_read(struct brief *brief, const sluice_model *model, const sluice_ask *ask, struct error *error)
{
    uint32_t vocabulary_size = sluice_vocabulary_size(model);
    if (ask->messages && ask->token_count)
        return MISUSE(error, "The ask has both messages and tokens. Give one of them.");
    TRY(buffer_append(&brief->biases, model->advice.bans.bytes, model->advice.bans.size, error));
    TRY(read_sampling(brief, vocabulary_size, ask, error));
    TRY(read_stops(brief, ask, error));
    TRY(read_tools(brief, ask, error));
    TRY(read_schema(brief, ask, error));
    TRY(ask->messages ? read_conversation(brief, model, ask, error) : copy_tokens(brief, ask, error));
    if (!brief->token_count)
        return MISUSE(error, "The prompt is empty. Give messages or tokens to continue.");
    for (size_t i = 0; i < brief->token_count; i++)
        if ((uint32_t)brief->tokens[i] >= vocabulary_size)
            return MISUSE(error, "The prompt has the token %d, but the model's tokens go from 0 to %u. Correct it.",
                          brief->tokens[i], vocabulary_size - 1);
    return OK;
}

void brief_free(struct brief *brief)
{
    prompt_free(&brief->prompt);
    free(brief->tokens);
    json_decref(brief->schema);
    free(brief->biases.bytes);
    toolbox_free(&brief->toolbox);
    json_decref(brief->tools);
    free(brief->stops);
}
