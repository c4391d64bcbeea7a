/* An ask that has been checked, rendered and copied. It never changes after that. */
#pragma once

#include "engine/model.h"
#include "engine/text/chat/chat.h"
#include "engine/text/reply/parser.h"

/* Starts zeroed. */
struct brief {
    struct prompt prompt;
    int32_t *tokens;
    size_t token_count;

    struct reply_rules rules;
    bool may_open_reasoning; /* the prompt has left that to the model */
    bool owes_header;        /* the answer is a message whose header the model has yet to write */
    bool is_steered;         /* and a grammar must hold that header, to keep the model from reasoning or calling */
    json_t *schema;          /* of the text, or NULL */
    bool requires_call;      /* to `named_tool` unless that is NULL */
    const struct tool *named_tool;
    struct buffer biases; /* of sluice_bias */
    uint32_t max_tokens, reasoning_budget, alternative_count;
    bool ignore_end, wants_logprobs;

    /* What the rules point to. */
    json_t *tools;
    struct toolbox toolbox;
    struct span *stops;
};

/* MISUSED names the field at fault. Free the brief after a failure too. */
status brief_read(struct brief *brief, const sluice_model *model, const sluice_ask *ask, struct error *error);
void brief_free(struct brief *brief);
