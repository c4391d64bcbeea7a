#include "policy/drafting.h"

#include <math.h>

#define FIRST_BELIEF 4.0f      /* in drafts */
#define ODDS_MEMORY 64.0f      /* likewise */
#define FADING (1 - 1.0 / 256) /* of what steps have cost, with each further one */
#define PLAIN_GAIN 0.125

/* What a first draft adds to a step until that is measured. It errs low, so that it will be. */
#define FIRST_SLOPE 0.4
#define FRESH_SHARE 0.55      /* of a token's experts, those that the one before it did not use; it errs low too */
#define SLOPE_BELIEF 2.0      /* in drafts: one odd step does not outweigh it */
#define DEAREST_DRAFT 1.25    /* in plain steps; more is a stall, and no fault of the draft */
#define LEAST_SPEEDUP 1.06    /* less is lost in the noise */
#define GIVING_UP_MARGIN 1.25 /* a few layers tell little of the rest */
/* The experts of a wrong draft push better ones out of the cache, for which later steps pay: so much of their misses.
 */
#define WRONG_TOLL 0.3
#define TIMING_SHARE 0.02  /* of the time, lost to plain steps that only serve to be timed */
#define PROBING_SHARE 0.01 /* of the time, for a drafter that does not seem to pay */

enum { FIRST_PLAIN_STEPS = 2, SHORTEST_PERIOD = 3, LONGEST_PERIOD = 32, FIRST_JUDGED_MARK = 2 };

struct odds odds_of(float chance)
{
    return (struct odds){FIRST_BELIEF * chance, FIRST_BELIEF};
}

float odds_chance(struct odds odds)
{
    return odds.right / odds.all;
}

void odds_note(struct odds *odds, bool was_right)
{
    float kept = 1 - 1 / ODDS_MEMORY;
    *odds = (struct odds){kept * odds->right + (float)was_right, kept * odds->all + 1};
}

/* Neighbouring tokens have experts in common, so each further one adds a little less. */
static double bulk_of(uint32_t count)
{
    return pow(count, 0.85);
}

/* Of a plain step's time, that spent waiting for experts. */
static double missing_share(const struct drafting *drafting)
{
    return drafting->waiting_share * (1 - drafting->trunk_share);
}

/* Fills in, for each count, what was measured for it or else what the others suggest. */
static void estimate_costs(const struct drafting *drafting, double costs[DRAFT_LIMIT + 1])
{
    /* A cache that keeps the last token's experts leaves a draft no misses to share. */
    double missing_slope = FRESH_SHARE / fmax(1 - drafting->hit_rate, FRESH_SHARE);
    double sum = SLOPE_BELIEF * (FIRST_SLOPE + missing_share(drafting) * (missing_slope - FIRST_SLOPE)),
           bulk = SLOPE_BELIEF;
    for (uint32_t count = 1; count <= DRAFT_LIMIT; count++) {
        sum += drafting->dearness[count].sum;
        bulk += drafting->dearness[count].weight * bulk_of(count);
    }
    costs[0] = 1;
    for (uint32_t count = 1; count <= DRAFT_LIMIT; count++) {
        struct dearness own = drafting->dearness[count];
        double measured = 1 + (own.sum + 2 * sum / bulk * bulk_of(count)) / (own.weight + 2);
        /* Misses vary so much between tokens that a few lucky steps would seem to beat the drives. */
        double reading = drafting->reading_share * (1 + (missing_slope < 1 ? missing_slope * bulk_of(count) : count));
        costs[count] = fmax(costs[count - 1], fmax(measured, reading));
    }
}

/* Plain steps come more often at first, while the cache warms, and where drafts hardly pay. */
uint32_t drafting_limit(const struct drafting *drafting)
{
    double period = fmin(fmax((drafting->speedup - 1) / TIMING_SHARE, SHORTEST_PERIOD), LONGEST_PERIOD);
    bool is_due = drafting->steps_since_plain >= fmin(period, 2.0 * drafting->plain_count);
    return is_due || drafting->plain_count < FIRST_PLAIN_STEPS ? 0 : DRAFT_LIMIT;
}

/* `fee` is what each draft has yet to cost before the step, in plain steps. */
static struct venture best_venture(const struct drafting *drafting, const float *chances, uint32_t count, double fee)
{
    double costs[DRAFT_LIMIT + 1], chance = 1, tokens = 0;
    estimate_costs(drafting, costs);
    struct venture best = {0, 0, 1};
    for (uint32_t i = 1; i <= count; i++) {
        tokens += chance *= chances[i - 1];
        double speedup = (1 + tokens) / (costs[i] + i * fee + (i - tokens) * WRONG_TOLL * missing_share(drafting));
        if (speedup > fmax(best.speedup, LEAST_SPEEDUP))
            best = (struct venture){i, tokens, speedup};
    }
    return best;
}

struct venture drafting_choose(const struct drafting *drafting, const float *chances, uint32_t count)
{
    return best_venture(drafting, chances, count, 0);
}

static bool is_worth_asking(const struct drafting *drafting, const float *chances, uint32_t count)
{
    float hopes[DRAFT_LIMIT];
    for (uint32_t i = 0; i < DRAFT_LIMIT; i++)
        hopes[i] = chances[i < count ? i : count];
    return best_venture(drafting, hopes, DRAFT_LIMIT, drafting->proposal_s / drafting->plain_s).count > count;
}

bool drafting_asks(const struct drafting *drafting, const float *chances, uint32_t count)
{
    return (count == 0 && drafting->purse_s >= drafting->proposal_s) || is_worth_asking(drafting, chances, count);
}

bool drafting_catches_up(const struct drafting *drafting, float chance, uint32_t lag)
{
    return is_worth_asking(drafting, &chance, 0) ||
           (drafting_asks(drafting, &chance, 0) && drafting->savings_s >= lag * drafting->lag_s);
}

void drafting_note_catching_up(struct drafting *drafting, uint32_t lag, double seconds)
{
    drafting->lag_s = seconds / lag;
}

void drafting_note_proposals(struct drafting *drafting, uint32_t count, double seconds)
{
    double each_s = seconds / count;
    drafting->proposal_s = drafting->proposal_s > 0 ? 0.75 * drafting->proposal_s + 0.25 * each_s : each_s;
    drafting->purse_s = fmax(drafting->purse_s - seconds, 0);
    drafting->savings_s = 0;
}

static void note_dearness(struct drafting *drafting, uint32_t count, double seconds)
{
    drafting->dearness[count].sum += fmin(seconds / drafting->plain_s - 1, DEAREST_DRAFT * count);
    drafting->dearness[count].weight++;
}

bool drafting_gives_up(struct drafting *drafting, struct venture venture, const struct stopwatch *watch)
{
    double done_s = watch->marks_s[watch->mark_count - 1], share = drafting->marks[watch->mark_count - 1];
    if (watch->mark_count < FIRST_JUDGED_MARK || share <= 0 || watch->wait_s < done_s / 2)
        return false;
    double extra_s = done_s / share - drafting->plain_s;
    if (extra_s * (1 - share) <= GIVING_UP_MARGIN * venture.tokens * drafting->plain_s)
        return false;
    note_dearness(drafting, venture.count, done_s / share);
    return true;
}

/* The first steps find a cold cache, and after many others the last is old, so these count for more. A stall counts
 * for less. */
static void note_plain_step(struct drafting *drafting, const struct stopwatch *watch, double seconds)
{
    double gain = drafting->plain_count < FIRST_PLAIN_STEPS ? 1 : fmax(1.0 / drafting->plain_count, PLAIN_GAIN);
    gain = fmax(gain, 0.5 * drafting->steps_since_plain / LONGEST_PERIOD);
    seconds = drafting->plain_count < FIRST_PLAIN_STEPS ? seconds : fmin(seconds, 2 * drafting->plain_s);
    drafting->plain_count += drafting->plain_count < LONGEST_PERIOD;
    drafting->steps_since_plain = 0;
    drafting->plain_s += gain * (seconds - drafting->plain_s);
    drafting->waiting_share += gain * (fmin(watch->wait_s / seconds, 1) - drafting->waiting_share);
    drafting->reading_share += gain * (fmin(watch->read_s / seconds, 1) - drafting->reading_share);
    for (uint32_t mark = 0; mark < watch->mark_count; mark++)
        drafting->marks[mark] += gain * (fmin(watch->marks_s[mark] / seconds, 1) - drafting->marks[mark]);
}

void drafting_note_step(struct drafting *drafting, struct venture venture, const struct stopwatch *watch,
                        double seconds)
{
    for (struct dearness *each = drafting->dearness; each <= drafting->dearness + DRAFT_LIMIT; each++)
        *each = (struct dearness){FADING * each->sum, FADING * each->weight};
    drafting->purse_s = fmin(drafting->purse_s + PROBING_SHARE * seconds, 2 * drafting->proposal_s);
    drafting->savings_s += PROBING_SHARE * seconds;
    if (venture.count == 0) {
        note_plain_step(drafting, watch, seconds);
        return;
    }
    drafting->steps_since_plain++;
    drafting->speedup = venture.speedup;
    note_dearness(drafting, venture.count, seconds);
}
