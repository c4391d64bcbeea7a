/* Ctrl-C, SIGTERM or a closing terminal, as a question that work asks between its steps. The signals are held back, so
 * no handler or global is needed. */
#pragma once

#include <signal.h>

#include "io/error.h"

/* Call before starting any thread that takes signals. Returns what interrupt_release() needs. */
sigset_t interrupt_hold(void);
/* A Ctrl-C is forgotten; the others then end the process. */
void interrupt_release(const sigset_t *before);

/* CANCELLED once one has come. */
status interrupt_check(struct error *error);
status interrupt_sleep(double seconds, struct error *error);

/* The same for a program that runs until it is told to stop. */
void interrupt_hold_stops(void);
/* Returns whether that happened within `seconds`. */
bool interrupt_await_stop(double seconds);
