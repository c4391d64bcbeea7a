/* Keeps web pages from using the server through their visitor's browser: directly, which the Origin header shows, or
 * by pointing a name of their own at its address, which the Host header shows. Once set up, it serves any thread. */
#pragma once

#include "tools/arguments.h"
#include "tools/serve/refusal.h"
#include "tools/serve/spool.h"

struct guard {
    const struct text_list *origins;
    bool is_loopback;
    struct spool names; /* that the server may be called by, each with a NUL after it */
};

/* It asks no name server. Call guard_free() in any case. */
status guard_init(struct guard *guard, const struct arguments *arguments, bool is_loopback, struct error *error);
void guard_free(struct guard *guard);

/* Either header may be NULL. */
bool guard_check(const struct guard *guard, const char *host, const char *origin, struct refusal *refusal);
