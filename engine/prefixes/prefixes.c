#include "engine/prefixes/prefixes.h"

#include <stdlib.h>

#include "engine/prefixes/divergence.h"
#include "engine/prefixes/fetch.h"
#include "engine/prefixes/residents.h"
#include "engine/prefixes/saver.h"
#include "io/clock.h"
#include "io/log.h"
#include "io/units.h"

#define DISK_RESERVE_BYTES (2 * GIB)
/* Copied in one call, which so takes a few milliseconds at most. */
#define COMPACTION_BYTES (16 * MIB)

struct prefixes {
    sluice_model *model;
    uint64_t ram_block_limit;
    struct residents residents;
    struct saver *saver; /* NULL if nothing is kept on disk; the rest is then unused */
    struct shelf shelf;
    struct ferry ferry;
};

static uint64_t now_ns(void)
{
    return clock_read_ns(CLOCK_REALTIME);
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
    if (setup->disk_bytes < RECORD_HEADER_BYTES + series.block_bytes) {
        log_line("Prefixes are not saved, as the least of them takes %s. Raise --prefix-disk.",
                 size_text(RECORD_HEADER_BYTES + series.block_bytes).text);
        return OK;
    }
    prefixes->ferry = FERRY_FOR(model->backend);
    prefixes->shelf = (struct shelf){
        .folder = folder, .series = series, .limit_bytes = setup->disk_bytes, .reserve_bytes = DISK_RESERVE_BYTES};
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
    struct series series = {provenance_of(model), model->budget.kv_block_bytes, model->kv_type};
    made->model = model;
    made->ram_block_limit = setup->ram_bytes / series.block_bytes;
    residents_open(&made->residents, &model->kv, series_root(&series));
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

size_t prefixes_match(struct prefixes *prefixes, const int32_t *tokens, size_t count)
{
    struct found found = use(prefixes, tokens, count, now_ns() + CLAIM_NS);
    return MAX(found.ram.length, found.disk.length);
}

static void save_unless_saved(struct prefixes *prefixes, struct resident *resident, size_t position, uint64_t used_ns)
{
    if (!saver_is_done(prefixes->saver, resident->save_number) ||
        shelf_has(&prefixes->shelf, resident->node.parent, resident->node.key))
        return;
    struct record record = {resident->node.parent, (uint32_t)position, resident->stretch};
    resident->save_number = saver_add(prefixes->saver, &record, resident->block, used_ns);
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

/* The table ends with a whole block. */
static void fetch_rest(struct prefixes *prefixes, const int32_t *tokens, struct shelved shelved, struct kv_table *table)
{
    uint32_t first = table->length / KV_BLOCK_POSITIONS;
    while (table->length < shelved.length)
        if (!kv_table_extend(table, (uint32_t)MIN(shelved.length - table->length, KV_BLOCK_POSITIONS)) &&
            !prefixes_make_room(prefixes))
            break;
    fetch_blocks(&prefixes->shelf, &prefixes->ferry, tokens, shelved.last, first, table);
}

void prefixes_restore(struct prefixes *prefixes, const int32_t *tokens, size_t count, sluice_sequence *sequence)
{
    struct kv_table *table = &sequence->table;
    assert(table->length == 0);
    count = MIN(count, prefixes->model->budget.context_tokens);
    /* Claimed again, as making room may have others saved. */
    struct found found = use(prefixes, tokens, count, now_ns() + CLAIM_NS);
    bool fetches = found.disk.length > found.ram.length;
    if (fetches) {
        size_t whole_length = align_down(found.ram.length, KV_BLOCK_POSITIONS);
        residents_share(&prefixes->residents, tokens, &found.ram, whole_length, table);
        fetch_rest(prefixes, tokens, found.disk, table);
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

    bool disk_tells_more =
        fetches || (found.disk.length == found.ram.length && found.disk.sequel.count > found.ram.sequel.count);
    divergence_log(prefixes->model->tokenizer, tokens, count, MAX(found.ram.length, found.disk.length),
                   disk_tells_more ? &found.disk.sequel : &found.ram.sequel);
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

bool prefixes_tend(struct prefixes *prefixes)
{
    residents_trim(&prefixes->residents, prefixes->ram_block_limit);
    bool is_saving = prefixes->saver && saver_tend(prefixes->saver);
    for (uint64_t bytes = 0; bytes < COMPACTION_BYTES; bytes += prefixes->model->kv.block_bytes)
        if (!residents_compact(&prefixes->residents))
            return is_saving;
    return true;
}

struct prefixes_usage prefixes_usage(struct prefixes *prefixes)
{
    const struct kv_store *store = &prefixes->model->kv;
    return (struct prefixes_usage){store->idle_count * store->block_bytes, prefixes->shelf.bytes};
}
