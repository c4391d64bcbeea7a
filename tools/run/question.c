#include "tools/run/question.h"

#include <stdlib.h>
#include <string.h>

#include "io/log.h"
#include "tools/report.h"

static const char *input_path(const struct arguments *arguments)
{
    return arguments->file ? arguments->file : "-";
}

/* The first flag that was given and only a template can honour; or NULL. */
static const char *flag_for_templates(const struct arguments *arguments, const sluice_ask *ask)
{
    if (arguments->system)
        return "--system";
    if (arguments->reasoning_budget != UNSET)
        return "--reasoning-budget";
    if (ask->reasoning)
        return "--reasoning";
    if (arguments->template_file)
        return "--chat-template-file";
    return ask->variables ? "--chat-template-kwargs" : NULL;
}

static status pose_text(const struct arguments *arguments, sluice_model *model, sluice_ask ask,
                        sluice_request **request, struct error *error)
{
    const char *flag = flag_for_templates(arguments, &ask);
    if (arguments->raw && flag)
        return MISUSE(error, "%s needs the chat template, which --raw skips. Leave one of them out.", flag);
    if (!arguments->raw)
        log_line("The model has no chat template, so it continues the text%s. --chat-template-file gives it one.",
                 flag ? ", and the flags for chatting are skipped" : "");
    int32_t *tokens = NULL;
    status result = read_prompt(model, arguments->prompt, input_path(arguments), &tokens, &ask.token_count, error);
    ask.tokens = tokens;
    if (result == OK)
        result = API(sluice_request_create(model, &ask, request, OUTER(error)));
    free(tokens);
    return result;
}

static json_t *message_from(const char *role, const char *text, size_t size)
{
    return json_pack("{ss so}", "role", role, "content", json_lenient_string(text, size));
}

/* NULL if memory is short. */
static char *spell_messages(const char *system, const char *text, size_t size)
{
    json_t *question = message_from("user", text, size);
    json_t *messages = system ? json_pack("[oo]", message_from("system", system, strlen(system)), question)
                              : json_pack("[o]", question);
    char *spelled = json_dumps(messages, JSON_COMPACT);
    json_decref(messages);
    return spelled;
}

status pose_question(const struct arguments *arguments, sluice_model *model, sluice_ask ask, sluice_request **request,
                     struct error *error)
{
    if (arguments->raw || !sluice_chat_template(model))
        return pose_text(arguments, model, ask, request, error);
    char *text;
    size_t size;
    TRY(read_prompt_text(model, arguments->prompt, input_path(arguments), &text, &size, error));
    char *messages = spell_messages(arguments->system, text, size);
    free(text);
    if (size == 0) {
        free(messages);
        return MISUSE(error, EMPTY_PROMPT);
    }
    ask.messages = messages;
    status result = messages ? API(sluice_request_create(model, &ask, request, OUTER(error))) : FAIL_NO_MEMORY(error);
    free(messages);
    return result;
}
