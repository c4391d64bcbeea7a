/* What the drafter's files share: finding.c and opening.c make it, and drafter.c drafts with it. */
#pragma once

#include "engine/model.h"

enum {
    DRAFTER_BATCH_ROWS = 64,
    FORK_TOKENS = 2 * KV_BLOCK_POSITIONS, /* of its planned context, for the blocks that drafts copy and begin */
};

/* The model's hidden states that a head has yet to read. Each goes with the token that follows it. */
struct backlog {
    float *states;
    int32_t tokens[DRAFTER_BATCH_ROWS]; /* that gave them */
    uint32_t position, count;
};

/* What a draft model knows of the sequence: its first token, which many models lean on, and those after `skipped`. */
struct excerpt {
    int32_t *tokens;
    uint32_t skipped_count;
    bool is_doubted; /* it may be of another sequence */
};

struct drafter {
    sluice_model *model; /* that it drafts for */
    sluice_model *own;   /* with that one's CPU, and perhaps its checkpoint */
    bool is_asked_for, has_failed;

    struct kv_table table; /* of settled tokens */
    struct kv_table fork;  /* the same, and then drafts */
    struct backlog backlog;
    struct excerpt excerpt;

    float *logits;
    float *last_state; /* a head's own, behind those */
    uint32_t draft_count;
    int32_t last_draft;
};

/* The most tokens in its table. */
static inline uint32_t drafter_reach(const struct drafter *drafter)
{
    return drafter->own->budget.context_tokens - FORK_TOKENS;
}
