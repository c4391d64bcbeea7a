/* Lets one answer take several tokens in a step. Drafts of its next tokens join the step's rows; each row's logits are
 * those that it would get alone, so a draft is simply right or wrong, and the sequence goes back to the last right one.
 *
 *     speculation_draft()    before the step
 *     speculation_join()     once the step's own rows have their room
 *     speculation_mind()     after each layer
 *     speculation_settle()   once the logits have shown how many were right
 *
 * A step without drafts goes through these too, to be timed. Call from the thread that uses the model. */
#pragma once

#include "engine/drafts/drafter.h"
#include "policy/drafting.h"

/* Kinds of draft, each with odds of its own: echoes by their length, and a drafter's by its probability. */
enum { ECHO_KINDS = 8, PROPOSAL_KINDS = 6, DRAFT_KINDS = ECHO_KINDS + PROPOSAL_KINDS };

struct drafts {
    int32_t tokens[DRAFT_LIMIT];
    uint8_t kinds[DRAFT_LIMIT];
    uint32_t count;
    uint32_t position; /* of the first */
};

/* Stands in for the sources in a benchmark: the token at a position, and a probability for it. */
struct pretence {
    int32_t (*draft)(void *context, uint32_t position, float *probability);
    void *context;
};

struct speculation {
    /* From opening. */
    uint32_t limit; /* of drafts in a step; 0 if it is off */
    bool echoes;
    bool is_unasked;         /* so it gives way where memory is short */
    struct drafter *drafter; /* or NULL */
    struct pretence pretence;

    struct drafting drafting;
    struct odds odds[DRAFT_KINDS];
    float proposal_chance; /* of the drafter's tokens lately, whatever their kind */
    uint64_t drafted_count, accepted_count, dropped_count;

    /* What each source has offered. Those that no step verifies are judged all the same, by what comes. */
    struct drafts echoed, proposed;

    /* Of the open step. */
    const struct drafts *drafts;
    struct venture venture;
    struct stopwatch watch;
    uint64_t earlier_misses; /* the pager's count before it */
    bool is_typical;         /* it has one row of its own, and all the drafts that it began with */
};

/* Reads the options, before anything is opened. */
status speculation_read(struct speculation *speculation, const sluice_options *options, struct error *error);

/* As drafter_find(), if the options want one. */
status speculation_find(sluice_model *model, const sluice_options *options, const char *const *folders,
                        struct error *error);

/* Tells the controller of the plan that was loaded. */
void speculation_ready(sluice_model *model);

/* As in sluice_layout; or "simulated". */
const char *speculation_sources(const struct speculation *speculation);

/* What comes next is of another sequence. */
void speculation_forget(struct speculation *speculation);

/* Returns how many drafts are worth verifying after the tokens, up to `limit`. */
uint32_t speculation_draft(struct speculation *speculation, const int32_t *tokens, uint32_t count, uint32_t limit);

/* The most drafts that can follow `length` tokens, by the context, the rows of a pass and the kind of state. Those that
 * cannot be cut back need a free state each. */
uint32_t speculation_room(const sluice_model *model, uint32_t length, uint32_t spare_rows);

/* Adds as many of them as there is memory for to a segment that wants logits, which needs room for their tokens and for
 * a row of logits each. `tokens` is where the segment's own end. Returns their number. */
uint32_t speculation_join(sluice_model *model, struct segment *segment, int32_t *tokens);

/* Drops the drafts from the pass's only segment, if their misses have become too dear. */
void speculation_mind(struct speculation *speculation, struct pass *pass, struct segment *segment, double seconds,
                      double wait_s);

/* Cuts the segment and its table back to the drafts that were right; the trail has yet to arrive. */
void speculation_settle(struct speculation *speculation, struct segment *segment, uint32_t right_count, double seconds);
