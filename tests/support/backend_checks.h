/* Checks that a back end gives exactly the bits of the reference kernels; any NaN equals any other. They reach its
 * memory only through its operations, so they suit every back end. A difference ends the test. Outputs start as
 * poison and are kept with their gaps, so that a value left out or written astray shows. */
#pragma once

#include "kernels/ops.h"

/* quantize() and multiply() */
void check_backend_products(struct backend *backend);

/* attend(), with the keys and values that it stores, in each KV type that it has */
void check_backend_attention(struct backend *backend);

/* The same for few rows that are deep in their contexts */
void check_backend_deep_attention(struct backend *backend);

/* The same for a prompt of many rows and heads, and choose_entries() at a real model's sizes. These take seconds. */
void check_backend_large_attention(struct backend *backend);
void check_backend_large_choosing(struct backend *backend);

/* multiply_transposed() */
void check_backend_transposed_products(struct backend *backend);

/* recur(), with the state that it leaves */
void check_backend_recurrence(struct backend *backend);

/* route() */
void check_backend_routing(struct backend *backend);

/* store_entries(), choose_entries() and gather_entries(), and attend() to what was gathered */
void check_backend_entries(struct backend *backend);

/* convolve() and pool(), with the states that they leave */
void check_backend_channels(struct backend *backend);

/* Those five, and all operations that are not named above */
void check_backend_vectors(struct backend *backend);
