#include "engine/prefixes/residents.h"

static bool read_stretch(struct tree *tree, struct node *node, struct token_run *stretch)
{
    (void)tree;
    *stretch = ((struct resident *)node)->stretch;
    return true;
}

static struct resident *resident_at(const struct residents *residents, size_t index)
{
    return (struct resident *)tree_nodes(&residents->tree)[index];
}

void residents_open(struct residents *residents, struct kv_store *store, struct key root)
{
    *residents = (struct residents){store, PTHREAD_MUTEX_INITIALIZER, {.root = root, .read = read_stretch}};
}

void residents_close(struct residents *residents)
{
    for (size_t i = 0; i < tree_count(&residents->tree); i++)
        kv_block_release(residents->store, resident_at(residents, i)->block);
    tree_clear(&residents->tree);
}

struct match residents_use(struct residents *residents, const int32_t *tokens, size_t count, uint64_t used_ns)
{
    pthread_mutex_lock(&residents->lock);
    struct match match = tree_match(&residents->tree, tokens, count);
    if (match.last)
        match.last->used_ns = used_ns;
    pthread_mutex_unlock(&residents->lock);
    return match;
}

void residents_share(struct residents *residents, const int32_t *tokens, const struct match *match, size_t length,
                     struct kv_table *table)
{
    for (struct key parent = residents->tree.root; table->length < length;) {
        struct node *node = match->last;
        if (match->length - table->length > KV_BLOCK_POSITIONS)
            node = tree_find(&residents->tree, parent, key_after(parent, tokens + table->length, KV_BLOCK_POSITIONS));
        uint32_t count = (uint32_t)MIN(length - table->length, KV_BLOCK_POSITIONS);
        kv_table_append(table, ((struct resident *)node)->block, count);
        parent = node->key;
    }
}

static void drop(struct residents *residents, struct node *node)
{
    kv_block_release(residents->store, ((struct resident *)node)->block);
    tree_remove(&residents->tree, node);
}

static struct resident *insert(struct residents *residents, struct resident content)
{
    struct resident *resident = tree_add(&residents->tree, &content, sizeof content);
    if (!resident)
        return NULL;
    kv_block_hold(residents->store, content.block);
    struct node *shorter = tree_find_shorter(&residents->tree, content.node.parent, &content.stretch);
    if (shorter)
        drop(residents, shorter);
    return resident;
}

struct resident *residents_add(struct residents *residents, struct key parent, const struct token_run *stretch,
                               struct kv_block *block, uint64_t used_ns)
{
    pthread_mutex_lock(&residents->lock);
    struct kin kin = tree_closest_child(&residents->tree, parent, stretch);
    struct resident *resident = (struct resident *)kin.node;
    if (kin.shared_count < stretch->count) {
        struct node node = {parent, key_after(parent, stretch->tokens, stretch->count), used_ns};
        resident = insert(residents, (struct resident){node, *stretch, block, 0});
    }
    pthread_mutex_unlock(&residents->lock);
    return resident;
}

static bool is_idle(const struct resident *resident)
{
    return resident->block->table_count == 0;
}

/* The table that ends in this block would have to copy it, for the resident's sake alone. */
static bool is_in_the_way(const struct resident *resident)
{
    return resident->block->table_count == 1 && resident->block->tail_count == 1;
}

static uint64_t rank_if_idle(const struct node *node, const void *context)
{
    (void)context;
    return is_idle((const struct resident *)node) ? node->used_ns : UINT64_MAX;
}

static struct node *first_that(const struct residents *residents, bool (*fits)(const struct resident *))
{
    for (size_t i = 0; i < tree_count(&residents->tree); i++)
        if (fits(resident_at(residents, i)))
            return &resident_at(residents, i)->node;
    return NULL;
}

/* An idle block can have busy ones after it, if two sequences computed the same tokens side by side. */
static struct node *idlest(const struct residents *residents)
{
    struct node *leaf = tree_lowest_leaf(&residents->tree, rank_if_idle, NULL, UINT64_MAX);
    return leaf ? leaf : first_that(residents, is_idle);
}

static void drop_branch(struct residents *residents, struct node *branch)
{
    for (bool is_done = false; !is_done;) {
        struct node *leaf = branch;
        for (struct node *child; (child = tree_latest_child(&residents->tree, leaf->key));)
            leaf = child;
        is_done = leaf == branch;
        drop(residents, leaf);
    }
}

static uint64_t idle_count(const struct residents *residents)
{
    uint64_t count = 0;
    for (size_t i = 0; i < tree_count(&residents->tree); i++)
        count += is_idle(resident_at(residents, i));
    return count;
}

static bool is_being_saved(const struct node *node)
{
    return ((const struct resident *)node)->block->hold_count > 1;
}

void residents_trim(struct residents *residents, uint64_t limit)
{
    if (residents->store->idle_count <= limit)
        return;
    pthread_mutex_lock(&residents->lock);
    for (struct node *node; idle_count(residents) > limit && !is_being_saved(node = idlest(residents));)
        drop_branch(residents, node);
    pthread_mutex_unlock(&residents->lock);
}

bool residents_yield(struct residents *residents)
{
    pthread_mutex_lock(&residents->lock);
    struct node *victim = idlest(residents);
    if (!victim)
        victim = first_that(residents, is_in_the_way);
    bool yields = victim;
    if (victim)
        drop_branch(residents, victim);
    pthread_mutex_unlock(&residents->lock);
    return yields;
}

bool residents_compact(struct residents *residents)
{
    struct kv_block *straggler = kv_store_straggler(residents->store);
    if (!straggler || straggler->hold_count > 1)
        return false;
    for (size_t i = 0; i < tree_count(&residents->tree); i++) {
        if (resident_at(residents, i)->block == straggler) {
            resident_at(residents, i)->block = kv_block_sink(residents->store, straggler);
            return true;
        }
    }
    return false;
}
