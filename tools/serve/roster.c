#include "tools/serve/roster.h"

/* The link that leads to `entry`; with NULL, the last. */
static struct roster_entry **link_to(struct roster *roster, const struct roster_entry *entry)
{
    struct roster_entry **link = &roster->first;
    while (*link != entry)
        link = &(*link)->next;
    return link;
}

void roster_add(struct roster *roster, struct roster_entry *entry)
{
    pthread_mutex_lock(&roster->lock);
    entry->next = NULL;
    *link_to(roster, NULL) = entry;
    pthread_mutex_unlock(&roster->lock);
}

void roster_remove(struct roster *roster, struct roster_entry *entry, const sluice_progress *progress, enum fate fate)
{
    pthread_mutex_lock(&roster->lock);
    *link_to(roster, entry) = entry->next;
    struct totals *totals = &roster->totals;
    totals->request_count++;
    totals->failed_count += fate == FATE_FAILED;
    totals->abandoned_count += fate == FATE_ABANDONED;
    totals->computed_tokens += computed_tokens_of(progress);
    totals->cached_tokens += progress->phase == SLUICE_QUEUED ? 0 : progress->cached_tokens;
    totals->output_tokens += progress->output_tokens;
    totals->prefill_s += progress->prefill_s;
    totals->decode_s += progress->decode_s;
    pthread_mutex_unlock(&roster->lock);
}

void roster_visit(struct roster *roster, void (*visit)(void *context, const struct roster_entry *entry), void *context)
{
    pthread_mutex_lock(&roster->lock);
    for (const struct roster_entry *entry = roster->first; entry; entry = entry->next)
        visit(context, entry);
    pthread_mutex_unlock(&roster->lock);
}

struct totals roster_totals(struct roster *roster)
{
    pthread_mutex_lock(&roster->lock);
    struct totals totals = roster->totals;
    pthread_mutex_unlock(&roster->lock);
    return totals;
}
