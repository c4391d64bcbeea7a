#include "engine/local_states.h"

#include <assert.h>
#include <stdlib.h>

#define EACH_STATE(store, each) \
    for (struct local_state * (each) = (store)->states; (each) < (store)->states + (store)->limit; (each)++)

status local_store_create(struct local_store *store, uint64_t bytes, uint32_t limit, struct pager *pager,
                          struct backend *backend, struct error *error)
{
    *store = (struct local_store){pager, backend, bytes, limit, .states = calloc(limit + 1, sizeof *store->states)};
    return store->states ? OK : FAIL_NO_MEMORY(error);
}

void local_store_free(struct local_store *store)
{
    free(store->states);
    *store = (struct local_store){0};
}

static bool is_borrowed(const struct local_state *state)
{
    return state->loan.lender && !state->loan.is_repaid;
}

static uint32_t user_count(const struct local_state *state)
{
    return state->trail_count + state->hold_count;
}

static bool is_free(const struct local_state *state)
{
    return is_borrowed(state) && user_count(state) == 0 && !state->keeper;
}

/* A loan that has been repaid beneath later ones has not reached the cache, so it costs nothing to take again. */
static bool borrow(struct local_store *store)
{
    struct local_state *best = NULL;
    EACH_STATE (store, state)
        if (!is_borrowed(state) && (!best || state->loan.lender))
            best = state;
    return best && pager_lend(store->pager, &best->loan, store->bytes);
}

uint32_t local_store_reserve(struct local_store *store, uint32_t count)
{
    uint32_t free_count = 0;
    EACH_STATE (store, state)
        free_count += is_free(state);
    while (free_count < count && borrow(store))
        free_count++;
    return MIN(free_count, count);
}

/* One stays for the next pass while any is in use, as each new loan evicts experts. */
static void repay_surplus(struct local_store *store)
{
    bool wants_one = false;
    EACH_STATE (store, state)
        wants_one |= state->trail_count > 0;
    EACH_STATE (store, state) {
        if (is_free(state) && wants_one)
            wants_one = false;
        else if (is_free(state))
            pager_repay(store->pager, &state->loan);
    }
}

uint64_t local_store_pass_bytes(const struct local_store *store)
{
    uint32_t count = 0;
    EACH_STATE (store, state)
        count += !state->loan.lender;
    return MIN(count, STOP_LIMIT) * store->bytes;
}

uint32_t local_store_idle_count(const struct local_store *store)
{
    uint32_t count = 0;
    EACH_STATE (store, state)
        count += state->hold_count > 0 && state->trail_count == 0;
    return count;
}

void local_state_hold(struct local_state *state)
{
    state->hold_count++;
}

void local_state_release(struct local_store *store, struct local_state *state)
{
    state->hold_count--;
    repay_surplus(store);
}

bool local_state_sink(struct local_store *store, struct local_state *state)
{
    const uint8_t *before = state->loan.data;
    if (user_count(state) > 1 || !pager_sink(store->pager, &state->loan))
        return false;
    store->backend->ops->copy(store->backend, state->loan.data, before, store->bytes);
    return true;
}

/* A free state; or else the kept one that is quickest to compute again; or NULL. */
static struct local_state *take(struct local_store *store)
{
    local_store_reserve(store, 1);
    struct local_state *best = NULL;
    EACH_STATE (store, state)
        if (is_borrowed(state) && user_count(state) == 0 && (!best || state->kept_length < best->kept_length))
            best = state;
    if (best)
        *best = (struct local_state){.loan = best->loan, .trail_count = 1};
    return best;
}

static void forget(struct local_state *state)
{
    state->keeper = NULL;
    state->kept_length = 0;
}

static void leave(struct stop stop)
{
    if (stop.state)
        stop.state->trail_count--;
}

static struct stop enter(struct stop stop)
{
    if (stop.state)
        stop.state->trail_count++;
    return stop;
}

bool trail_open(struct trail *trail, uint32_t length, bool prefers_in_place)
{
    assert(trail->stop_count == 0 && length > trail->now.length);
    struct local_state *now = trail->now.state, *next = NULL;
    bool is_own = now && user_count(now) == 1;
    if (trail->store->bytes > 0 && !(is_own && prefers_in_place && !now->keeper) && !(next = take(trail->store))) {
        if (!is_own)
            return false;
        forget(now);
    }
    trail->is_in_place = now && !next;
    trail->stops[trail->stop_count++] = next ? (struct stop){next, length} : enter((struct stop){now, length});
    return true;
}

void trail_add_stop(struct trail *trail, uint32_t length)
{
    assert(length > trail->now.length && length < trail->stops[trail->stop_count - 1].length);
    struct local_state *state = trail->stop_count < STOP_LIMIT ? take(trail->store) : NULL;
    if (!state)
        return;
    uint32_t place = trail->stop_count++;
    for (; place > 0 && trail->stops[place - 1].length > length; place--)
        trail->stops[place] = trail->stops[place - 1];
    trail->stops[place] = (struct stop){state, length};
}

bool trail_venture(struct trail *trail)
{
    uint32_t stop_count = trail->stop_count, length = trail->stops[stop_count - 1].length++;
    if (trail->store->bytes == 0 || trail->store->has_only_rings) {
        trail->venture_count++;
        return true;
    }
    trail_add_stop(trail, length);
    if (trail->stop_count == stop_count)
        trail->stops[stop_count - 1].length--;
    return trail->stop_count > stop_count;
}

void trail_stand(struct trail *trail, struct stop stop)
{
    leave(trail->now);
    trail->now = enter(stop);
    while (trail->stop_count > 0)
        leave(trail->stops[--trail->stop_count]);
    trail->is_in_place = false;
    trail->venture_count = 0;
    repay_surplus(trail->store);
}

void trail_arrive(struct trail *trail)
{
    trail_stand(trail, trail->stops[trail->stop_count - 1]);
}

static struct stop last_kept(const struct trail *trail)
{
    struct stop last = {0};
    EACH_STATE (trail->store, state)
        if (state->keeper == trail && state->kept_length > last.length)
            last = (struct stop){state, state->kept_length};
    return last;
}

void trail_abandon(struct trail *trail)
{
    trail_stand(trail, trail->is_in_place ? last_kept(trail) : trail->now);
}

void trail_cut(struct trail *trail, uint32_t length)
{
    for (; trail->venture_count > 0 && trail->stops[trail->stop_count - 1].length > length; trail->venture_count--)
        trail->stops[trail->stop_count - 1].length--;
    if (trail->store->bytes == 0) {
        trail->now.length = MIN(trail->now.length, length);
        trail->stop_count = trail->stop_count > 0 && length > trail->now.length;
        trail->stops[0].length = MIN(trail->stops[0].length, length);
        return;
    }
    EACH_STATE (trail->store, state)
        if (state->keeper == trail && state->kept_length > length)
            forget(state);
    while (trail->stop_count > 0 && trail->stops[trail->stop_count - 1].length > length)
        leave(trail->stops[--trail->stop_count]);
    if (trail->stop_count == 0)
        trail_stand(trail, trail->is_in_place || trail->now.length > length ? last_kept(trail) : trail->now);
}

void trail_keep(struct trail *trail)
{
    struct local_state *now = trail->now.state, *first = now;
    if (!now || now->keeper)
        return;
    now->keeper = trail;
    now->kept_length = trail->now.length;
    uint32_t count = 0;
    EACH_STATE (trail->store, state) {
        count += state->keeper == trail;
        if (state->keeper == trail && state->kept_length < first->kept_length)
            first = state;
    }
    if (count > KEPT_STATE_LIMIT)
        forget(first);
}

uint32_t trail_state_count(const struct trail *trail)
{
    uint32_t count = trail->now.state != NULL;
    for (uint32_t s = 0; s < trail->stop_count; s++)
        count += trail->stops[s].state != trail->now.state;
    return count;
}
