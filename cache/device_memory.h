/* All that the cache knows of a card. Copies join the same queue as the operations that use the weights, so a slot may
 * be refilled as soon as the operations on its last page are queued. */
#pragma once

#include "io/arena.h"

struct device_memory {
    uint8_t *base; /* the VRAM plan's total_bytes; never dereferenced here */
    void *context;
    /* Queues a copy. `host` must stay as it is until settle(). */
    void (*copy)(void *context, void *to, const void *host, size_t bytes);
    /* Waits for all queued copies. */
    status (*settle)(void *context, struct error *error);
    struct pinner pinner; /* its `pin` may be NULL */
};
