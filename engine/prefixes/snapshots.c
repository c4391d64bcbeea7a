#include "engine/prefixes/snapshots.h"

#include <stdlib.h>

static struct snapshot *snapshot_at(const struct snapshots *snapshots, size_t index)
{
    return (struct snapshot *)tree_nodes(&snapshots->tree)[index];
}

void snapshots_open(struct snapshots *snapshots, struct local_store *store, struct key root)
{
    *snapshots = (struct snapshots){store, PTHREAD_MUTEX_INITIALIZER, {.root = root}};
}

void snapshots_close(struct snapshots *snapshots)
{
    for (size_t i = 0; i < tree_count(&snapshots->tree); i++)
        local_state_release(snapshots->store, snapshot_at(snapshots, i)->state);
    tree_clear(&snapshots->tree);
}

struct snapshot *snapshots_find(const struct snapshots *snapshots, struct snapshot_name name)
{
    return (struct snapshot *)tree_find(&snapshots->tree, name.parent, name.key);
}

struct snapshot_name snapshots_use(struct snapshots *snapshots, const int32_t *tokens, size_t count, uint64_t used_ns)
{
    pthread_mutex_lock(&snapshots->lock);
    struct snapshot_name name = tree_last_snapshot(&snapshots->tree, tokens, count);
    if (name.length > 0)
        snapshots_find(snapshots, name)->node.used_ns = used_ns;
    pthread_mutex_unlock(&snapshots->lock);
    return name;
}

static struct snapshot *insert(struct snapshots *snapshots, struct snapshot content)
{
    struct snapshot *snapshot = malloc(sizeof *snapshot);
    if (!snapshot)
        return NULL;
    *snapshot = content;
    if (!tree_add(&snapshots->tree, &snapshot->node))
        return NULL;
    local_state_hold(content.state);
    return snapshot;
}

struct snapshot *snapshots_add(struct snapshots *snapshots, struct snapshot_name name, struct local_state *state,
                               uint64_t used_ns)
{
    pthread_mutex_lock(&snapshots->lock);
    struct snapshot *snapshot = snapshots_find(snapshots, name);
    if (snapshot)
        snapshot->node.used_ns = MAX(snapshot->node.used_ns, used_ns);
    else
        snapshot = insert(snapshots, (struct snapshot){{name.parent, name.key, used_ns}, state, 0});
    pthread_mutex_unlock(&snapshots->lock);
    return snapshot;
}

static bool is_idle(const struct snapshot *snapshot)
{
    return snapshot->state->trail_count == 0;
}

static uint64_t rank_if_idle(const struct node *node, const void *context)
{
    (void)context;
    return is_idle((const struct snapshot *)node) ? node->used_ns : UINT64_MAX;
}

static uint64_t rank_if_it_has(const struct node *node, const void *state)
{
    return ((const struct snapshot *)node)->state == state ? 0 : UINT64_MAX;
}

static bool drop_lowest(struct snapshots *snapshots, uint64_t (*rank)(const struct node *, const void *),
                        const void *context)
{
    pthread_mutex_lock(&snapshots->lock);
    struct node *node = tree_lowest_leaf(&snapshots->tree, rank, context, UINT64_MAX);
    bool drops = node;
    if (node) {
        local_state_release(snapshots->store, ((struct snapshot *)node)->state);
        tree_remove(&snapshots->tree, node);
    }
    pthread_mutex_unlock(&snapshots->lock);
    return drops;
}

bool snapshots_drop_idlest(struct snapshots *snapshots)
{
    return drop_lowest(snapshots, rank_if_idle, NULL);
}

bool snapshots_drop_state(struct snapshots *snapshots, const struct local_state *state)
{
    return drop_lowest(snapshots, rank_if_it_has, state);
}

uint64_t snapshots_trim(struct snapshots *snapshots, uint64_t limit)
{
    uint64_t count = 0;
    for (size_t i = 0; i < tree_count(&snapshots->tree); i++)
        count += is_idle(snapshot_at(snapshots, i));
    for (; count > limit; count--)
        snapshots_drop_idlest(snapshots);
    return count;
}

bool snapshots_compact(struct snapshots *snapshots)
{
    for (size_t i = 0; i < tree_count(&snapshots->tree); i++)
        if (local_state_sink(snapshots->store, snapshot_at(snapshots, i)->state))
            return true;
    return false;
}
