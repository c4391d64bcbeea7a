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
