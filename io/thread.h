/* Background threads, and the bell that wakes one from poll(). */
#pragma once

#include <pthread.h>

#include "io/error.h"

/* Starts a thread with a small stack and all signals blocked, so that signals reach the program's own threads. */
status thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument, struct error *error);

/* The same with a stack of a given size. Returns 0 or an errno value. */
int thread_spawn(pthread_t *thread, const char *name, size_t stack_bytes, void *(*run)(void *), void *argument);

/* Has the scheduler let the calling thread in at once when it wakes, as it only ever runs for a moment. Kernels before
 * 6.12 take no notice. */
void thread_ask_for_short_turns(void);

/* A bell is a descriptor that is readable from when it is rung until it is cleared. */
status bell_open(int *bell, struct error *error);
void bell_ring(int bell);
void bell_clear(int bell);

/* Opens a descriptor that is readable whenever `first` or `second` is. */
status either_open(int first, int second, int *either, struct error *error);
