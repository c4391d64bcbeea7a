/* The prefixes in RAM: a tree whose nodes hold blocks of the context. Call from the leader, unless noted. */
#pragma once

#include <pthread.h>

#include "engine/kv.h"
#include "engine/prefixes/tree.h"

struct resident {
    struct node node;
    struct token_run stretch;
    struct kv_block *block;
    uint64_t save_number; /* from saver_add() */
};

struct residents {
    struct kv_store *store;
    pthread_mutex_t lock; /* for the tree's changes and the times of use */
    struct tree tree;
};

void residents_open(struct residents *residents, struct kv_store *store, struct key root);
void residents_close(struct residents *residents);

/* Finds the longest start of the tokens that is there, and notes it as used at that time. Any thread may call, but the
 * node is only for the leader. */
struct match residents_use(struct residents *residents, const int32_t *tokens, size_t count, uint64_t used_ns);

/* Gives an empty table the first `length` tokens of that match. */
void residents_share(struct residents *residents, const int32_t *tokens, const struct match *match, size_t length,
                     struct kv_table *table);

/* The child of `parent` that starts with the stretch; if there is none, a new one with that block. NULL for lack of
 * memory. */
struct resident *residents_add(struct residents *residents, struct key parent, const struct token_run *stretch,
                               struct kv_block *block, uint64_t used_ns);

/* Drops those used longest ago, until no more than `limit` have blocks that are in no table, or the next is still being
 * saved: dropping it would free nothing. */
void residents_trim(struct residents *residents, uint64_t limit);

/* Lets go of one block that keeps a table from growing, and of what follows it. Returns false if there is none. */
bool residents_yield(struct residents *residents);

/* Moves one block down, so that free ones can go back to the cache. Returns false if that is not possible or needed. */
bool residents_compact(struct residents *residents);
