/* sluice template: the prompt that a chat request renders to. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "engine/format/json.h"
#include "engine/format/paths.h"
#include "engine/text/chat/chat.h"
#include "io/text_file.h"
#include "tools/load.h"

static bool names_a_template(const char *path)
{
    static const char *const suffixes[] = {".jinja", ".jinja2", ".j2", ".tmpl", ".txt"};
    for (size_t i = 0; i < COUNT_OF(suffixes); i++)
        if (has_suffix(path, suffixes[i]))
            return true;
    return false;
}

static status open_chat(const struct arguments *arguments, struct chat **chat, struct error *error)
{
    if (names_a_template(arguments->operand)) {
        if (arguments->template_file)
            return MISUSE(error, "%s is a template already. Leave --chat-template-file out, or name a model.",
                          arguments->operand);
        return chat_open(NULL, NULL, arguments->operand, chat, error);
    }
    struct checkpoint *checkpoint;
    TRY(checkpoint_open(arguments->operand, &checkpoint, error));
    status result = chat_open(checkpoint, NULL, arguments->template_file, chat, error);
    checkpoint_close(checkpoint);
    return result;
}

static status read_request(const char *path, const char *name, json_t **request, struct error *error)
{
    char *text;
    size_t size;
    TRY(file_read_text(path, 256 * MIB, &text, &size, error));
    status result = json_parse(text, size, name, request, error);
    free(text);
    if (result == OK && !json_is_object(*request))
        return FAIL(error, "%s is not a JSON object. Give a request such as {\"messages\": [...]}.", name);
    return result;
}

/* NULL for null, as clients write what they leave out. */
static json_t *member(const json_t *request, const char *key)
{
    json_t *value = json_object_get(request, key);
    return json_is_null(value) ? NULL : value;
}

/* The request's variables go over those of the flag. */
static status add_variables(const json_t *request, json_t *variables, struct error *error)
{
    json_t *given = member(request, "chat_template_kwargs"), *adds_prompt = member(request, "add_generation_prompt");
    if (given && !json_is_object(given))
        return MISUSE(error, "chat_template_kwargs must be an object.");
    if (adds_prompt && !json_is_boolean(adds_prompt))
        return MISUSE(error, "add_generation_prompt must be true or false.");
    if (!variables || (given && json_object_update(variables, given) != 0) ||
        (adds_prompt && json_object_set(variables, "add_generation_prompt", adds_prompt) != 0))
        return FAIL_NO_MEMORY(error);
    return OK;
}

static status print_prompt(const struct chat *chat, const sluice_ask *defaults, const json_t *request,
                           struct error *error)
{
    const json_t *effort = member(request, "reasoning_effort");
    if (effort && !json_is_string(effort))
        return MISUSE(error, "reasoning_effort must be a string, such as \"low\".");
    json_t *variables = json_loads(defaults->variables ? defaults->variables : "{}", JSON_ALLOW_NUL, NULL);
    struct conversation conversation = {member(request, "messages"), member(request, "tools"), variables,
                                        effort ? json_string_value(effort) : defaults->reasoning};
    struct prompt prompt = {0};
    status result = add_variables(request, variables, error);
    if (result == OK)
        result = chat_render(chat, &conversation, &prompt, error);
    if (result == OK && prompt.rendered.text.size)
        fwrite(prompt.rendered.text.bytes, 1, prompt.rendered.text.size, stdout);
    prompt_free(&prompt);
    json_decref(variables);
    return result;
}

status template_command(const struct arguments *arguments, struct error *error)
{
    if (!arguments->file && isatty(STDIN_FILENO))
        return MISUSE(error, "template needs a request. Give -f REQUEST.json, or pipe one in.");
    const char *path = arguments->file ? arguments->file : "-", *name = strcmp(path, "-") ? path : "The request";
    sluice_ask defaults;
    struct chat *chat;
    TRY(ask_from_arguments(arguments, &defaults, error));
    TRY(open_chat(arguments, &chat, error));
    json_t *request = NULL;
    status result = read_request(path, name, &request, error);
    if (result == OK)
        result = print_prompt(chat, &defaults, request, error);
    json_decref(request);
    chat_close(chat);
    /* The fault is in a file, not on the command line. */
    return result == MISUSED && request ? FAIL(error, "%s: %s", name, error->message) : result;
}
