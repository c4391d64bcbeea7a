/* io/link.h over MPI. A thread of its own exchanges signs of life, by which a rank that is frozen or cut off is told
 * from one that is slow. */
#pragma once

#include "io/error.h"
#include "io/link.h"

/* Starts MPI, once in a process. `*neighbour_count` is the number of ranks on this machine. */
status mpi_link_open(unsigned timeout_s, struct link **link, unsigned *neighbour_count, struct error *error);

/* Ends MPI along with the other ranks. */
void mpi_link_close(struct link *link);

/* Ends them all, without waiting for any. */
_Noreturn void mpi_link_abort(struct link *link, int exit_status);
