#include "engine/prefixes/prefixes.h"

#include <stdlib.h>

#include "engine/prefixes/divergence.h"
#include "engine/prefixes/fetch.h"
#include "engine/prefixes/residents.h"
#include "engine/prefixes/saver.h"
#include "engine/prefixes/snapshots.h"
#include "io/clock.h"
#include "io/log.h"
#include "io/units.h"

#define DISK_RESERVE_BYTES (2 * GIB)
/* Copied in one call, which so takes a few milliseconds at most. */
#define COMPACTION_BYTES (16 * MIB)
/* A milestone starts as if it had been unused for so long, and so makes way for other snapshots. */
#define MILESTONE_AGE_NS (UINT64_C(3600) * 1000000000)

struct prefixes {
    sluice_model *model;
    uint64_t ram_bytes;
    struct residents residents;
    struct snapshots snapshots;
    struct saver *saver; /* NULL if nothing is kept on disk; the rest is then unused */
    struct shelf shelf;
    struct ferry ferry;
};

static uint64_t now_ns(void)
{
    return clock_read_ns(CLOCK_REALTIME);
}

static uint64_t claim_ns(void)
{
    return now_ns() + CLAIM_NS;
}

static status open_shelf(struct prefixes *prefixes, const struct prefixes_setup *setup, struct series series,
                         struct error *error)
{
    sluice_model *model = prefixes->model;
    struct state_path folder =
        setup->folder ? state_folder(setup->folder) : state_join(model->state_folder.text, "prefixes");
    if (!*folder.text) {
        log_line("Prefixes are not saved, as there is no folder for stored state. Name one with --prefix-dir.");
        return OK;
    }
    struct series snapshots = {series.provenance, model->budget.state_bytes, series.kv_type, CONTENT_SNAPSHOT};
    uint64_t least_bytes = RECORD_HEADER_BYTES + series.block_bytes +
                           (snapshots.block_bytes ? RECORD_HEADER_BYTES + snapshots.block_bytes : 0);
    if (setup->disk_bytes < least_bytes) {
        log_line("Prefixes are not saved, as the least of them takes %s. Raise --prefix-disk.",
                 size_text(least_bytes).text);
        return OK;
    }
    prefixes->ferry = FERRY_FOR(model->backend);
    prefixes->shelf = (struct shelf){.folder = folder,
                                     .series = {series, snapshots},
                                     .limit_bytes = setup->disk_bytes,
                                     .reserve_bytes = DISK_RESERVE_BYTES};
    shelf_open(&prefixes->shelf);
    status result = saver_start(&prefixes->shelf, &prefixes->ferry, &model->kv, &prefixes->saver, error);
    if (result != OK)
        shelf_close(&prefixes->shelf);
    return result;
}

status prefixes_open(sluice_model *model, const struct prefixes_setup *setup, struct prefixes **prefixes,
                     struct error *error)
{
    struct prefixes *made = *prefixes = calloc(1, sizeof *made);
    if (!made)
        return FAIL_NO_MEMORY(error);
    struct series series = {provenance_of(model), model->budget.kv_block_bytes, model->kv_type, CONTENT_BLOCK};
    made->model = model;
    made->ram_bytes = setup->ram_bytes;
    residents_open(&made->residents, &model->kv, series_root(&series));
    snapshots_open(&made->snapshots, &model->kv.locals, series_root(&series));
    status result = setup->disk_bytes > 0 ? open_shelf(made, setup, series, error) : OK;
    if (result != OK) {
        prefixes_close(made);
        *prefixes = NULL;
    }
    return result;
}

void prefixes_close(struct prefixes *prefixes)
{
    if (!prefixes)
        return;
    if (prefixes->saver) {
        saver_stop(prefixes->saver);
        shelf_close(&prefixes->shelf);
    }
    residents_close(&prefixes->residents);
    snapshots_close(&prefixes->snapshots);
    free(prefixes);
}

struct found {
    struct match ram;
    struct shelved disk;
};

static struct found use(struct prefixes *prefixes, const int32_t *tokens, size_t count, uint64_t used_ns)
{
    struct found found = {.ram = residents_use(&prefixes->residents, tokens, count, used_ns)};
    if (prefixes->saver)
        found.disk = shelf_use(&prefixes->shelf, tokens, count, used_ns);
    return found;
}

static bool needs_snapshots(const struct prefixes *prefixes)
{
    return prefixes->model->budget.state_bytes > 0;
}

/* The last within the tokens, in RAM or on disk. */
static struct snapshot_name use_snapshot(struct prefixes *prefixes, const int32_t *tokens, size_t count,
                                         uint64_t used_ns)
{
    struct snapshot_name ram = snapshots_use(&prefixes->snapshots, tokens, count, used_ns);
    struct snapshot_name disk = prefixes->saver ? shelf_use_snapshot(&prefixes->shelf, tokens, count, used_ns) : ram;
    return disk.length > ram.length ? disk : ram;
}

/* Claims the snapshot, if one is needed. */
static size_t usable_count(struct prefixes *prefixes, const int32_t *tokens, struct found found)
{
    size_t count = MAX(found.ram.length, found.disk.length);
    return needs_snapshots(prefixes) ? use_snapshot(prefixes, tokens, count, claim_ns()).length : count;
}

size_t prefixes_match(struct prefixes *prefixes, const int32_t *tokens, size_t count)
{
    return usable_count(prefixes, tokens, use(prefixes, tokens, count, claim_ns()));
}

static void save_unless_saved(struct prefixes *prefixes, struct resident *resident, size_t position, uint64_t used_ns)
{
    if (!saver_is_done(prefixes->saver, resident->save_number) ||
        shelf_has(&prefixes->shelf, resident->node.parent, resident->node.key))
        return;
    struct record record = {resident->node.parent, (uint32_t)position, resident->stretch};
    resident->save_number = saver_add(prefixes->saver, &record, (struct payload){.block = resident->block}, used_ns);
}

void prefixes_keep(struct prefixes *prefixes, const sluice_sequence *sequence, size_t length)
{
    assert(length <= sequence->table.length);
    uint64_t used_ns = now_ns();
    if (prefixes->saver)
        shelf_use(&prefixes->shelf, sequence->tokens, length, used_ns);
    struct key parent = prefixes->residents.tree.root;
    for (size_t at = 0; at < length; at += KV_BLOCK_POSITIONS) {
        struct token_run stretch = stretch_of(sequence->tokens + at, length - at);
        struct kv_block *block = sequence->table.blocks[at / KV_BLOCK_POSITIONS];
        struct resident *resident = residents_add(&prefixes->residents, parent, &stretch, block, used_ns);
        if (!resident)
            break;
        if (prefixes->saver)
            save_unless_saved(prefixes, resident, at, used_ns);
        parent = resident->node.key;
    }
    residents_use(&prefixes->residents, sequence->tokens, length, used_ns);
}

void prefixes_keep_snapshot(struct prefixes *prefixes, const sluice_sequence *sequence, struct stop stop,
                            bool is_milestone)
{
    if (!stop.state)
        return;
    uint64_t used_ns = now_ns() - (is_milestone ? MILESTONE_AGE_NS : 0);
    struct snapshot_name name = snapshot_after(prefixes->snapshots.tree.root, sequence->tokens, stop.length);
    struct snapshot *snapshot = snapshots_add(&prefixes->snapshots, name, stop.state, used_ns);
    if (!snapshot || !prefixes->saver || !saver_is_done(prefixes->saver, snapshot->save_number) ||
        shelf_has(&prefixes->shelf, name.parent, name.key))
        return;
    uint32_t position = (uint32_t)align_down(stop.length - 1, KV_BLOCK_POSITIONS);
    struct record record = {name.parent, position, stretch_of(sequence->tokens + position, stop.length - position)};
    snapshot->save_number = saver_add(prefixes->saver, &record, (struct payload){.state = snapshot->state}, used_ns);
}

/* A state that has been dropped is free once it is saved. */
bool prefixes_free_states(struct prefixes *prefixes, uint32_t count)
{
    struct local_store *store = &prefixes->model->kv.locals;
    while (local_store_reserve(store, count) < count) {
        bool awaits_saving = local_store_idle_count(store) > snapshots_idle_count(&prefixes->snapshots);
        if (!(awaits_saving ? saver_await(prefixes->saver) : snapshots_drop_idlest(&prefixes->snapshots)))
            return false;
    }
    return true;
}

bool prefixes_unshare_state(struct prefixes *prefixes, const sluice_sequence *sequence)
{
    const struct local_state *state = sequence->table.trail.now.state;
    if (!state || state->hold_count == 0 || state->trail_count > 1)
        return false;
    snapshots_drop_state(&prefixes->snapshots, state);
    while (state->hold_count > 0 && saver_await(prefixes->saver))
        continue;
    return true;
}

/* The table ends with a whole block. Returns false, with nothing read, if there is no room. */
static bool fetch_rest(struct prefixes *prefixes, const int32_t *tokens, struct shelved shelved, struct kv_table *table)
{
    uint32_t length = table->length;
    while (!kv_table_extend(table, (uint32_t)shelved.length - length))
        if (!prefixes_make_room(prefixes))
            return false;
    fetch_blocks(&prefixes->shelf, &prefixes->ferry, tokens, shelved.last, length / KV_BLOCK_POSITIONS, table);
    return true;
}

static bool restore_blocks(struct prefixes *prefixes, const int32_t *tokens, size_t count, sluice_sequence *sequence)
{
    struct kv_table *table = &sequence->table;
    /* Claimed, as making room may have others saved. */
    struct found found = use(prefixes, tokens, count, claim_ns());
    bool fetches = found.disk.length > found.ram.length;
    if (fetches) {
        size_t whole_length = align_down(found.ram.length, KV_BLOCK_POSITIONS);
        residents_share(&prefixes->residents, tokens, &found.ram, whole_length, table);
        if (!fetch_rest(prefixes, tokens, found.disk, table)) {
            kv_table_truncate(table, 0);
            return false;
        }
    }
    struct match ram = use(prefixes, tokens, count, now_ns()).ram;
    if (ram.length > table->length) {
        kv_table_truncate(table, 0);
        residents_share(&prefixes->residents, tokens, &ram, ram.length, table);
    }
    for (uint32_t i = 0; i < table->length; i++)
        sequence->tokens[i] = tokens[i];
    if (fetches) /* for other requests to share */
        prefixes_keep(prefixes, sequence, align_down(table->length, KV_BLOCK_POSITIONS));
    return true;
}

/* Whether the snapshot after `count` tokens is in RAM, or has a state to be read into. */
static bool has_room_for_snapshot(struct prefixes *prefixes, const int32_t *tokens, size_t count)
{
    return snapshots_use(&prefixes->snapshots, tokens, count, claim_ns()).length == count ||
           prefixes_free_states(prefixes, 1);
}

static bool restore_snapshot(struct prefixes *prefixes, struct snapshot_name name, sluice_sequence *sequence)
{
    struct trail *trail = &sequence->table.trail;
    const struct snapshot *snapshot = snapshots_find(&prefixes->snapshots, name);
    if (snapshot) {
        trail_stand(trail, (struct stop){snapshot->state, name.length});
        return true;
    }
    if (!prefixes_free_states(prefixes, 1) || !trail_open(trail, name.length, true))
        return false;
    if (!fetch_snapshot(&prefixes->shelf, &prefixes->ferry, name, trail->stops[0].state)) {
        trail_abandon(trail);
        return false;
    }
    trail_arrive(trail);
    prefixes_keep_snapshot(prefixes, sequence, trail->now, false);
    return true;
}

/* Cuts the sequence to the last snapshot that can be had. */
static void restore_state(struct prefixes *prefixes, sluice_sequence *sequence)
{
    struct snapshot_name name = use_snapshot(prefixes, sequence->tokens, sequence->table.length, now_ns());
    while (name.length > 0 && !restore_snapshot(prefixes, name, sequence))
        name = use_snapshot(prefixes, sequence->tokens, name.length - 1, now_ns());
    kv_table_truncate(&sequence->table, name.length);
}

/* A long conversation must not push out the snapshots that the next one starts from. */
static void use_opening(struct prefixes *prefixes, const int32_t *tokens, size_t count)
{
    uint32_t lengths[OPENING_MESSAGE_COUNT];
    marks_of_opening(prefixes->model->tokenizer, tokens, (uint32_t)count, lengths);
    for (size_t i = OPENING_MESSAGE_COUNT; i-- > 0;)
        if (lengths[i] > 0)
            use_snapshot(prefixes, tokens, lengths[i], now_ns());
}

bool prefixes_restore(struct prefixes *prefixes, const int32_t *tokens, size_t count, sluice_sequence *sequence,
                      size_t *shared_count)
{
    assert(sequence->table.length == 0);
    count = MIN(count, prefixes->model->budget.context_tokens);
    struct found found = use(prefixes, tokens, count, claim_ns());
    size_t length = usable_count(prefixes, tokens, found);
    *shared_count = MAX(found.ram.length, found.disk.length);
    if (needs_snapshots(prefixes) && !has_room_for_snapshot(prefixes, tokens, length))
        return false;
    if (!restore_blocks(prefixes, tokens, length, sequence))
        return false;
    if (needs_snapshots(prefixes)) {
        use(prefixes, tokens, count, now_ns()); /* the claim reached beyond the snapshot */
        restore_state(prefixes, sequence);
        use_opening(prefixes, tokens, count);
    } else {
        trail_stand(&sequence->table.trail, (struct stop){NULL, sequence->table.length});
    }

    bool disk_tells_more = found.disk.length > found.ram.length ||
                           (found.disk.length == found.ram.length && found.disk.sequel.count > found.ram.sequel.count);
    divergence_log(prefixes->model->tokenizer, tokens, count, *shared_count,
                   disk_tells_more ? &found.disk.sequel : &found.ram.sequel);
    return true;
}

/* A block that the tree has let go of is free once it is saved. */
bool prefixes_make_room(struct prefixes *prefixes)
{
    const struct kv_store *store = &prefixes->model->kv;
    uint32_t used_before = store->used_count;
    bool has_yielded = residents_yield(&prefixes->residents);
    if (!prefixes->saver)
        return has_yielded;
    bool has_waited = false;
    while (store->used_count == used_before && saver_await(prefixes->saver))
        has_waited = true;
    return has_yielded || has_waited;
}

/* Neither is of use without the other, so snapshots get half of the room, or one of them, or all that blocks leave. */
static void trim(struct prefixes *prefixes)
{
    const struct kv_store *store = &prefixes->model->kv;
    uint64_t room_bytes = prefixes->ram_bytes, state_bytes = store->locals.bytes;
    if (state_bytes > 0) {
        uint64_t half_bytes = MIN(MAX(room_bytes / 2, state_bytes), room_bytes);
        uint64_t share_bytes = MAX(half_bytes, left_after(room_bytes, store->idle_count * store->block_bytes));
        uint64_t limit = share_bytes / state_bytes;
        snapshots_trim(&prefixes->snapshots, limit);
        room_bytes -= MIN(snapshots_idle_count(&prefixes->snapshots), limit) * state_bytes;
    }
    residents_trim(&prefixes->residents, room_bytes / store->block_bytes);
}

bool prefixes_tend(struct prefixes *prefixes)
{
    bool is_saving = prefixes->saver && saver_tend(prefixes->saver);
    trim(prefixes);
    for (uint64_t bytes = 0; bytes < COMPACTION_BYTES; bytes += prefixes->model->kv.block_bytes)
        if (!residents_compact(&prefixes->residents))
            return snapshots_compact(&prefixes->snapshots) || is_saving;
    return true;
}

struct prefixes_usage prefixes_usage(struct prefixes *prefixes)
{
    const struct kv_store *store = &prefixes->model->kv;
    uint64_t snapshot_bytes = local_store_idle_count(&store->locals) * store->locals.bytes;
    return (struct prefixes_usage){store->idle_count * store->block_bytes + snapshot_bytes, prefixes->shelf.bytes};
}
