/* The prefixes in one place, RAM or a folder. A node stands for one block of keys and values, and its key is a hash of
 * all tokens up to its last, so prefixes that start alike share nodes. Only a full node has children. */
#pragma once

#include "engine/text/buffer.h"
#include "kernels/ops.h"

struct key {
    uint64_t high, low;
};

/* A node's own tokens. */
struct token_run {
    uint32_t count;
    int32_t tokens[KV_BLOCK_POSITIONS];
};

/* The start of an allocation that the tree frees. */
struct node {
    struct key parent, key;
    uint64_t used_ns; /* on the calendar's clock. Only the last node of a prefix notes its use, as leaves go first. */
};

/* Starts zeroed, but for the first two fields. */
struct tree {
    struct key root;
    bool (*read)(struct tree *tree, struct node *node, struct token_run *stretch);
    struct buffer nodes; /* pointers, sorted by parent and key */
};

static inline size_t tree_count(const struct tree *tree)
{
    return tree->nodes.size / sizeof(struct node *);
}

static inline struct node **tree_nodes(const struct tree *tree)
{
    return (struct node **)(void *)tree->nodes.bytes;
}

static inline bool key_equals(struct key a, struct key b)
{
    return a.high == b.high && a.low == b.low;
}

struct key key_after(struct key parent, const int32_t *tokens, size_t count);

/* As many of the tokens as a node takes. */
struct token_run stretch_of(const int32_t *tokens, size_t count);

/* Adds a copy of something that starts with a node. Returns the copy, or NULL for lack of memory. */
void *tree_add(struct tree *tree, const void *original, size_t size);
void tree_remove(struct tree *tree, struct node *node);
void tree_clear(struct tree *tree);

/* Each of these three returns NULL if there is no such node. */
struct node *tree_find(const struct tree *tree, struct key parent, struct key key);
/* A child of `parent` that has just a part of the stretch, and so is of no use beside it. */
struct node *tree_find_shorter(const struct tree *tree, struct key parent, const struct token_run *stretch);
struct node *tree_latest_child(const struct tree *tree, struct key parent);

/* The child that shares the most tokens with the stretch, of several the longest and then the latest. */
struct kin {
    struct node *node;
    struct token_run stretch;
    uint32_t shared_count;
};

struct kin tree_closest_child(struct tree *tree, struct key parent, const struct token_run *stretch);

struct match {
    size_t length;
    struct node *last;       /* has the last of those tokens */
    struct token_run sequel; /* what follows them in the tree */
};

struct match tree_match(struct tree *tree, const int32_t *tokens, size_t count);

/* A snapshot of the local layers' state is a node too, with the tokens of the block in which it lies. Its parent is
 * this twin of that block's, so it is nobody's child. A twin's twin is the key itself. */
static inline struct key key_twin(struct key key)
{
    return (struct key){~key.high, key.low};
}

struct snapshot_name {
    struct key parent, key;
    uint32_t length;
};

/* Of the snapshot after `count` tokens, one or more. */
struct snapshot_name snapshot_after(struct key root, const int32_t *tokens, size_t count);

/* The last snapshot within the tokens. Its length is 0 if there is none. */
struct snapshot_name tree_last_snapshot(const struct tree *tree, const int32_t *tokens, size_t count);

/* The childless node of the lowest rank below `limit`, or NULL. */
struct node *tree_lowest_leaf(const struct tree *tree, uint64_t (*rank)(const struct node *node, const void *context),
                              const void *context, uint64_t limit);
