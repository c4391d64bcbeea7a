/* Models that let the server down: files that shrink under it, and a template that forgets calls. */
#include <criterion/criterion.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/support/runs.h"
#include "tests/support/served.h"

static void cut_model_short(void)
{
    cr_assert_eq(truncate(served_model().text, 4096), 0);
}

Test(trouble, a_failed_read_ends_requests_with_its_cause)
{
    static const struct {
        const char *target, *input, *last_event;
    } dialects[] = {
        {CHAT, "\"messages\": [{\"role\": \"user\", \"content\": \"a\"}]", "data: {\"error\":"},
        {"POST /v1/completions", "\"prompt\": \"a\"", "data: {\"error\":"},
        {"POST /v1/responses", "\"input\": \"a\"", "event: response.failed"},
        {"POST /v1/messages", "\"messages\": [{\"role\": \"user\", \"content\": \"a\"}]", "event: error"},
    };
    SERVE("--cache", "0");
    await_log("Ready");
    cut_model_short();
    for (size_t i = 0; i < COUNT_OF(dialects); i++) {
        char body[256];
        snprintf(body, sizeof body, "{%s, " BRIEF "}", dialects[i].input);
        ASSERT_ANSWER(fetch(dialects[i].target, "", body), 500, "m.gguf");
        snprintf(body, sizeof body, "{%s, " BRIEF ", \"stream\": true}", dialects[i].input);
        struct answer stream = fetch(dialects[i].target, "", body);
        ASSERT_ANSWER(stream, 200, dialects[i].last_event);
        ASSERT_SAYS(stream.body, "m.gguf");
    }
    ASSERT_ANSWER(fetch("GET /status", "", NULL), 200, "\"requests\":[]");
    served_stop(SIGTERM);
}

Test(trouble, a_failed_read_in_mid_answer_is_the_last_event)
{
    SERVE(SLOWLY("50M"));
    int wire = wire_open();
    wire_request(wire, CHAT, "", chat_body(4, "\"stream\": true, \"ignore_eos\": true"));
    AWAIT(number_at(fetch("GET /status", "", NULL).body, "requests.0.output_tokens") > 1);
    cut_model_short();
    struct answer stream = wire_answer(wire);
    ASSERT_ANSWER(stream, 200, "m.gguf");
    cr_assert_null(strstr(stream.body, "\"finish_reason\":\""), "%s", stream.body);
    served_stop(SIGTERM);
}

Test(trouble, a_model_sees_the_calls_that_its_template_would_drop)
{
    static const char source[] = "{{ tools | tojson }} Call with <|tool_call|>."
                                 "{% for m in messages %}[{{ m.role }}]{{ m.content }}{% endfor %}";
    static const char request[] =
        "{\"messages\": [{\"role\": \"user\", \"content\": \"q\"}, {\"role\": \"assistant\", \"content\": \"Wait.\", "
        "\"tool_calls\": [{\"function\": {\"name\": \"f\", \"arguments\": {\"a\": 1}}}, "
        "{\"function\": {\"name\": \"g\", \"arguments\": {}}}]}, {\"role\": \"tool\", \"content\": \"r\"}]}";
    struct path template = scratch_file("t.jinja", source, strlen(source));
    struct path file = scratch_file("r.json", request, strlen(request));
    ASSERT_SAYS(SLUICE("template", served_model().text, "--chat-template-file", template.text, "-f", file.text).out,
                "Wait.\n<tool_call>[{\"name\": \"f\", \"arguments\": {\"a\": 1}}, "
                "{\"name\": \"g\", \"arguments\": {}}][tool]r");
    ASSERT_SAYS(SLUICE("template", template.text, "-f", file.text).out, "[assistant]Wait.[tool]r");
}
