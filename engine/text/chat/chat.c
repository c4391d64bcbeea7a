/* A chat's life, and the way from a prompt to its tokens. */
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

#include "engine/text/chat/parts.h"
#include "engine/text/chat/tag_pieces.h"
#include "engine/text/chat/values.h"

static const char chatml[] = "{% for message in messages %}"
                             "<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n"
                             "{% endfor %}"
                             "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}";

static status open_form(struct form *form, const char *source, const char *name, const json_t *variables,
                        struct error *error)
{
    TRY(jinja_compile(span_of(source), name, &form->template, error));
    form->source = source;
    TRY(quirks_of(form->template, source, variables, &form->quirks, error));
    form->format = reply_format_of(span_of(source));
    form->format.is_tight = form->quirks.is_reasoning_tight;
    if (form->quirks.lacks_tools)
        form->format.calls = &json_call_syntax;
    return OK;
}

static status open_forms(struct chat *chat, const struct checkpoint *checkpoint, const char *override,
                         struct error *error)
{
    struct sources *sources = &chat->sources;
    if (checkpoint)
        TRY(special_tokens_of(checkpoint, chat->variables, error));
    if (override)
        TRY(sources_of_file(override, sources, error));
    else if (checkpoint)
        TRY(sources_of_model(checkpoint, chat->tokenizer, sources, error));
    const char *name = override ? override : "The chat template";
    if (sources->for_tools)
        TRY(open_form(&chat->for_tools, sources->for_tools, name, chat->variables, error));
    TRY(open_form(&chat->plain, sources->plain ? sources->plain : chatml, name, chat->variables, error));
    chat->plain.quirks.is_bare = chat->for_tools.quirks.is_bare = !checkpoint;
    return OK;
}

/* Vocabularies also add runs of spaces and plain words, which any template is bound to hold. */
static bool is_markup(struct span piece)
{
    for (size_t i = 0; i < piece.size; i++)
        if (!isspace((uint8_t)piece.bytes[i]) && !isalnum((uint8_t)piece.bytes[i]))
            return piece.size > 1;
    return false;
}

/* Whether an added token is the template's alone. */
static bool form_claims(const struct form *form, struct span piece)
{
    return has_tag_pieces(form->format.layout) ||
           (form->source && is_markup(piece) && memmem(form->source, strlen(form->source), piece.bytes, piece.size));
}

static status choose_guarded(struct chat *chat, struct error *error)
{
    const struct tokenizer *tokenizer = chat->tokenizer;
    chat->is_guarded = calloc(tokenizer_size(tokenizer), sizeof *chat->is_guarded);
    if (!chat->is_guarded)
        return FAIL_NO_MEMORY(error);
    for (int32_t token = 0; (uint32_t)token < tokenizer_size(tokenizer); token++) {
        struct span piece = tokenizer_piece(tokenizer, token);
        chat->is_guarded[token] = tokenizer_is_control(tokenizer, token) || tokenizer_is_end(tokenizer, token) ||
                                  (tokenizer_is_added(tokenizer, token) &&
                                   (form_claims(&chat->plain, piece) || form_claims(&chat->for_tools, piece)));
    }
    return OK;
}

static status open_chat(struct chat *chat, const struct checkpoint *checkpoint, const char *override,
                        struct error *error)
{
    chat->variables =
        json_pack("{ss ss sn sb}", "bos_token", "", "eos_token", "", "documents", "add_generation_prompt", true);
    chat->roles = json_pack("{ss ss ss ss ss}", "system", "system", "developer", "developer", "user", "user",
                            "assistant", "assistant", "tool", "tool");
    if (!chat->variables || !chat->roles)
        return FAIL_NO_MEMORY(error);
    errno = 0;
    if (open_forms(chat, checkpoint, override, error) != OK) {
        if (override || errno == ENOMEM)
            return FAILED;
        error_append(error,
                     "\nGive a working template with --chat-template-file, or have `run` do without with --raw.");
        chat->trouble = strdup(error->message);
        return chat->trouble ? OK : FAIL_NO_MEMORY(error);
    }
    return chat->tokenizer ? choose_guarded(chat, error) : OK;
}

status chat_open(const struct checkpoint *checkpoint, const struct tokenizer *tokenizer, const char *override,
                 struct chat **chat, struct error *error)
{
    *chat = calloc(1, sizeof **chat);
    if (!*chat)
        return FAIL_NO_MEMORY(error);
    (*chat)->tokenizer = tokenizer;
    status result = open_chat(*chat, checkpoint, override, error);
    if (result != OK) {
        chat_close(*chat);
        *chat = NULL;
    }
    return result;
}

void chat_close(struct chat *chat)
{
    if (!chat)
        return;
    if (chat->plain.source)
        jinja_free(chat->plain.template);
    if (chat->for_tools.source)
        jinja_free(chat->for_tools.template);
    sources_free(&chat->sources);
    json_decref(chat->variables);
    json_decref(chat->roles);
    free(chat->trouble);
    free(chat->is_guarded);
    free(chat);
}

const char *chat_template_source(const struct chat *chat)
{
    return chat->trouble && !chat->sources.plain ? "" : chat->sources.plain;
}

status chat_encode(const struct chat *chat, const struct prompt *prompt, int32_t **tokens, size_t *count,
                   struct error *error)
{
    struct buffer cuts = {0};
    status result = cut_tag_pieces(prompt->format.layout, &prompt->rendered, &cuts, error);
    if (result == OK)
        result =
            tokenizer_encode_marked(chat->tokenizer, &prompt->rendered, chat->is_guarded, &cuts, tokens, count, error);
    free(cuts.bytes);
    return result;
}
