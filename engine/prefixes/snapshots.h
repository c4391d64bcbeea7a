/* The snapshots in RAM: states of the local layers, each after certain tokens. One is of use with the blocks of those
 * tokens, wherever they are. Call from the leader, unless noted. */
#pragma once

#include <pthread.h>

#include "engine/local_states.h"
#include "engine/prefixes/tree.h"

struct snapshot {
    struct node node;
    struct local_state *state;
    uint64_t save_number; /* from saver_add() */
};

struct snapshots {
    struct local_store *store;
    pthread_mutex_t lock; /* for the tree's changes and the times of use */
    struct tree tree;
};

void snapshots_open(struct snapshots *snapshots, struct local_store *store, struct key root);
void snapshots_close(struct snapshots *snapshots);

/* Finds the last one within the tokens, and notes it as used at that time. Any thread may call. */
struct snapshot_name snapshots_use(struct snapshots *snapshots, const int32_t *tokens, size_t count, uint64_t used_ns);

struct snapshot *snapshots_find(const struct snapshots *snapshots, struct snapshot_name name);

/* The one of that name; if there is none, a new one with that state. NULL for lack of memory. */
struct snapshot *snapshots_add(struct snapshots *snapshots, struct snapshot_name name, struct local_state *state,
                               uint64_t used_ns);

/* Those whose states are in no trail. */
uint64_t snapshots_idle_count(const struct snapshots *snapshots);

/* Drops the idle one that was used longest ago. Returns false if there is none. */
bool snapshots_drop_idlest(struct snapshots *snapshots);

/* Does so until no more than `limit` are idle, or the next is still being saved: dropping it would free nothing. */
void snapshots_trim(struct snapshots *snapshots, uint64_t limit);

void snapshots_drop_state(struct snapshots *snapshots, const struct local_state *state);

/* Moves one down, so that free memory can go back to the cache. Returns false if that is not possible or needed. */
bool snapshots_compact(struct snapshots *snapshots);
