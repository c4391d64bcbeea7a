#include "engine/prefixes/shelf.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "io/clock.h"
#include "io/log.h"

/* Unused for this long, the files of other series go before any of ours. */
#define STALE_NS (UINT64_C(24) * 3600 * 1000000000)

/* Differs from any folder's time. */
#define OUTDATED UINT64_MAX

static struct filed filed_as(const struct shelf *shelf, enum content content, struct key parent, struct key key)
{
    return (struct filed){
        {parent, key, 0}, shelf->tree.root.high, RECORD_HEADER_BYTES + shelf->series[content].block_bytes};
}

static struct state_path path_of(const struct shelf *shelf, const struct node *node)
{
    return folder_path(shelf->folder.text, (const struct filed *)node);
}

/* Takes the lock, and catches up with other processes. */
static void lock_afresh(struct shelf *shelf)
{
    pthread_mutex_lock(&shelf->lock);
    uint64_t changed_ns = folder_changed_ns(shelf->folder.text);
    if (changed_ns != shelf->listed_ns)
        shelf->bytes = folder_list(shelf->folder.text, clock_read_ns(CLOCK_REALTIME) + CLAIM_NS, &shelf->tree);
    shelf->listed_ns = changed_ns;
}

/* After a change of our own. One that another process made meanwhile is seen by shelf_tidy(). */
static void note_change(struct shelf *shelf)
{
    if (shelf->listed_ns != OUTDATED)
        shelf->listed_ns = folder_changed_ns(shelf->folder.text);
}

static void forget(struct shelf *shelf, struct node *node)
{
    shelf->bytes -= ((struct filed *)node)->bytes;
    tree_remove(&shelf->tree, node);
}

/* ---- Reading ---- */

static int open_record(const char *path)
{
    return open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
}

static void deal_with(struct trouble trouble, const char *path)
{
    if (trouble.cause == ENOENT || trouble.cause == ECANCELED)
        return;
    const char *reason = trouble.damage ? trouble.damage : strerror(trouble.cause);
    if (trouble.cause == EMFILE || trouble.cause == ENFILE || trouble.cause == ENOMEM)
        log_line("Cannot read %s: %s.", path, reason);
    else
        log_line("%s is damaged and %s: %s.", path, unlink(path) == 0 ? "was dropped" : "is ignored", reason);
}

static bool read_stretch(struct tree *tree, struct node *node, struct token_run *stretch)
{
    struct shelf *shelf = CONTAINER_OF(tree, struct shelf, tree);
    struct state_path path = path_of(shelf, node);
    struct record record = {0};
    int fd = open_record(path.text);
    struct trouble trouble =
        fd < 0 ? (struct trouble){errno, NULL} : record_peek(fd, &shelf->series[CONTENT_BLOCK], node->key, &record);
    if (fd >= 0)
        close(fd);
    if (is_trouble(trouble)) {
        deal_with(trouble, path.text);
        shelf->listed_ns = OUTDATED;
    }
    *stretch = record.stretch;
    return !is_trouble(trouble);
}

void shelf_open(struct shelf *shelf)
{
    pthread_mutex_init(&shelf->lock, NULL);
    shelf->tree = (struct tree){.root = series_root(&shelf->series[CONTENT_BLOCK]), .read = read_stretch};
    lock_afresh(shelf);
    pthread_mutex_unlock(&shelf->lock);
}

void shelf_close(struct shelf *shelf)
{
    tree_clear(&shelf->tree);
    pthread_mutex_destroy(&shelf->lock);
}

/* A waiting request may ask after every layer, which must not mean a write each time. */
static bool is_fresh_claim(uint64_t noted_ns, uint64_t used_ns)
{
    return noted_ns <= used_ns && noted_ns > clock_read_ns(CLOCK_REALTIME) + CLAIM_NS / 2;
}

static void note_use(const struct shelf *shelf, struct node *node, uint64_t used_ns)
{
    if (!node || is_fresh_claim(node->used_ns, used_ns))
        return;
    node->used_ns = used_ns;
    folder_note_use(path_of(shelf, node).text, used_ns);
}

struct shelved shelf_use(struct shelf *shelf, const int32_t *tokens, size_t count, uint64_t used_ns)
{
    lock_afresh(shelf);
    struct match match = tree_match(&shelf->tree, tokens, count);
    struct shelved shelved = {.length = match.length, .sequel = match.sequel};
    if (match.last)
        shelved.last = match.last->key;
    note_use(shelf, match.last, used_ns);
    pthread_mutex_unlock(&shelf->lock);
    return shelved;
}

struct snapshot_name shelf_use_snapshot(struct shelf *shelf, const int32_t *tokens, size_t count, uint64_t used_ns)
{
    lock_afresh(shelf);
    struct snapshot_name name = tree_last_snapshot(&shelf->tree, tokens, count);
    note_use(shelf, tree_find(&shelf->tree, name.parent, name.key), used_ns);
    pthread_mutex_unlock(&shelf->lock);
    return name;
}

bool shelf_has(struct shelf *shelf, struct key parent, struct key key)
{
    pthread_mutex_lock(&shelf->lock);
    bool has = tree_find(&shelf->tree, parent, key);
    pthread_mutex_unlock(&shelf->lock);
    return has;
}

bool shelf_read(struct shelf *shelf, enum content content, struct key parent, struct key key, uint8_t *block,
                struct passage passage)
{
    struct filed filed = filed_as(shelf, content, parent, key);
    struct state_path path = path_of(shelf, &filed.node);
    int fd = open_record(path.text);
    struct trouble trouble =
        fd < 0 ? (struct trouble){errno, NULL} : record_read(fd, &shelf->series[content], key, block, passage);
    if (fd >= 0)
        close(fd);
    if (!is_trouble(trouble))
        return true;
    pthread_mutex_lock(&shelf->lock);
    deal_with(trouble, path.text);
    shelf->listed_ns = OUTDATED;
    pthread_mutex_unlock(&shelf->lock);
    return false;
}

/* ---- Making room ---- */

struct newcomer {
    uint64_t series, used_ns;
    struct key parent;
};

static uint64_t rank_against(const struct node *node, const void *context)
{
    const struct newcomer *newcomer = context;
    if (key_equals(node->key, newcomer->parent))
        return UINT64_MAX;
    bool is_stale = ((const struct filed *)node)->series != newcomer->series &&
                    node->used_ns < left_after(newcomer->used_ns, STALE_NS);
    return is_stale ? node->used_ns / STALE_NS : node->used_ns;
}

/* Lets go of the lock meanwhile, as removing a large file takes a while. Returns 0 or an errno. */
static int evict(struct shelf *shelf, struct node *node)
{
    struct state_path path = path_of(shelf, node);
    forget(shelf, node);
    pthread_mutex_unlock(&shelf->lock);
    int cause = unlink(path.text) == 0 || errno == ENOENT ? 0 : errno;
    pthread_mutex_lock(&shelf->lock);
    note_change(shelf);
    if (cause)
        shelf->listed_ns = OUTDATED;
    return cause;
}

/* Returns 0, an errno, or ECANCELED if all that is left has a better right to stay. */
static int shrink(struct shelf *shelf, uint64_t wanted_bytes, const struct newcomer *newcomer, uint64_t rank_limit)
{
    int cause = 0;
    while (shelf->bytes > wanted_bytes && !cause) {
        struct node *leaf = tree_lowest_leaf(&shelf->tree, rank_against, newcomer, rank_limit);
        cause = leaf ? evict(shelf, leaf) : ECANCELED;
    }
    return cause;
}

static int make_room(struct shelf *shelf, const struct filed *filed)
{
    struct state_path path = path_of(shelf, &filed->node);
    int cause = *path.text ? state_make_folders_above(path) : ENAMETOOLONG;
    struct statvfs disk;
    if (cause || statvfs(shelf->folder.text, &disk) != 0)
        return cause ? cause : errno;
    uint64_t free_bytes = disk.f_bavail * disk.f_frsize;
    uint64_t reserve_bytes = MIN(shelf->reserve_bytes, disk.f_blocks * disk.f_frsize / 20);
    uint64_t room_bytes = MIN(shelf->limit_bytes, shelf->bytes + left_after(free_bytes, reserve_bytes));
    if (free_bytes < reserve_bytes || room_bytes < filed->bytes)
        return ENOSPC;
    struct newcomer newcomer = {filed->series, filed->node.used_ns, filed->node.parent};
    return shrink(shelf, room_bytes - filed->bytes, &newcomer, newcomer.used_ns);
}

void shelf_tidy(struct shelf *shelf)
{
    folder_sync(shelf->folder.text);
    pthread_mutex_lock(&shelf->lock);
    shelf->listed_ns = OUTDATED;
    pthread_mutex_unlock(&shelf->lock);
    lock_afresh(shelf);
    struct newcomer nobody = {.series = shelf->tree.root.high, .used_ns = clock_read_ns(CLOCK_REALTIME)};
    shrink(shelf, shelf->limit_bytes, &nobody, UINT64_MAX);
    pthread_mutex_unlock(&shelf->lock);
}

/* ---- Saving ---- */

static bool is_wanted(struct shelf *shelf, enum content content, const struct record *record)
{
    struct key parent = content == CONTENT_SNAPSHOT ? key_twin(record->parent) : record->parent;
    bool has_parent = record->position == 0;
    for (size_t i = 0; i < tree_count(&shelf->tree) && !has_parent; i++)
        has_parent = key_equals(tree_nodes(&shelf->tree)[i]->key, parent);
    if (content == CONTENT_SNAPSHOT || record->stretch.count == KV_BLOCK_POSITIONS)
        return has_parent && !tree_find(&shelf->tree, record->parent, record_key(record));
    return has_parent &&
           tree_closest_child(&shelf->tree, record->parent, &record->stretch).shared_count < record->stretch.count;
}

static int write_record(struct shelf *shelf, enum content content, const struct filed *filed,
                        const struct record *record, const uint8_t *block, struct passage passage)
{
    struct state_path temporary;
    int fd = folder_begin_file(shelf->folder.text, &temporary);
    if (fd < 0)
        return errno;
    pthread_mutex_lock(&shelf->lock);
    note_change(shelf);
    pthread_mutex_unlock(&shelf->lock);
    int cause = record_write(fd, &shelf->series[content], record, block, passage);
    folder_note_use(temporary.text, filed->node.used_ns);
    if (!cause && rename(temporary.text, path_of(shelf, &filed->node).text) != 0)
        cause = errno;
    if (cause)
        unlink(temporary.text);
    close(fd);
    return cause;
}

static void enter(struct shelf *shelf, const struct filed *filed)
{
    if (!tree_find(&shelf->tree, filed->node.parent, filed->node.key) && tree_add(&shelf->tree, filed, sizeof *filed))
        shelf->bytes += filed->bytes;
    note_change(shelf);
}

static void evict_shorter(struct shelf *shelf, const struct record *record)
{
    for (struct node *shorter; (shorter = tree_find_shorter(&shelf->tree, record->parent, &record->stretch));)
        if (evict(shelf, shorter) != 0)
            return;
}

static void report(struct shelf *shelf, int cause)
{
    if (cause == ECANCELED)
        return;
    if (cause && cause != shelf->logged_cause)
        log_line("Prefixes are not being saved in %s: %s. Give --prefix-dir a folder that is writable and has room.",
                 shelf->folder.text, strerror(cause));
    shelf->logged_cause = cause;
}

void shelf_save(struct shelf *shelf, enum content content, const struct record *record, const uint8_t *block,
                uint64_t used_ns, struct passage passage)
{
    struct filed filed = filed_as(shelf, content, record->parent, record_key(record));
    filed.node.used_ns = used_ns;
    lock_afresh(shelf);
    int cause = is_wanted(shelf, content, record) ? make_room(shelf, &filed) : ECANCELED;
    pthread_mutex_unlock(&shelf->lock);
    if (!cause)
        cause = write_record(shelf, content, &filed, record, block, passage);
    if (!cause) {
        pthread_mutex_lock(&shelf->lock);
        enter(shelf, &filed);
        if (content == CONTENT_BLOCK)
            evict_shorter(shelf, record);
        pthread_mutex_unlock(&shelf->lock);
    }
    report(shelf, cause);
}
