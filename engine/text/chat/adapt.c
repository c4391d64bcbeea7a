#include "engine/text/chat/adapt.h"

#include <inttypes.h>
#include <stdlib.h>
#include <xxhash.h>

#include "engine/text/chat/rounds.h"
#include "engine/text/chat/tool_text.h"
#include "engine/text/chat/values.h"

static bool instructs(const json_t *message)
{
    return has_role(message, "system") || has_role(message, "developer");
}

static json_t *empty_message(const char *role)
{
    return json_pack("{ss ss}", "role", role, "content", "");
}

/* ---- One message ---- */

static status shorten_id(json_t *holder, const char *key, struct error *error)
{
    enum { ID_SIZE = 9 };
    struct span id = text_at(holder, key);
    if (id.size == ID_SIZE)
        return OK;
    return put(holder, key, json_sprintf("%0*" PRIx64, ID_SIZE, XXH3_64bits(id.bytes, id.size) >> (64 - 4 * ID_SIZE)),
               error);
}

static status adapt_calls(json_t *message, const struct quirks *quirks, struct reply_format format, struct error *error)
{
    json_t *calls = json_object_get(message, "tool_calls");
    bool is_null = json_is_null(json_object_get(message, "content"));
    if (quirks->hides_calls && (!quirks->is_bare || format.calls == &json_call_syntax || is_null))
        return write_calls(message, format, error);
    for (size_t i = 0; quirks->needs_short_ids && i < json_array_size(calls); i++)
        TRY(shorten_id(json_array_get(calls, i), "id", error));
    if (quirks->needs_text_arguments)
        TRY(write_arguments(message, error));
    if (quirks->needs_null && text_at(message, "content").size == 0)
        return put(message, "content", json_null(), error);
    return is_null && quirks->rejects_null ? put(message, "content", json_string(""), error) : OK;
}

static status rename_reasoning(json_t *message, const char *key, struct error *error)
{
    const json_t *reasoning = json_object_get(message, "reasoning_content");
    /* Such templates show text before a call as the reasoning, and refuse to have both. */
    bool is_taken = json_object_get(message, "tool_calls") && text_at(message, "content").size;
    return reasoning && !is_taken ? put(message, key, shared(reasoning), error) : OK;
}

/* The text then follows the reasoning, as it did in the reply. */
static status fold_preamble(json_t *message, struct error *error)
{
    struct span reasoning = text_at(message, "reasoning_content"), text = text_at(message, "content");
    if (!json_object_get(message, "tool_calls") || !text.size)
        return OK;
    TRY(put(message, "reasoning_content",
            json_pack("s%++%", reasoning.bytes, reasoning.size, reasoning.size ? "\n\n" : "", text.bytes, text.size),
            error));
    json_object_del(message, "reasoning");
    return put(message, "content", json_string(""), error);
}

static status adapt_message(json_t *message, const struct quirks *quirks, struct reply_format format,
                            struct error *error)
{
    if (quirks->lacks_developer && has_role(message, "developer"))
        TRY(put(message, "role", json_string("system"), error));
    if (quirks->lacks_preamble && !quirks->is_bare)
        TRY(fold_preamble(message, error));
    if (quirks->reasoning_key)
        TRY(rename_reasoning(message, quirks->reasoning_key, error));
    if (json_object_get(message, "tool_calls"))
        TRY(adapt_calls(message, quirks, format, error));
    if (quirks->needs_short_ids && has_role(message, "tool"))
        TRY(shorten_id(message, "tool_call_id", error));
    return OK;
}

/* ---- Their order ---- */

/* Lays messages down one by one. Those that join the last are gathered, so that a long run of them is copied once. */
struct lineup {
    json_t *messages, *last;
    struct buffer joining;
};

static status lineup_settle(struct lineup *lineup, struct error *error)
{
    struct span joining = buffer_span(&lineup->joining);
    lineup->joining.size = 0;
    return joining.size ? extend_content(lineup->last, "\n\n", joining, error) : OK;
}

/* Takes over the message. */
static status lineup_add(struct lineup *lineup, json_t *message, struct error *error)
{
    TRY(push(lineup->messages, message, error));
    TRY(lineup_settle(lineup, error));
    lineup->last = message;
    return OK;
}

static status lineup_join(struct lineup *lineup, const json_t *message, struct error *error)
{
    struct span text = text_at(message, "content");
    if (lineup->joining.size && text.size)
        TRY(buffer_append(&lineup->joining, "\n\n", 2, error));
    TRY(buffer_append(&lineup->joining, text.bytes, text.size, error));
    const json_t *calls = json_object_get(message, "tool_calls");
    return calls ? put(lineup->last, "tool_calls", shared(calls), error) : OK;
}

bool needs_lesson(const json_t *tools, const struct quirks *quirks, struct reply_format format)
{
    bool is_untold = quirks->lacks_tools || (quirks->hides_tools && !quirks->is_bare);
    return json_array_size(tools) && is_untold && format.calls && format.calls->example;
}

/* Lays down the system messages that the conversation starts with, and sets `*count` to their number. */
static status line_up_opening(struct lineup *lineup, json_t *messages, const json_t *tools, const struct quirks *quirks,
                              struct reply_format format, size_t *count, struct error *error)
{
    for (json_t *message; instructs(message = json_array_get(messages, *count)); ++*count)
        TRY(lineup->last && quirks->lacks_later_system ? lineup_join(lineup, message, error)
                                                       : lineup_add(lineup, shared(message), error));
    TRY(lineup_settle(lineup, error));
    if (needs_lesson(tools, quirks, format)) {
        if (!lineup->last)
            TRY(lineup_add(lineup, empty_message("system"), error));
        TRY(write_lesson(tools, format.calls, lineup->last, error));
    }
    if (!quirks->lacks_system || !lineup->last)
        return OK;
    TRY(put(lineup->last, "role", json_string("user"), error));
    const json_t *question = json_array_get(messages, *count);
    if (!has_role(question, "user"))
        return OK;
    ++*count;
    return lineup_join(lineup, question, error);
}

/* Whether a template that wants user and assistant in turn would refuse `message` after `last`. */
static bool breaks_turns(const json_t *last, const json_t *message)
{
    if (has_role(message, "user"))
        return has_role(last, "user") || has_role(last, "tool");
    return has_role(message, "assistant") && has_role(last, "assistant") && !json_object_get(last, "tool_calls");
}

static status line_up(struct lineup *lineup, json_t *messages, const json_t *tools, const struct quirks *quirks,
                      struct reply_format format, struct error *error)
{
    size_t i = 0;
    TRY(line_up_opening(lineup, messages, tools, quirks, format, &i, error));
    if (quirks->needs_alternation && !has_role(lineup->last, "user") &&
        has_role(json_array_get(messages, i), "assistant"))
        TRY(lineup_add(lineup, empty_message("user"), error));
    for (bool follows_result = false; i < json_array_size(messages); i++) {
        json_t *message = json_array_get(messages, i);
        bool is_result = has_role(message, "tool") && (quirks->lacks_tools || quirks->hides_results);
        if (is_result)
            TRY(write_result(message, error));
        if (quirks->lacks_later_system && instructs(message))
            TRY(put(message, "role", json_string("user"), error));
        bool joins =
            (is_result && follows_result) || (quirks->needs_alternation && breaks_turns(lineup->last, message));
        TRY(joins ? lineup_join(lineup, message, error) : lineup_add(lineup, shared(message), error));
        follows_result = is_result;
    }
    return lineup_settle(lineup, error);
}

status adapt_messages(json_t *messages, const json_t *tools, const struct quirks *quirks, struct reply_format format,
                      json_t *adapted, struct error *error)
{
    if (!quirks->is_bare)
        TRY(adapt_rounds(messages, quirks, format, error));
    for (size_t i = 0; i < json_array_size(messages); i++)
        TRY(adapt_message(json_array_get(messages, i), quirks, format, error));
    struct lineup lineup = {.messages = adapted};
    status result = line_up(&lineup, messages, tools, quirks, format, error);
    free(lineup.joining.bytes);
    return result;
}
