#include "engine/prefixes/tree.h"

#include <stdlib.h>
#include <xxhash.h>

#include "io/little_endian.h"

struct key key_after(struct key parent, const int32_t *tokens, size_t count)
{
    uint8_t bytes[16 + 4 * KV_BLOCK_POSITIONS];
    little_store(bytes, 8, parent.high);
    little_store(bytes + 8, 8, parent.low);
    for (size_t i = 0; i < count; i++)
        little_store(bytes + 16 + 4 * i, 4, (uint32_t)tokens[i]);
    XXH128_hash_t hash = XXH3_128bits(bytes, 16 + 4 * count);
    return (struct key){hash.high64, hash.low64};
}

struct token_run stretch_of(const int32_t *tokens, size_t count)
{
    struct token_run stretch = {.count = (uint32_t)MIN(count, KV_BLOCK_POSITIONS)};
    for (uint32_t i = 0; i < stretch.count; i++)
        stretch.tokens[i] = tokens[i];
    return stretch;
}

static bool precedes(struct key a, struct key b)
{
    return a.high != b.high ? a.high < b.high : a.low < b.low;
}

/* Where that node is, or would be. */
static size_t place_of(const struct tree *tree, struct key parent, struct key key)
{
    size_t low = 0, high = tree_count(tree);
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const struct node *node = tree_nodes(tree)[middle];
        if (key_equals(node->parent, parent) ? precedes(node->key, key) : precedes(node->parent, parent))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct node *child_at(const struct tree *tree, struct key parent, size_t place)
{
    return place < tree_count(tree) && key_equals(tree_nodes(tree)[place]->parent, parent) ? tree_nodes(tree)[place]
                                                                                           : NULL;
}

void *tree_add(struct tree *tree, const void *original, size_t size)
{
    struct error error;
    struct node *node = buffer_reserve(&tree->nodes, sizeof(struct node *), &error) == OK ? malloc(size) : NULL;
    if (!node)
        return NULL;
    memcpy(node, original, size);
    size_t place = place_of(tree, node->parent, node->key);
    struct node **at = tree_nodes(tree) + place;
    memmove(at + 1, at, (tree_count(tree) - place) * sizeof(struct node *));
    *at = node;
    tree->nodes.size += sizeof(struct node *);
    return node;
}

void tree_remove(struct tree *tree, struct node *node)
{
    size_t place = place_of(tree, node->parent, node->key);
    struct node **at = tree_nodes(tree) + place;
    tree->nodes.size -= sizeof(struct node *);
    memmove(at, at + 1, (tree_count(tree) - place) * sizeof(struct node *));
    free(node);
}

void tree_clear(struct tree *tree)
{
    for (size_t i = 0; i < tree_count(tree); i++)
        free(tree_nodes(tree)[i]);
    free(tree->nodes.bytes);
    tree->nodes = (struct buffer){0};
}

struct node *tree_find(const struct tree *tree, struct key parent, struct key key)
{
    struct node *node = child_at(tree, parent, place_of(tree, parent, key));
    return node && key_equals(node->key, key) ? node : NULL;
}

struct node *tree_find_shorter(const struct tree *tree, struct key parent, const struct token_run *stretch)
{
    struct node *node = NULL;
    for (uint32_t count = 1; count < stretch->count && !node; count++)
        node = tree_find(tree, parent, key_after(parent, stretch->tokens, count));
    return node;
}

struct node *tree_latest_child(const struct tree *tree, struct key parent)
{
    struct node *latest = NULL, *node;
    for (size_t place = place_of(tree, parent, (struct key){0}); (node = child_at(tree, parent, place)); place++)
        if (!latest || node->used_ns > latest->used_ns)
            latest = node;
    return latest;
}

static bool is_closer(const struct kin *a, const struct kin *b)
{
    if (a->shared_count != b->shared_count)
        return a->shared_count > b->shared_count;
    return a->stretch.count != b->stretch.count ? a->stretch.count > b->stretch.count
                                                : a->node->used_ns > b->node->used_ns;
}

struct kin tree_closest_child(struct tree *tree, struct key parent, const struct token_run *stretch)
{
    struct node *node = tree_find(tree, parent, key_after(parent, stretch->tokens, stretch->count));
    if (node)
        return (struct kin){node, *stretch, stretch->count};

    struct kin best = {0};
    for (size_t place = place_of(tree, parent, (struct key){0}); (node = child_at(tree, parent, place)); place++) {
        struct kin kin = {.node = node};
        if (!tree->read(tree, node, &kin.stretch))
            continue;
        while (kin.shared_count < MIN(kin.stretch.count, stretch->count) &&
               kin.stretch.tokens[kin.shared_count] == stretch->tokens[kin.shared_count])
            kin.shared_count++;
        if (!best.node || is_closer(&kin, &best))
            best = kin;
    }
    return best;
}

static struct token_run sequel_of(struct tree *tree, const struct kin *kin)
{
    struct token_run sequel =
        stretch_of(kin->stretch.tokens + kin->shared_count, kin->stretch.count - kin->shared_count);
    struct token_run next;
    struct node *child = tree_latest_child(tree, kin->node->key);
    if (child && tree->read(tree, child, &next))
        for (uint32_t i = 0; i < next.count && sequel.count < KV_BLOCK_POSITIONS; i++)
            sequel.tokens[sequel.count++] = next.tokens[i];
    return sequel;
}

struct match tree_match(struct tree *tree, const int32_t *tokens, size_t count)
{
    struct match match = {0};
    while (match.length < count) {
        struct token_run stretch = stretch_of(tokens + match.length, count - match.length);
        struct kin kin = tree_closest_child(tree, match.last ? match.last->key : tree->root, &stretch);
        match.length += kin.shared_count;
        if (kin.shared_count > 0)
            match.last = kin.node;
        if (kin.shared_count == KV_BLOCK_POSITIONS)
            continue;
        if (kin.node)
            match.sequel = sequel_of(tree, &kin);
        break;
    }
    return match;
}

struct snapshot_name snapshot_after(struct key root, const int32_t *tokens, size_t count)
{
    struct key parent = root;
    size_t at = 0;
    for (; count - at > KV_BLOCK_POSITIONS; at += KV_BLOCK_POSITIONS)
        parent = key_after(parent, tokens + at, KV_BLOCK_POSITIONS);
    parent = key_twin(parent);
    return (struct snapshot_name){parent, key_after(parent, tokens + at, count - at), (uint32_t)count};
}

struct snapshot_name tree_last_snapshot(const struct tree *tree, const int32_t *tokens, size_t count)
{
    struct snapshot_name last = {0};
    struct key parent = tree->root;
    for (size_t at = 0; at < count; at += KV_BLOCK_POSITIONS) {
        struct key twin = key_twin(parent);
        size_t own_count = MIN(count - at, KV_BLOCK_POSITIONS);
        for (size_t n = tree_latest_child(tree, twin) ? own_count : 0; n > 0 && last.length <= at; n--) {
            struct key key = key_after(twin, tokens + at, n);
            if (tree_find(tree, twin, key))
                last = (struct snapshot_name){twin, key, (uint32_t)(at + n)};
        }
        parent = key_after(parent, tokens + at, own_count);
    }
    return last;
}

struct node *tree_lowest_leaf(const struct tree *tree, uint64_t (*rank)(const struct node *node, const void *context),
                              const void *context, uint64_t limit)
{
    struct node *lowest = NULL;
    for (size_t i = 0; i < tree_count(tree); i++) {
        struct node *node = tree_nodes(tree)[i];
        uint64_t its_rank = rank(node, context);
        if (its_rank < limit && !child_at(tree, node->key, place_of(tree, node->key, (struct key){0}))) {
            lowest = node;
            limit = its_rank;
        }
    }
    return lowest;
}
