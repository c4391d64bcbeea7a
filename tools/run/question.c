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

/* The caller owns `*question`, after a failure too. */
static status read_question(const struct arguments *arguments, const sluice_model *model, json_t **question,
                            struct error *error)
{
    char *text;
    size_t size;
    TRY(read_prompt_text(model, arguments->prompt, input_path(arguments), &text, &size, error));
    *question = json_lenient_string(text, size);
    free(text);
    if (!*question)
        return FAIL_NO_MEMORY(error);
    /* Mending triples a byte, and the room in --ram was judged by the size before it. */
    size_t mended_size = json_string_length(*question);
    if (mended_size > size + 64 * KIB)
        return FAIL(error, "Much of the prompt is not UTF-8. Save it as UTF-8, or give its bytes with --raw.");
    if (mended_size > size)
        log_line("Bytes of the prompt that are not UTF-8 are read as U+FFFD.");
    return size ? OK : MISUSE(error, EMPTY_PROMPT);
}

/* NULL if memory is short. */
static char *spell_messages(const char *system, json_t *question)
{
    json_t *last = json_pack("{ss sO}", "role", "user", "content", question);
    json_t *messages = system ? json_pack("[{ss so} o]", "role", "system", "content",
                                          json_lenient_string(system, strlen(system)), last)
                              : json_pack("[o]", last);
    char *spelled = json_dumps(messages, JSON_COMPACT);
    json_decref(messages);
    return spelled;
}

status pose_question(const struct arguments *arguments, sluice_model *model, sluice_ask ask, sluice_request **request,
                     struct error *error)
{
    if (arguments->raw || !sluice_chat_template(model))
        return pose_text(arguments, model, ask, request, error);
    json_t *question = NULL;
    status result = read_question(arguments, model, &question, error);
    char *messages = result == OK ? spell_messages(arguments->system, question) : NULL;
    json_decref(question);
    TRY(result);
    ask.messages = messages;
    result = messages ? API(sluice_request_create(model, &ask, request, OUTER(error))) : FAIL_NO_MEMORY(error);
    free(messages);
    return result;
}
