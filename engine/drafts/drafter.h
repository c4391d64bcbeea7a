/* Drafts from weights: the model's own MTP head, or a small model of the same vocabulary. Either is a second model with
 * a pager of its own, which computes on the CPU. It follows one sequence at a time.
 *
 * Drafts change no token, so once it is loaded a drafter's own trouble is only logged, and it then drafts no more. Call
 * from the thread that uses the model. */
#pragma once

#include "engine/pass.h"
#include "io/drive_spec.h"

struct drafter;

enum drafter_wish {
    DRAFTER_IF_THERE, /* what `path` has, or else a head in the model's files if it fits beside the trunk */
    DRAFTER_HEAD,     /* anything else is refused, naming what the files have */
};

/* Reads its headers, for a model that has its blueprint and still knows its tensors. `path` and `folders` are those of
 * --draft and --drive. Leaves NULL if there is none. Close it after a failure too. */
status drafter_find(sluice_model *model, const char *path, const char *const *folders, enum drafter_wish wish,
                    struct drafter **drafter, struct error *error);

/* Once the model is planned, plans it again with the drafter's memory left out. Where a head that nobody asked for does
 * not fit, this closes it and empties the slot. */
status drafter_open(struct drafter **slot, const sluice_options *options, const struct drive_spec *drives,
                    struct error *error);
status drafter_load(struct drafter *drafter, sluice_watcher watcher, struct error *error);
void drafter_close(struct drafter *drafter);

bool drafter_is_head(const struct drafter *drafter);

/* Its weights and plan; the most RAM that it takes beyond what opening it has; and what it has read. All take NULL. */
const sluice_model *drafter_model(const struct drafter *drafter);
uint64_t drafter_ram_bytes(const struct drafter *drafter);
uint64_t drafter_read_bytes(const struct drafter *drafter);

/* What comes next is of another sequence. */
void drafter_forget(struct drafter *drafter);

/* The followed sequence's rows in a pass. */
struct watched_rows {
    uint32_t first_row, row_count;
    uint32_t position;      /* of the first */
    const int32_t *tokens;  /* of the whole sequence */
    uint32_t settled_count; /* of those; the rest are drafts */
};

/* Shows a head those rows, from the pass's onlooker. They replace any that it has seen from their position on; after a
 * gap it starts afresh. A failure is the pass's. */
status drafter_watch(struct drafter *drafter, struct pass *pass, struct watched_rows rows, struct error *error);

/* How many tokens drafter_begin() would have to read, and a way to read all but the last of them beforehand. */
uint32_t drafter_lag(struct drafter *drafter, const int32_t *tokens, uint32_t count);
void drafter_catch_up(struct drafter *drafter, const int32_t *tokens, uint32_t count);

/* Gets ready to draft what follows the tokens, which have only grown since the last call. Returns false if it cannot: a
 * head needs to have seen the row of the last but one. */
bool drafter_begin(struct drafter *drafter, const int32_t *tokens, uint32_t count);

/* The likeliest token after those and its drafts so far, and its probability. Both calls come outside any pass of
 * the model's pager, perhaps while others pause. Returns false if there is none. */
bool drafter_next(struct drafter *drafter, int32_t *token, float *probability);

/* What that token was picked from. */
const float *drafter_logits(const struct drafter *drafter);
