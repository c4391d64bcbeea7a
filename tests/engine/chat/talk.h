/* Renders requests that are written as JSON with ` for ". Failures end the test. */
#pragma once

#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>

#include "engine/text/chat/chat.h"
#include "tests/support/scratch.h"

#define SAYS(role, text) "{`role`: `" role "`, `content`: `" text "`},"
#define SYSTEM(text) SAYS("system", text)
#define USER(text) SAYS("user", text)
#define ASSISTANT(text) SAYS("assistant", text)
#define RESULT(text) "{`role`: `tool`, `tool_call_id`: `call_1`, `content`: `" text "`},"
#define CALL(fields, arguments)     \
    "{`role`: `assistant`, " fields \
    ", `tool_calls`: [{`id`: `call_1`, `function`: {`name`: `f`, `arguments`: " arguments "}}]},"
#define TOOLS "`tools`: [{`type`: `function`, `function`: {`name`: `f`}}]"

struct rendered {
    char text[4096];
    struct reply_format format;
    bool is_reasoning;
};

/* Each of `messages` ends with a comma. `fields` may hold tools, variables and reasoning. */
static inline status render_prompt(const struct chat *chat, const char *messages, const char *fields,
                                   struct prompt *prompt, struct error *error)
{
    char text[4096];
    snprintf(text, sizeof text, "{`messages`: [%.*s]%s%s}", (int)left_after(strlen(messages), 1), messages,
             *fields ? "," : "", fields);
    for (char *tick = text; (tick = strchr(tick, '`'));)
        *tick = '"';
    json_t *request = json_loads(text, JSON_ALLOW_NUL, NULL);
    cr_assert(request, "%s", text);
    struct conversation conversation = {json_object_get(request, "messages"), json_object_get(request, "tools"),
                                        json_object_get(request, "variables"),
                                        json_string_value(json_object_get(request, "reasoning"))};
    json_t *before = json_deep_copy(request);
    status result = chat_render(chat, &conversation, prompt, error);
    cr_assert(json_equal(request, before), "the conversation was changed");
    json_decref(before);
    json_decref(request);
    return result;
}

/* Closes the chat. A refusal comes back as "MISUSED: " or "FAILED: " and its message. */
static inline struct rendered render_once(struct chat *chat, const char *messages, const char *fields)
{
    struct error error;
    struct prompt prompt;
    status result = render_prompt(chat, messages, fields, &prompt, &error);
    struct rendered rendered = {.format = prompt.format, .is_reasoning = prompt.is_reasoning};
    if (result != OK)
        snprintf(rendered.text, sizeof rendered.text, "%s: %.999s", result == MISUSED ? "MISUSED" : "FAILED",
                 error.message);
    else if (prompt.rendered.text.size)
        memcpy(rendered.text, prompt.rendered.text.bytes, MIN(prompt.rendered.text.size, sizeof rendered.text - 1));
    cr_assert(result != OK || prompt.rendered.quoted.size == prompt.rendered.text.size);
    prompt_free(&prompt);
    chat_close(chat);
    return rendered;
}

static inline struct chat *chat_from(const char *source, const struct tokenizer *tokenizer)
{
    struct error error;
    struct chat *chat = NULL;
    ASSERT_OK(chat_open(NULL, tokenizer, scratch_file("t.jinja", source, strlen(source)).text, &chat, &error));
    return chat;
}

static inline struct rendered render(const char *source, const char *messages, const char *fields)
{
    return render_once(chat_from(source, NULL), messages, fields);
}

static inline void expect_text(struct rendered rendered, const char *expected)
{
    cr_expect(strcmp(rendered.text, expected) == 0, "expected\n%s\nbut got\n%s", expected, rendered.text);
}

static inline void expect_part(struct rendered rendered, const char *part)
{
    cr_expect(strstr(rendered.text, part), "\"%s\" is not in: %s", part, rendered.text);
}
