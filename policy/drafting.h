/* Decides how many drafted tokens a step should verify. Each is right with odds that are learned, and makes the step
 * dearer by what is measured: in reads that may be wasted, and in computing. Both are forgotten in time, so what did
 * not pay is tried again now and then. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { DRAFT_LIMIT = 15, PACE_MARKS = 8 };

/* How often drafts of one kind have been right, when those before them were. */
struct odds {
    float right, all;
};

/* A first belief, which a few drafts outweigh. */
struct odds odds_of(float chance);
float odds_chance(struct odds odds);
void odds_note(struct odds *odds, bool was_right);

/* Zeroed at first, but for the first two fields, which the plan predicts. */
struct drafting {
    double trunk_share; /* of what a plain step reads; drafts add nothing to that */
    double hit_rate;

    double waiting_share;     /* of a plain step's time */
    double reading_share;     /* likewise, that the drives need for its misses */
    double plain_s;           /* of a step without drafts; 0 until there was one */
    double marks[PACE_MARKS]; /* the share of that which has passed after each such part of the layers */
    uint32_t plain_count;     /* of such steps, while they are few */
    uint32_t steps_since_plain;
    double speedup; /* that the last step with drafts was expected to bring */
    struct dearness {
        double sum, weight;
    } dearness[DRAFT_LIMIT + 1]; /* of steps with so many drafts, in plain steps beyond the first */

    double proposal_s; /* that a drafter takes for a token */
    double purse_s;    /* that it may yet take in vain */
    double lag_s;      /* that it takes to catch up by a token */
    double savings_s;  /* for that, since it was last asked */
};

struct venture {
    uint32_t count; /* of drafts to verify */
    double tokens;  /* of those, expected to be right */
    double speedup; /* expected */
};

/* How many drafts the next step may have: none while a plain one is due to be timed. */
uint32_t drafting_limit(const struct drafting *drafting);

/* The best use of drafts with those chances. */
struct venture drafting_choose(const struct drafting *drafting, const float *chances, uint32_t count);

/* Whether to ask the drafter for a token after those `count`, which is then likely to be right with `chances[count]`.
 */
bool drafting_asks(const struct drafting *drafting, const float *chances, uint32_t count);

/* Learns the time that it took for so many. */
void drafting_note_proposals(struct drafting *drafting, uint32_t count, double seconds);

/* Whether a drafter that lags by many tokens should read them now: if it seems to pay, or has been spared for long. */
bool drafting_catches_up(const struct drafting *drafting, float chance, uint32_t lag);
void drafting_note_catching_up(struct drafting *drafting, uint32_t lag, double seconds);

/* A step's time so far. */
struct stopwatch {
    double marks_s[PACE_MARKS];
    uint32_t mark_count;
    double wait_s; /* for weights */
    double read_s; /* that the drives needed for its misses, once it has ended */
};

/* At a mark: whether the rest of the step would spend more on the drafts' misses than they are expected to bring. If
 * so, it learns what the step would have cost. */
bool drafting_gives_up(struct drafting *drafting, struct venture venture, const struct stopwatch *watch);

/* Learns from a step that ran to its end with its drafts, if any. */
void drafting_note_step(struct drafting *drafting, struct venture venture, const struct stopwatch *watch,
                        double seconds);
