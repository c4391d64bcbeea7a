/* The other ranks of a cluster, as lanes of the mixture of experts: for each layer, one order out and one answer back.
 * Without a cluster all of this does nothing. */
#pragma once

#include "engine/blocks/experts.h"

/* Whether some member has lately wanted guesses of that reach. */
bool remote_wants_guess(const struct pass *pass, struct guess guess);

/* These two put the next order together: the choices once experts_start() has run, and any guesses. */
void remote_note_choices(const struct experts *experts);
void remote_note_guess(const struct pass *pass, struct guess guess, const uint32_t *guesses);

/* Sends it, unless it is empty. */
status remote_start(const struct pass *pass, struct error *error);

/* Waits for the members' parts, which land beside the CPU's, whatever became of the work here. Returns `own` if that is
 * a failure. */
status remote_finish(const struct experts *experts, status own, struct error *error);
