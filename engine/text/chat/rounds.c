#include "engine/text/chat/rounds.h"

#include "engine/text/chat/values.h"
#include "engine/text/reply/calls.h"

struct walk {
    const struct quirks *quirks;
    const char *id_prefix;
    bool orders_results;
    size_t call_count;
    json_t *adapted;

    /* Of the present round. */
    json_t *results; /* in their order */
    json_t *places;  /* by id, each call's index */
    json_t *answers; /* for each call, the list of its results */
};

/* Ids may be absent, repeated or unknown; then the order tells. */
static size_t answered_call(const struct walk *walk, const json_t *calls, const json_t *result, size_t index)
{
    struct span id = text_at(result, "tool_call_id");
    const json_t *place = json_object_get(walk->places, id.bytes);
    index = MIN(index, json_array_size(calls) - 1);
    return place && !text_is(json_array_get(calls, index), "id", id.bytes) ? (size_t)json_integer_value(place) : index;
}

static status match_results(struct walk *walk, const json_t *calls, struct error *error)
{
    json_object_clear(walk->places);
    json_array_clear(walk->answers);
    for (size_t i = 0; i < json_array_size(calls); i++) {
        TRY(put(walk->places, text_at(json_array_get(calls, i), "id").bytes, json_integer((json_int_t)i), error));
        TRY(push(walk->answers, json_array(), error));
    }
    for (size_t i = 0; i < json_array_size(walk->results); i++) {
        const json_t *result = json_array_get(walk->results, i);
        TRY(push(json_array_get(walk->answers, answered_call(walk, calls, result, i)), shared(result), error));
    }
    return OK;
}

static status name_call(struct walk *walk, json_t *call, const json_t *answers, struct error *error)
{
    if (!json_object_get(call, "type"))
        TRY(put(call, "type", json_string("function"), error));
    if (!walk->id_prefix)
        return OK;
    struct span name = text_at(json_object_get(call, "function"), "name");
    TRY(put(call, "id", json_sprintf("%s%s:%zu", walk->id_prefix, name.bytes, walk->call_count++), error));
    for (size_t i = 0; i < json_array_size(answers); i++)
        TRY(put(json_array_get(answers, i), "tool_call_id", shared(json_object_get(call, "id")), error));
    return OK;
}

/* A result that does not name its tool is given the name, as its place misleads once another is missing. */
static status order_results(struct walk *walk, const json_t *calls, struct error *error)
{
    json_array_clear(walk->results);
    for (size_t i = 0; i < json_array_size(calls); i++) {
        const json_t *name = json_object_get(json_object_get(json_array_get(calls, i), "function"), "name");
        const json_t *answers = json_array_get(walk->answers, i);
        for (size_t a = 0; a < json_array_size(answers); a++) {
            json_t *result = json_array_get(answers, a);
            TRY(push(walk->results, shared(result), error));
            if (!text_at(result, "name").size)
                TRY(put(result, "name", shared(name), error));
        }
    }
    return OK;
}

static status add_round(struct walk *walk, json_t *message, json_t *results, struct error *error)
{
    TRY(push(walk->adapted, message, error));
    return json_array_extend(walk->adapted, results) == 0 ? OK : FAIL_NO_MEMORY(error);
}

/* Takes over the list. */
static json_t *silent_caller(json_t *calls)
{
    return json_pack("{ss sn so}", "role", "assistant", "content", "tool_calls", calls);
}

static status add_call_by_call(struct walk *walk, json_t *message, const json_t *calls, struct error *error)
{
    for (size_t i = 1; i < json_array_size(calls); i++)
        TRY(add_round(walk, silent_caller(json_pack("[O]", json_array_get(calls, i))), json_array_get(walk->answers, i),
                      error));
    return put(message, "tool_calls", json_pack("[O]", json_array_get(calls, 0)), error);
}

static status adapt_round(struct walk *walk, json_t *message, struct error *error)
{
    const json_t *calls = json_object_get(message, "tool_calls");
    TRY(match_results(walk, calls, error));
    if (walk->orders_results)
        TRY(order_results(walk, calls, error));
    if (walk->quirks->restarts_call_count)
        walk->call_count = 0;
    for (size_t i = 0; i < json_array_size(calls); i++)
        TRY(name_call(walk, json_array_get(calls, i), json_array_get(walk->answers, i), error));

    if (walk->quirks->shows_one_call) {
        TRY(add_round(walk, shared(message), json_array_get(walk->answers, 0), error));
        return add_call_by_call(walk, message, calls, error);
    }
    if (!walk->quirks->needs_null || !text_at(message, "content").size)
        return add_round(walk, shared(message), walk->results, error);
    TRY(push(walk->adapted, shared(message), error));
    TRY(add_round(walk, silent_caller(shared(calls)), walk->results, error));
    json_object_del(message, "tool_calls");
    return OK;
}

static status walk_over(struct walk *walk, json_t *messages, struct error *error)
{
    for (size_t i = 0; i < json_array_size(messages);) {
        json_t *message = json_array_get(messages, i++);
        if (!has_role(message, "assistant") || !json_object_get(message, "tool_calls")) {
            TRY(push(walk->adapted, shared(message), error));
            continue;
        }
        json_array_clear(walk->results);
        while (has_role(json_array_get(messages, i), "tool"))
            TRY(push(walk->results, shared(json_array_get(messages, i++)), error));
        TRY(adapt_round(walk, message, error));
    }
    json_array_clear(messages);
    return json_array_extend(messages, walk->adapted) == 0 ? OK : FAIL_NO_MEMORY(error);
}

status adapt_rounds(json_t *messages, const struct quirks *quirks, struct reply_format format, struct error *error)
{
    struct walk walk = {
        .quirks = quirks,
        .id_prefix = format.calls ? format.calls->id_prefix : NULL,
        .orders_results = format.calls && format.calls->orders_results,
        .adapted = json_array(),
        .results = json_array(),
        .places = json_object(),
        .answers = json_array(),
    };
    bool is_allocated = walk.adapted && walk.results && walk.places && walk.answers;
    status result = is_allocated ? walk_over(&walk, messages, error) : FAIL_NO_MEMORY(error);
    json_decref(walk.adapted);
    json_decref(walk.results);
    json_decref(walk.places);
    json_decref(walk.answers);
    return result;
}
