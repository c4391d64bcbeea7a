/* Bounds the memory of all requests in flight. Any thread may call.
 *
 * It has two parts. What a request holds until it ends may be held for hours, so nobody waits for that. Scratch, for
 * parsing and tokenizing, is taken in one piece and returned within moments, so waiting for it cannot deadlock. */
#pragma once

#include <pthread.h>

#include "tools/serve/refusal.h"

/* The most scratch that a byte takes: as JSON to parse, and as text to render and tokenize. */
enum { PARSING_BYTES_PER_BYTE = 3, TOKENIZING_BYTES_PER_BYTE = 40 };

struct allowance {
    uint64_t total_bytes, body_limit_bytes, held_limit_bytes, scratch_limit_bytes;
    pthread_mutex_t lock;
    pthread_cond_t returned;
    uint64_t held_bytes, scratch_bytes;
};

/* For a process that may take `ram_bytes`. */
void allowance_init(struct allowance *allowance, uint64_t ram_bytes);

/* Raises a request's `*share_bytes` by `bytes`, or refuses. */
bool allowance_hold(struct allowance *allowance, uint64_t *share_bytes, uint64_t bytes, struct refusal *refusal);
void allowance_release(struct allowance *allowance, uint64_t *share_bytes);
uint64_t allowance_held_bytes(struct allowance *allowance);

/* Waits for the scratch; refuses only what would never fit. */
bool allowance_borrow(struct allowance *allowance, size_t text_bytes, unsigned bytes_per_byte, struct refusal *refusal);
void allowance_return(struct allowance *allowance, size_t text_bytes, unsigned bytes_per_byte);
