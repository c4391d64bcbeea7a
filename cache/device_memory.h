/* All that the cache knows of a card: its memory, and the bus that leads there. */
#pragma once

#include "io/arena.h"

enum { DEVICE_MARK_LIMIT = 1024 }; /* that are set and not yet reached */

struct device_memory {
    uint8_t *base; /* the VRAM plan's total_bytes; never dereferenced here */
    void *context;
    /* Queues a copy that starts after the operations queued so far, and runs beside later ones. So a slot may be
     * refilled as soon as the operations on its last page are queued. `host` must stay until the next mark is reached.
     */
    void (*send)(void *context, void *to, const void *host, size_t bytes);
    void (*mark)(void *context);
    /* Says whether the copies before the oldest mark are done, and if so removes it. After a failure no copy is under
     * way and no mark is left. */
    status (*reach_mark)(void *context, bool wait, bool *is_reached, struct error *error);
    struct pinner pinner; /* its `pin` may be NULL */
};
