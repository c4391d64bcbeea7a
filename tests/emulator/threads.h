/* Runs a grid of CUDA threads on the calling thread, with a fibre for each, and one thread block at a time.
 *
 * A fibre runs until it has to meet others, and a warp until it has to meet other warps. Half the launches take blocks,
 * warps and threads in reverse, so that a missing barrier is likely to change a result. Threads that meet at different
 * lines of the source end the process. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { EMULATED_LANES = 32, EMULATED_THREAD_LIMIT = 1024, EMULATED_LANE_WORDS = 6 };

struct emulated_index {
    unsigned x;
};

extern struct emulated_index threadIdx, blockIdx, blockDim, gridDim;

/* Any thread may call this; grids take turns. The functions below are for `kernel` to call. */
void emulate_grid(unsigned block_count, unsigned thread_count, void (*kernel)(const void *), const void *context);

__attribute__((noreturn)) void emulated_fault(const char *what, int line);

/* Returns whether any thread voted. */
bool meet_block(bool vote, int line);

struct offer {
    uint32_t words[EMULATED_LANE_WORDS];
};

/* Each lane may write its own before it meets its warp, and read all of them until the meeting after that. */
struct offer *next_offers(void);

/* A whole warp calls it. */
void meet_warp(int line);
