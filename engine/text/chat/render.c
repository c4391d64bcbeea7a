/* The way of a conversation: it is checked, adapted to the template, and rendered. */
#include <errno.h>
#include <stdlib.h>

#include "engine/text/chat/adapt.h"
#include "engine/text/chat/messages.h"
#include "engine/text/chat/parts.h"
#include "engine/text/chat/reasoning.h"
#include "engine/text/chat/tool_text.h"
#include "engine/text/chat/values.h"
#include "io/log.h"

/* Follows the text that is to be continued, to show where the template put its end. */
#define END_MARK "60147395288106"

struct rendering {
    const struct form *form;
    json_t *roles, *defaults; /* copies of the chat's, as threads that shared them would all write their counts */
    json_t *read, *messages, *tools, *variables;
};

static bool holds(const json_t *object, const json_t *string)
{
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)object, key, value)
        if (value == string)
            return true;
    return false;
}

/* By identity: a message may well have the same text as one of them. */
static bool is_trusted(void *context, const json_t *string)
{
    const struct rendering *rendering = context;
    return holds(rendering->roles, string) || holds(rendering->defaults, string);
}

static status trust_roles(const struct rendering *rendering, struct error *error)
{
    for (size_t i = 0; i < json_array_size(rendering->messages); i++) {
        json_t *message = json_array_get(rendering->messages, i);
        TRY(put(message, "role", shared(json_object_get(rendering->roles, text_at(message, "role").bytes)), error));
    }
    return OK;
}

static status gather_variables(const struct rendering *rendering, const struct conversation *conversation,
                               struct error *error)
{
    json_t *variables = rendering->variables, *given = (json_t *)conversation->variables;
    if (given && !json_is_null(given) && !json_is_object(given))
        return MISUSE(error, "chat_template_kwargs must be an object.");
    if (json_is_object(given) && json_object_update(variables, given) != 0)
        return FAIL_NO_MEMORY(error);
    TRY(put(variables, "messages", shared(rendering->messages), error));
    TRY(put(variables, "tools", json_array_size(rendering->tools) ? shared(rendering->tools) : json_null(), error));
    return reasoning_set_variables(conversation->reasoning, rendering->form->source, &rendering->form->quirks,
                                   variables, error);
}

/* But for a lack of memory, what stops a template that compiled lies in what it was given, and a retry would not help.
 */
static status apply_template(struct rendering *rendering, struct marked_text *output, struct error *error)
{
    struct jinja_setup setup = {rendering->variables, is_trusted, rendering, .now = time(NULL)};
    status result = jinja_render(rendering->form->template, &setup, output, error);
    if (result == OK)
        return OK;
    if (result == FAILED && errno == ENOMEM)
        return FAILED;
    return MISUSE(error, "The chat template %s these messages: %s", result == MISUSED ? "refuses" : "cannot render",
                  error->message);
}

static bool cut_at_end_mark(struct marked_text *marked)
{
    for (size_t at = marked->text.size; at-- > 0;) {
        if (span_starts_with(span_from(buffer_span(&marked->text), at), span_of(END_MARK))) {
            marked->text.size = marked->quoted.size = at;
            return true;
        }
    }
    return false;
}

/* Renders up to the end of the last message's text; or as usual, if the template does not show that. */
static status continue_last(struct rendering *rendering, json_t *last, struct prompt *prompt, struct error *error)
{
    struct marked_text *output = &prompt->rendered;
    TRY(extend_content(last, "", span_of(END_MARK), error));
    TRY(put(rendering->variables, "add_generation_prompt", json_false(), error));
    status result = apply_template(rendering, output, error);
    prompt->is_answering = result == OK && cut_at_end_mark(output);
    if (prompt->is_answering || result == FAILED)
        return result;
    struct span text = text_at(last, "content");
    TRY(put(last, "content", json_stringn(text.bytes, text.size - strlen(END_MARK)), error));
    TRY(put(rendering->variables, "add_generation_prompt", json_true(), error));
    return apply_template(rendering, output, error);
}

static json_t *last_of(const json_t *list)
{
    return json_array_get(list, json_array_size(list) - 1);
}

static status render(struct rendering *rendering, const struct conversation *conversation, struct prompt *prompt,
                     struct error *error)
{
    const struct form *form = rendering->form;
    TRY(messages_tidy(conversation->messages, &form->quirks, rendering->read, error));
    TRY(tools_read(conversation->tools, &form->quirks, rendering->tools, error));
    bool has_lesson = needs_lesson(rendering->tools, &form->quirks, form->format);
    if (json_array_size(rendering->tools) && form->quirks.hides_tools && !has_lesson)
        log_line("The chat template does not show the model its tools. --chat-template-file takes one that does.");

    const json_t *last = last_of(rendering->read);
    bool continues = has_role(last, "assistant") && !json_object_get(last, "tool_calls") &&
                     !json_object_get(conversation->variables, "add_generation_prompt");
    if (continues && !text_at(last, "content").size && !text_at(last, "reasoning_content").size &&
        json_array_size(rendering->read) > 1) {
        json_array_remove(rendering->read, json_array_size(rendering->read) - 1);
        continues = false;
    }
    TRY(adapt_messages(rendering->read, rendering->tools, &form->quirks, form->format, rendering->messages, error));
    TRY(trust_roles(rendering, error));
    TRY(gather_variables(rendering, conversation, error));
    errno = 0;
    TRY(continues ? continue_last(rendering, last_of(rendering->messages), prompt, error)
                  : apply_template(rendering, &prompt->rendered, error));
    if (has_lesson)
        trust_lesson(json_array_get(rendering->messages, 0), form->format.calls, &prompt->rendered);
    prompt->format = form->format;
    return reasoning_settle(conversation->reasoning, prompt, error);
}

status chat_render(const struct chat *chat, const struct conversation *conversation, struct prompt *prompt,
                   struct error *error)
{
    *prompt = (struct prompt){0};
    if (chat->trouble)
        return FAIL(error, "%s", chat->trouble);
    struct rendering rendering = {
        .form = chat->for_tools.source && json_array_size(conversation->tools) ? &chat->for_tools : &chat->plain,
        .roles = json_deep_copy(chat->roles),
        .defaults = json_deep_copy(chat->variables),
        .read = json_array(),
        .messages = json_array(),
        .tools = json_array(),
    };
    rendering.variables = shallow_copy(rendering.defaults);
    bool is_allocated =
        rendering.roles && rendering.read && rendering.messages && rendering.tools && rendering.variables;
    status result = is_allocated ? render(&rendering, conversation, prompt, error) : FAIL_NO_MEMORY(error);
    json_decref(rendering.roles);
    json_decref(rendering.defaults);
    json_decref(rendering.read);
    json_decref(rendering.messages);
    json_decref(rendering.tools);
    json_decref(rendering.variables);
    return result;
}

void prompt_free(struct prompt *prompt)
{
    free(prompt->rendered.text.bytes);
    free(prompt->rendered.quoted.bytes);
    *prompt = (struct prompt){0};
}
