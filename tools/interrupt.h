/* Ctrl-C as a question that work asks between its steps. The signal is held back, so no handler or global is needed. */
#pragma once

#include <signal.h>

#include "io/error.h"

/* Call before starting any thread that takes signals. Returns what interrupt_release() needs. */
sigset_t interrupt_hold(void);
void interrupt_release(const sigset_t *before);

/* CANCELLED once Ctrl-C was pressed. */
status interrupt_check(struct error *error);
status interrupt_sleep(double seconds, struct error *error);

/* The same for a program that runs until it is told to stop: by Ctrl-C, SIGTERM or a terminal that closes. */
void interrupt_hold_stops(void);
/* Returns whether that happened within `seconds`. */
bool interrupt_await_stop(double seconds);
