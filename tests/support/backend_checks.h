/* Checks that a back end gives exactly the bits of the reference kernels; any NaN equals any other. They reach its
 * memory only through its operations, so they suit every back end. A difference ends the test. */
#pragma once

#include "kernels/ops.h"

/* quantize() and multiply() */
void check_backend_products(struct backend *backend);

/* attend(), with the keys and values that it stores, in each KV type that it has */
void check_backend_attention(struct backend *backend);

/* The same for few rows that are deep in their contexts */
void check_backend_deep_attention(struct backend *backend);

/* norm(), rotate(), mix(), add() and copy() */
void check_backend_vectors(struct backend *backend);
