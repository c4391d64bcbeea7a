#include "policy/turns.h"

#include <math.h>

/* A turn starts with a few tokens' worth of misses. On a slow model the others' wait matters more than those. */
enum { TOGETHER_STEPS = 4, SHORT_TURN_STEPS = 32, TURN_STEPS = 128, TOGETHER_TRIAL_TOKENS = 16 };
#define TURN_S 20.0

/* Everyone would rather see tokens all the time, so turns have to be this much faster. */
#define LEAST_GAIN 1.05
#define NOTABLE_WAIT_SHARE 0.2
/* A new verdict may rest on a cold cache or a busy moment, so it is soon tried again. */
#define LEAST_PATIENCE 6.0
#define MOST_PATIENCE 100.0

static bool beats_together(const struct turns *turns, double apart_s)
{
    return turns->waits_together && apart_s > 0 && apart_s * LEAST_GAIN < turns->together_s;
}

static bool is_over(const struct turns *turns)
{
    const struct spell *spell = &turns->spell;
    if (!turns->is_apart)
        return spell->step_count >= TOGETHER_STEPS;
    return spell->step_count >= SHORT_TURN_STEPS && (spell->step_count >= TURN_STEPS || spell->seconds >= TURN_S ||
                                                     !beats_together(turns, spell->seconds / spell->token_count));
}

static void start_next_spell(struct turns *turns)
{
    struct spell spell = turns->spell;
    bool favoured_turns = beats_together(turns, turns->apart_s);
    *(turns->is_apart ? &turns->apart_s : &turns->together_s) = spell.seconds / spell.token_count;
    if (!turns->is_apart)
        turns->waits_together = spell.wait_s > NOTABLE_WAIT_SHARE * spell.seconds;

    double trial_tokens = beats_together(turns, turns->apart_s) ? TOGETHER_TRIAL_TOKENS : SHORT_TURN_STEPS;
    double loss_s = trial_tokens * fmax(fabs(turns->together_s - turns->apart_s), turns->together_s / 10);
    bool has_changed = beats_together(turns, turns->apart_s) != favoured_turns;
    turns->trial_due_s -= spell.seconds;
    if (turns->is_trial || has_changed) {
        turns->patience = has_changed ? LEAST_PATIENCE : fmin(fmax(2 * turns->patience, LEAST_PATIENCE), MOST_PATIENCE);
        turns->trial_due_s = turns->patience * loss_s;
    }
    turns->is_trial = turns->waits_together && turns->trial_due_s <= 0;
    turns->is_apart = beats_together(turns, turns->apart_s) != turns->is_trial;
    turns->spell = (struct spell){0};
}

bool turns_note_step(struct turns *turns, uint32_t answer_count, double seconds, double wait_s)
{
    turns->spell.step_count++;
    turns->spell.token_count += answer_count;
    turns->spell.seconds += seconds;
    turns->spell.wait_s += wait_s;
    if (!is_over(turns))
        return false;
    start_next_spell(turns);
    return true;
}
