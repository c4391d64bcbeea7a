#include "engine/prefixes/snapshots.h"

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
    struct snapshot *snapshot = tree_add(&snapshots->tree, &content, sizeof content);
    if (snapshot)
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

uint64_t snapshots_idle_count(const struct snapshots *snapshots)
{
    uint64_t count = 0;
    for (size_t i = 0; i < tree_count(&snapshots->tree); i++)
        count += is_idle(snapshot_at(snapshots, i));
    return count;
}

/* With the lock held. */
static struct snapshot *idlest(const struct snapshots *snapshots)
{
    struct snapshot *oldest = NULL;
    for (size_t i = 0; i < tree_count(&snapshots->tree); i++) {
        struct snapshot *snapshot = snapshot_at(snapshots, i);
        if (is_idle(snapshot) && (!oldest || snapshot->node.used_ns < oldest->node.used_ns))
            oldest = snapshot;
    }
    return oldest;
}

static void drop(struct snapshots *snapshots, struct snapshot *snapshot)
{
    local_state_release(snapshots->store, snapshot->state);
    tree_remove(&snapshots->tree, &snapshot->node);
}

bool snapshots_drop_idlest(struct snapshots *snapshots)
{
    pthread_mutex_lock(&snapshots->lock);
    struct snapshot *snapshot = idlest(snapshots);
    bool drops = snapshot;
    if (snapshot)
        drop(snapshots, snapshot);
    pthread_mutex_unlock(&snapshots->lock);
    return drops;
}

void snapshots_drop_state(struct snapshots *snapshots, const struct local_state *state)
{
    pthread_mutex_lock(&snapshots->lock);
    for (size_t i = tree_count(&snapshots->tree); i-- > 0;)
        if (snapshot_at(snapshots, i)->state == state)
            drop(snapshots, snapshot_at(snapshots, i));
    pthread_mutex_unlock(&snapshots->lock);
}

static bool is_being_saved(const struct snapshot *snapshot)
{
    return snapshot->state->hold_count > 1;
}

void snapshots_trim(struct snapshots *snapshots, uint64_t limit)
{
    pthread_mutex_lock(&snapshots->lock);
    struct snapshot *next;
    while (snapshots_idle_count(snapshots) > limit && (next = idlest(snapshots)) && !is_being_saved(next))
        drop(snapshots, next);
    pthread_mutex_unlock(&snapshots->lock);
}

bool snapshots_compact(struct snapshots *snapshots)
{
    for (size_t i = 0; i < tree_count(&snapshots->tree); i++)
        if (local_state_sink(snapshots->store, snapshot_at(snapshots, i)->state))
            return true;
    return false;
}
