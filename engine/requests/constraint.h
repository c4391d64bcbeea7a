/* The grammar that a schema or a required call puts on a reply. It spans the reasoning too, but leaves that free.
 * For a reply that is only steered, it ends where the answer begins. */
#pragma once

#include "engine/requests/brief.h"

/* Starts zeroed, and stays so for a reply that is not constrained. */
struct constraint {
    struct grammar *grammar;
    struct matcher *matcher;
};

/* Any thread may call. Free the constraint after a failure too. */
status constraint_create(struct constraint *constraint, sluice_model *model, const struct brief *brief,
                         struct error *error);
void constraint_free(struct constraint *constraint);
