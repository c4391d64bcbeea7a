/* Reads norms, biases and the like while a model loads, and turns them into the floats that their roles mean. */
#pragma once

#include "engine/weights.h"

/* How many floats a stored vector gives. It may have several rows. */
size_t vector_length(const struct stored_matrix *vector);

/* The longest loose extent that reading it takes. */
uint64_t vector_run_bytes(const struct stored_matrix *vector);

/* Sets the weights' `vectors` and `host_vectors`. */
status vectors_load(struct weights *weights, struct pager *pager, struct backend *backend, struct error *error);
