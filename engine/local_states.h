/* What windows and the delta net keep of a sequence: one state of fixed size for all local layers, which stands for a
 * certain length and cannot be cut back. States are borrowed from the cache, like blocks of keys and values, and
 * shared until someone writes. In a model without local layers a trail has none, and only counts. */
#pragma once

#include "cache/pager.h"
#include "kernels/ops.h"

struct local_state {
    struct loan loan;
    uint32_t trail_count; /* that stand on it, or are writing it */
    uint32_t hold_count;
    const struct trail *keeper; /* may come back to it, unless the room is needed first */
    uint32_t kept_length;
};

struct local_store {
    struct pager *pager;
    struct backend *backend;
    uint64_t bytes; /* of each; 0 if there are none */
    uint32_t limit;
    struct local_state *states;
    bool has_only_rings; /* of windows, in which positions that follow others in their block do those no harm */
};

/* The plan has set `limit` states aside in the pager. */
status local_store_create(struct local_store *store, uint64_t bytes, uint32_t limit, struct pager *pager,
                          struct backend *backend, struct error *error);
void local_store_free(struct local_store *store);

/* Borrows until `count` states are free, and returns how many of those are. */
uint32_t local_store_reserve(struct local_store *store, uint32_t count);

/* The most that one sequence's pass can take from the cache. */
uint64_t local_store_pass_bytes(const struct local_store *store);

/* Those that are held, and in no trail. */
uint32_t local_store_idle_count(const struct local_store *store);

/* Keeps a state as it is, outside any trail. */
void local_state_hold(struct local_state *state);
void local_state_release(struct local_store *store, struct local_state *state);

/* Moves a state that only the caller holds, if it keeps much memory from going back to the cache. */
bool local_state_sink(struct local_store *store, struct local_state *state);

enum { STOP_LIMIT = 8, KEPT_STATE_LIMIT = 2 };

struct stop {
    struct local_state *state;
    uint32_t length;
};

/* One sequence's way from state to state. It starts zeroed but for the store, and stays put. */
struct trail {
    struct local_store *store;
    struct stop now;               /* without a state at length 0 */
    struct stop stops[STOP_LIMIT]; /* that the open pass writes, in order; the last is its end */
    uint32_t stop_count;
    bool is_in_place;       /* that pass overwrites the state that it starts from */
    uint32_t venture_count; /* of its last positions, those that can be cut off without a stop */
};

/* Opens a pass that ends at `length`. It works in place if nobody else needs the state, and `prefers_in_place` or no
 * other is free. Returns false if it has nowhere to write. */
bool trail_open(struct trail *trail, uint32_t length, bool prefers_in_place);

/* Has the open pass, which has not begun, also leave a state at a length within it, if one is free. */
void trail_add_stop(struct trail *trail, uint32_t length);

/* Takes the open pass, which has not begun, one position further, such that trail_cut() can go back to its present end.
 * Returns false if that needs a state, and none is free. With only rings, all such positions lie in one block. */
bool trail_venture(struct trail *trail);

/* The open pass has run to its end, or never will. After one in place, the second goes back as trail_cut() does. */
void trail_arrive(struct trail *trail);
void trail_abandon(struct trail *trail);

/* Forgets all beyond `length`. An open pass ends at its last stop up to there, or is abandoned if it has none. What
 * stands beyond goes back to the last state that it has kept, or to the start. */
void trail_cut(struct trail *trail, uint32_t length);

/* Stands on a state that someone else has. No pass is open. */
void trail_stand(struct trail *trail, struct stop stop);

/* Keeps the present state to come back to, and the last KEPT_STATE_LIMIT in all. */
void trail_keep(struct trail *trail);

/* How many states it stands on or writes. */
uint32_t trail_state_count(const struct trail *trail);
