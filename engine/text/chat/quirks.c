#include "engine/text/chat/quirks.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

#include "engine/text/chat/tool_text.h"
#include "engine/text/chat/values.h"

/* Each text is a mark of its own, in digits, which come through any change of case. */
#define SAYS(role, mark) "{\"role\": \"" role "\", \"content\": \"" mark "\"}"
#define SYSTEM_TEXT "73310"
#define QUESTION "73311"
#define ANSWER "73312"
#define REMINDER "73313"
#define FOLLOW_UP "73314"
#define TOOL_NAME "73315"
#define ARGUMENT "73316"
#define RESULT "73317"
#define THOUGHT "73318"
#define SECOND_ARGUMENT "73319"

#define SYSTEM SAYS("system", SYSTEM_TEXT) ","
#define ASKS SAYS("user", QUESTION)
#define ANSWERS "," SAYS("assistant", ANSWER)
#define REMINDS "," SAYS("system", REMINDER)
#define ASKS_AGAIN "," SAYS("user", FOLLOW_UP)
#define ASKS_IN_PARTS                                                                       \
    "{\"role\": \"user\", \"content\": [{\"type\": \"text\", \"text\": \"" QUESTION "\"}, " \
    "{\"type\": \"text\", \"text\": \"" FOLLOW_UP "\"}]}"

#define CALL(id, argument)                                                                                            \
    "{\"id\": \"" id "\", \"type\": \"function\", \"function\": {\"name\": \"f\", \"arguments\": {\"a\": \"" argument \
    "\"}}}"
#define CALLER(fields, calls) ",{\"role\": \"assistant\", " fields ", \"tool_calls\": [" calls "]}"
#define RETURNS(id) ",{\"role\": \"tool\", \"tool_call_id\": \"" id "\", \"content\": \"" RESULT "\"}"
#define ROUND(id, fields) CALLER(fields, CALL(id, ARGUMENT)) RETURNS(id)
#define CALLS(fields) ASKS ROUND("call00001", fields)
#define CALLS_TWO                                                                                                  \
    ASKS CALLER(SILENTLY, CALL("call00001", ARGUMENT) "," CALL("call00002", SECOND_ARGUMENT)) RETURNS("call00001") \
        RETURNS("call00002")
#define SILENTLY "\"content\": \"\""
#define THOUGHT_IN(key) ", \"" key "\": \"" THOUGHT "\""
#define THINKING_IN(key) CALLS(SILENTLY THOUGHT_IN(key))
#define SAYING_AND_THINKING                                                                                          \
    CALLS("\"content\": \"" ANSWER "\"" THOUGHT_IN("reasoning_content") THOUGHT_IN("thinking") THOUGHT_IN("reasonin" \
                                                                                                          "g"))

#define TOOL(fields) "[{\"type\": \"function\", \"function\": {\"name\": \"f" TOOL_NAME "\"" fields "}}]"
#define WHOLE_TOOL                                                                           \
    TOOL(", \"description\": \"d\", \"parameters\": {\"type\": \"object\", \"properties\": " \
         "{\"a\": {\"type\": \"string\", \"description\": \"d\"}}, \"required\": [\"a\"]}")

struct probe {
    const struct jinja *template;
    const json_t *variables;
    bool spells_arguments;
    bool is_starved;           /* a try failed for lack of memory, which says nothing of the template */
    struct marked_text output; /* of the last try; empty if that failed */
};

static bool try_request(struct probe *probe, const char *request)
{
    struct error unused;
    errno = 0;
    json_t *variables = json_loads(request, 0, NULL);
    const json_t *messages = json_object_get(variables, "messages");
    bool rendered = true;
    for (size_t i = 0; probe->spells_arguments && i < json_array_size(messages); i++)
        rendered &= write_arguments(json_array_get(messages, i), &unused) == OK;
    struct jinja_setup setup = {.variables = variables, .is_trial = true};
    rendered = rendered && json_object_update_missing(variables, (json_t *)probe->variables) == 0 &&
               jinja_render(probe->template, &setup, &probe->output, &unused) == OK;
    json_decref(variables);
    if (!rendered)
        probe->output.text.size = 0;
    probe->is_starved |= !rendered && errno == ENOMEM;
    return rendered;
}

#define RENDERS_WITH(probe, tools, messages) \
    try_request(probe, "{\"thinking\": true, \"tools\": " tools ", \"messages\": [" messages "]}")
#define RENDERS(probe, messages) RENDERS_WITH(probe, "null", messages)

static bool shows_in_order(const struct probe *probe, const char *const *marks)
{
    struct span rest = buffer_span(&probe->output.text);
    for (; *marks; marks++) {
        const char *found = rest.size ? memmem(rest.bytes, rest.size, *marks, strlen(*marks)) : NULL;
        if (!found)
            return false;
        rest = span_from(rest, (size_t)(found - rest.bytes));
    }
    return true;
}

#define SHOWS(probe, ...) shows_in_order(probe, (const char *const[]){__VA_ARGS__, NULL})

static void probe_roles(struct probe *probe, const char *source, struct quirks *quirks)
{
    quirks->lacks_developer = !strstr(source, "'developer'") && !strstr(source, "\"developer\"");
    quirks->needs_alternation = !RENDERS(probe, ASKS ASKS_AGAIN);
    bool takes_system = RENDERS(probe, SYSTEM ASKS);
    if (takes_system && SHOWS(probe, SYSTEM_TEXT)) {
        RENDERS(probe, SYSTEM ASKS ANSWERS REMINDS ASKS_AGAIN);
        quirks->lacks_later_system = !SHOWS(probe, ANSWER, REMINDER, FOLLOW_UP);
    } else if (!takes_system || !strstr(source, "system")) { /* or else it leaves them out on purpose */
        quirks->lacks_system = quirks->lacks_later_system = true;
    }
}

static const char *probe_reasoning_key(struct probe *probe)
{
    if (RENDERS_WITH(probe, WHOLE_TOOL, THINKING_IN("reasoning_content")) && SHOWS(probe, THOUGHT))
        return NULL;
    if (RENDERS_WITH(probe, WHOLE_TOOL, THINKING_IN("thinking")) && SHOWS(probe, THOUGHT))
        return "thinking";
    return RENDERS_WITH(probe, WHOLE_TOOL, THINKING_IN("reasoning")) && SHOWS(probe, THOUGHT) ? "reasoning" : NULL;
}

static void probe_reasoning(struct probe *probe, struct quirks *quirks)
{
    quirks->reasoning_key = probe_reasoning_key(probe);
    if (!SHOWS(probe, THOUGHT))
        return;
    quirks->is_reasoning_tight = SHOWS(probe, THOUGHT "<");
    bool shows_results = SHOWS(probe, RESULT);
    RENDERS_WITH(probe, WHOLE_TOOL, SAYING_AND_THINKING);
    quirks->lacks_preamble = shows_results && !SHOWS(probe, ANSWER, RESULT);
}

/* A hash of the prompt, or 0 if there is none. */
static uint64_t try_effort(struct probe *probe, const char *key, const char *effort)
{
    char request[256];
    snprintf(request, sizeof request, "{\"thinking\": true, \"%s\": \"%s\", \"tools\": null, \"messages\": [" ASKS "]}",
             key, effort);
    return try_request(probe, request) ? XXH3_64bits(probe->output.text.bytes, probe->output.text.size) : 0;
}

static void probe_efforts(struct probe *probe, const char *source, struct quirks *quirks)
{
    quirks->effort_key =
        strstr(source, "thinking_effort") && !strstr(source, "reasoning_effort") ? "thinking_effort" : NULL;
    const char *key = quirks->effort_key ? quirks->effort_key : "reasoning_effort";
    uint64_t low = try_effort(probe, key, "low"), medium = try_effort(probe, key, "medium");
    uint64_t high = try_effort(probe, key, "high"), most = try_effort(probe, key, "max");
    quirks->lacks_low_effort = high && (!low || (low == most && most != high));
    quirks->lacks_medium_effort = high && (!medium || (medium == most && most != high));
}

static bool shows_calls(struct probe *probe)
{
    return (RENDERS_WITH(probe, WHOLE_TOOL, CALLS(SILENTLY)) && SHOWS(probe, ARGUMENT)) ||
           (RENDERS_WITH(probe, WHOLE_TOOL, CALLS("\"content\": null")) && SHOWS(probe, ARGUMENT));
}

static void probe_rounds(struct probe *probe, struct quirks *quirks)
{
    RENDERS_WITH(probe, WHOLE_TOOL, CALLS_TWO);
    quirks->shows_one_call = SHOWS(probe, ARGUMENT) && !SHOWS(probe, SECOND_ARGUMENT);
    RENDERS_WITH(probe, WHOLE_TOOL, CALLS(SILENTLY) ROUND("call00002", SILENTLY));
    quirks->restarts_call_count = SHOWS(probe, RESULT, "f:0", ARGUMENT);
}

static void probe_tools(struct probe *probe, struct quirks *quirks)
{
    if (!shows_calls(probe)) {
        probe->spells_arguments = true;
        quirks->needs_text_arguments = shows_calls(probe);
        probe->spells_arguments = quirks->needs_text_arguments;
    }
    bool takes_tools = RENDERS_WITH(probe, WHOLE_TOOL, ASKS);
    quirks->hides_tools = takes_tools && !SHOWS(probe, TOOL_NAME);
    quirks->needs_whole_tools = takes_tools && !RENDERS_WITH(probe, TOOL(""), ASKS);

    bool takes_calls = RENDERS_WITH(probe, WHOLE_TOOL, CALLS(SILENTLY)), showed_none = SHOWS(probe, "None");
    quirks->hides_calls = !SHOWS(probe, ARGUMENT);
    quirks->hides_results = !SHOWS(probe, RESULT);
    quirks->needs_short_ids = takes_calls && !RENDERS_WITH(probe, WHOLE_TOOL, ASKS ROUND("call_0123456789", SILENTLY));

    bool takes_null = RENDERS_WITH(probe, WHOLE_TOOL, CALLS("\"content\": null"));
    quirks->rejects_null = !takes_null || (SHOWS(probe, "None") && !showed_none);
    quirks->needs_null = quirks->hides_calls && SHOWS(probe, ARGUMENT);
    quirks->hides_calls &= !quirks->needs_null;
}

status quirks_of(const struct jinja *template, const char *source, const json_t *variables, struct quirks *found,
                 struct error *error)
{
    struct probe probe = {.template = template, .variables = variables};
    struct quirks quirks = {0};
    /* What does not show a plain exchange cannot be judged by what else it shows. */
    if (RENDERS(&probe, ASKS ANSWERS ASKS_AGAIN) && SHOWS(&probe, QUESTION, ANSWER, FOLLOW_UP)) {
        probe_roles(&probe, source, &quirks);
        quirks.lacks_parts = !RENDERS(&probe, ASKS_IN_PARTS) || !SHOWS(&probe, QUESTION FOLLOW_UP);
        probe_tools(&probe, &quirks);
        probe_rounds(&probe, &quirks);
        probe_reasoning(&probe, &quirks);
        probe_efforts(&probe, source, &quirks);
        quirks.lacks_tools = quirks.hides_calls && !strstr(source, "tools");
    }
    free(probe.output.text.bytes);
    free(probe.output.quoted.bytes);
    *found = quirks;
    errno = probe.is_starved ? ENOMEM : 0;
    return probe.is_starved ? FAIL_NO_MEMORY(error) : OK;
}
