/* The requests in flight, and totals of those that have ended. Any thread may call. */
#pragma once

#include <pthread.h>

#include "engine/sluice.h"

struct roster_entry {
    sluice_request *request;
    const char *route, *id; /* the second ends the id of its reply */
    struct roster_entry *next;
};

struct totals {
    uint64_t request_count, failed_count, abandoned_count; /* the first counts the others */
    uint64_t computed_tokens, cached_tokens, output_tokens;
    double prefill_s, decode_s;
};

struct roster {
    pthread_mutex_t lock;
    struct roster_entry *first;
    struct totals totals;
};

enum fate { FATE_SERVED, FATE_FAILED, FATE_ABANDONED };

/* The entry and its request stay put until roster_remove(). */
void roster_add(struct roster *roster, struct roster_entry *entry);
void roster_remove(struct roster *roster, struct roster_entry *entry, const sluice_progress *progress, enum fate fate);

/* Oldest first. `visit` may not call the roster. */
void roster_visit(struct roster *roster, void (*visit)(void *context, const struct roster_entry *entry), void *context);
struct totals roster_totals(struct roster *roster);

/* The prompt's tokens that were computed so far, and not reused. */
static inline uint32_t computed_tokens_of(const sluice_progress *progress)
{
    return progress->prefilled_tokens > progress->cached_tokens ? progress->prefilled_tokens - progress->cached_tokens
                                                                : 0;
}
