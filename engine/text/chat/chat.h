/* Turns a conversation into the prompt that a model expects. An open chat never changes, so any thread may use it. */
#pragma once

#include <jansson.h>

#include "engine/text/marked_text.h"
#include "engine/text/reply/syntax.h"
#include "engine/text/tokenizer.h"

struct chat;

/* Takes the model's own template, or that in the file `override` unless it is NULL. With no checkpoint the template is
 * bare: its BOS and EOS are empty. With no tokenizer it cannot encode; that outlives the chat. A model whose own
 * template is absent still opens, and so does one whose template is unusable: chat_render() then says why. */
status chat_open(const struct checkpoint *checkpoint, const struct tokenizer *tokenizer, const char *override,
                 struct chat **chat, struct error *error);
void chat_close(struct chat *chat);

/* The template's source, which ends with NUL; NULL if the model has none and sluice has none built in for its
 * tokens. It is then spoken to in ChatML. */
const char *chat_template_source(const struct chat *chat);

/* The fields of the same names in sluice_ask, parsed. All but `messages` may be NULL. A last message from the assistant
 * is continued, unless the variables set add_generation_prompt. */
struct conversation {
    const json_t *messages, *tools, *variables;
    const char *reasoning;
};

struct prompt {
    struct marked_text rendered;
    struct reply_format format; /* of the reply to expect */
    bool is_reasoning;          /* the prompt ends inside the reasoning, which it has opened */
    bool is_answering;          /* it ends inside an answer: the last message's, or one that it has opened */
};

/* MISUSED if the conversation is at fault; the message names the field. Free the prompt after a failure too. */
status chat_render(const struct chat *chat, const struct conversation *conversation, struct prompt *prompt,
                   struct error *error);
void prompt_free(struct prompt *prompt);

/* Only the template's own text yields control tokens, or the added tokens that the template spells. The caller frees
 * `*tokens`. */
status chat_encode(const struct chat *chat, const struct prompt *prompt, int32_t **tokens, size_t *count,
                   struct error *error);
