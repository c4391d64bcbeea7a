/* Decides whether several answers advance together or take turns. Together they share the trunk and the experts that
 * they have in common, but evict each other's from a small cache. Which weighs more depends on the model, the texts and
 * the drives, so it is measured: time passes in spells of one way, and about a hundredth goes to trying the other. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Zeroed at first. */
struct turns {
    bool is_apart; /* in this spell, which is then one answer's turn */

    bool is_trial;
    bool waits_together;        /* for weights, which is all that turns can save */
    double together_s, apart_s; /* for a token; 0 until it is measured */
    double trial_due_s;
    double patience; /* the time between trials, as a multiple of what one loses */
    struct spell {
        uint32_t step_count, token_count;
        double seconds, wait_s;
    } spell;
};

/* Learns that a step advanced so many answers, while there were several. Returns whether that ends the spell. */
bool turns_note_step(struct turns *turns, uint32_t answer_count, double seconds, double wait_s);
