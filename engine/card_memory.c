#include "engine/card_memory.h"

#include "io/log.h"
#include "io/units.h"

_Static_assert((int)DEVICE_MARK_LIMIT <= (int)SEND_MARK_LIMIT, "a back end has a mark for each that the cache sets");

static void send(void *context, void *to, const void *host, size_t bytes)
{
    struct backend *backend = context;
    backend->ops->send(backend, to, host, bytes);
}

static void mark(void *context)
{
    struct backend *backend = context;
    backend->ops->mark(backend);
}

static status reach_mark(void *context, bool wait, bool *is_reached, struct error *error)
{
    struct backend *backend = context;
    return backend->ops->reach_mark(backend, wait, is_reached, error);
}

static bool pin(void *context, uint32_t slab, void *base, size_t bytes)
{
    struct backend *backend = context;
    (void)slab;
    if (backend->ops->pin_host(backend, base, bytes))
        return true;
    log_line("The GPU's driver pins no more RAM: copies from the rest of the cache will be slower.");
    return false;
}

static void unpin(void *context, uint32_t slab, void *base)
{
    struct backend *backend = context;
    (void)slab;
    backend->ops->unpin_host(backend, base);
}

status card_setup_for(struct processor *card, const struct tier_plan *plan, struct card_setup *setup,
                      struct error *error)
{
    struct backend *backend = card->station.backend;
    card->tier_memory = backend->ops->allocate(backend, plan->total_bytes);
    if (!card->tier_memory)
        return FAIL(error, "The %s no longer has the %s that were planned. Close what else uses it, or lower --vram.",
                    backend->name, size_text(plan->total_bytes).text);
    *setup = (struct card_setup){
        plan, {card->tier_memory, backend, send, mark, reach_mark, {pin, unpin, backend}}, card->rates};
    return OK;
}
