/* Reads the files, several at once, and hashes or scans each. */
#include <inttypes.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "engine/format/json.h"
#include "io/arena.h"
#include "io/host.h"
#include "io/stream.h"
#include "io/thread.h"
#include "io/topology.h"
#include "io/units.h"
#include "tools/progress.h"
#include "tools/pull/digest.h"
#include "tools/verify/scan.h"

enum { READER_LIMIT = 16, REDRAW_MS = 200 };

struct reading {
    struct item **items; /* those to read, the largest first */
    size_t count;
    uint64_t total_bytes;
    atomic_size_t claimed_count, busy_count;
    _Atomic uint64_t done_bytes;
    atomic_bool told_of_buffering;
    int bell; /* rung by the last reader to finish */
};

struct reader {
    struct reading *reading;
    pthread_t thread;
    struct drive *drive;
    struct arena *arena;
    struct error error;
    /* Of the file at hand, one of the two. */
    struct digest *digest;
    struct scan *scan;
};

static void take_piece(void *context, uint64_t offset, const uint8_t *bytes, size_t size)
{
    struct reader *reader = context;
    if (reader->digest)
        digest_add(reader->digest, bytes, size);
    else
        scan_add(reader->scan, offset, bytes, size);
    reader->reading->done_bytes += size;
}

/* Whether all of it could be read. If not, it has its verdict. */
static bool read_through(struct reader *reader, struct item *item)
{
    struct weight_file file = {.path = item->path, .bytes = item->bytes};
    bool told = atomic_exchange(&reader->reading->told_of_buffering, true);
    if (weight_file_open(&file, &told, &reader->error) != OK) {
        item_judge(item, VERDICT_UNUSABLE, "was not read. %s", reader->error.message);
        return false;
    }
    int failure = stream_file(reader->drive, &file, arena_base(reader->arena), take_piece, reader);
    weight_files_close(&file, 1);
    if (failure)
        item_judge(item, VERDICT_UNUSABLE,
                   "cannot be read to its end: %s. Look for the drive's errors with `sudo dmesg`, and let whatever "
                   "writes the file finish.",
                   strerror(failure));
    return !failure;
}

/* People edit configs, and publishers mend templates. */
static void judge_mismatch(struct item *item)
{
    json_t *tree = NULL;
    struct fault fault;
    item->mismatches = true;
    if (item->is_weights || item->authority == AUTHORITY_LIST)
        item_judge(item, VERDICT_DAMAGED, "does not match its checksum.");
    else if (has_suffix(item->path, ".json") && json_read_or_fault(item->path, &tree, &fault) != OK)
        item_judge(item, VERDICT_DAMAGED, "%s", fault.text);
    else
        item_judge(item, VERDICT_CHANGED,
                   "is not the published one. Unless it was edited on purpose, delete it and pull the model again.");
    json_decref(tree);
}

static void judge_digest(struct item *item, bool matches)
{
    if (item_fails(item) && matches)
        item_judge(item, VERDICT_UNUSABLE, "matches its checksum, but %s", item->detail);
    else if (item_fails(item))
        item->verdict = VERDICT_DAMAGED; /* though a bad header may have made it look short */
    else if (matches)
        item->verdict = VERDICT_INTACT;
    else
        judge_mismatch(item);
}

static void hash_item(struct reader *reader, struct item *item)
{
    struct remote_file file = {.path = (char *)item->path, .size = item->bytes};
    memcpy(file.checksum, item->checksum, sizeof file.checksum);
    struct digest digest = {.file = &file};
    reader->digest = &digest;
    if (digest_begin(&digest, &reader->error) != OK)
        item_judge(item, VERDICT_UNUSABLE, "was not read. %s", reader->error.message);
    else if (read_through(reader, item))
        judge_digest(item, digest_matches(&digest));
    reader->digest = NULL;
    digest_free(&digest);
}

static void scan_item(struct reader *reader, struct item *item)
{
    struct scan scan = {.item = item};
    reader->scan = &scan;
    if (read_through(reader, item))
        scan_end(&scan);
    reader->scan = NULL;
}

static void *read_unclaimed(void *context)
{
    struct reader *reader = context;
    struct reading *reading = reader->reading;
    for (size_t index; (index = reading->claimed_count++) < reading->count;) {
        struct item *item = reading->items[index];
        if (item->authority == AUTHORITY_NONE)
            scan_item(reader, item);
        else
            hash_item(reader, item);
    }
    if (--reading->busy_count == 0)
        bell_ring(reading->bell);
    return NULL;
}

/* ---- What there is to read ---- */

static void judge_size(struct item *item)
{
    if (item->verdict == VERDICT_OPEN && !item->is_weights) {
        judge_mismatch(item);
    } else if (item->verdict == VERDICT_OPEN) {
        item->mismatches = true;
        item_judge(item, VERDICT_DAMAGED, "has %" PRIu64 " bytes, and the published file %" PRIu64 ".", item->bytes,
                   item->published_bytes);
    } else if (item->verdict == VERDICT_INCOMPLETE && item->bytes > item->published_bytes) {
        item->verdict = VERDICT_DAMAGED;
    }
}

/* Gives a verdict to those whose headers or sizes have told enough. */
static bool needs_reading(struct item *item)
{
    if (item->bytes == UNKNOWN_SIZE)
        return false;
    if (item->published_bytes != UNKNOWN_SIZE && item->published_bytes != item->bytes) {
        judge_size(item);
        return false;
    }
    return item->verdict == VERDICT_OPEN || (item->authority != AUTHORITY_NONE && item->published_bytes == item->bytes);
}

static int largest_first(const void *left, const void *right)
{
    const struct item *a = *(struct item *const *)left, *b = *(struct item *const *)right;
    return (a->bytes < b->bytes) - (a->bytes > b->bytes);
}

/* A spinning disk would seek from file to file. */
static size_t count_readers(const struct reading *reading)
{
    struct topology topology = {0};
    topology_add("", reading->items[0]->path, &topology);
    if (topology.disks[0].rotational)
        return 1;
    size_t core_count = host_core_count("");
    return MIN(MIN(core_count, reading->count), READER_LIMIT);
}

/* ---- The readers ---- */

static status start_reader(struct reader *reader, enum io_mode mode, struct error *error)
{
    TRY(drive_open(mode, RING_PLAIN, &reader->drive, error));
    TRY(arena_create(STREAM_MEMORY_BYTES, (struct numa_choice){.kind = NUMA_OFF}, NULL, 0, &reader->arena, error));
    reader->reading->busy_count++;
    int refusal = thread_spawn(&reader->thread, "verify", MIB, read_unclaimed, reader);
    if (refusal == 0)
        return OK;
    reader->reading->busy_count--;
    return FAIL(error, "Cannot start a thread: %s. Raise the limit on processes (ulimit -u).", strerror(refusal));
}

static void show_progress(struct reading *reading)
{
    struct progress progress = progress_begin("Checking", PROGRESS_BYTES, 0);
    while (reading->busy_count > 0) {
        poll(&(struct pollfd){reading->bell, POLLIN, 0}, 1, REDRAW_MS);
        bell_clear(reading->bell);
        progress_update(&progress, reading->done_bytes, reading->total_bytes);
    }
    progress_end(&progress);
}

static status run_readers(struct reading *reading, enum io_mode mode, struct error *error)
{
    size_t count = count_readers(reading), started = 0;
    struct reader *readers = calloc(count, sizeof *readers);
    if (!readers)
        return FAIL_NO_MEMORY(error);
    for (; started < count; started++) { /* fewer only take longer */
        readers[started].reading = reading;
        if (start_reader(&readers[started], mode, error) != OK)
            break;
        mode = strcmp(readers->drive->name, "threads") == 0 ? IO_THREADS : mode; /* or each would log it */
    }
    show_progress(reading);
    for (size_t i = 0; i < count; i++) {
        if (i < started)
            pthread_join(readers[i].thread, NULL);
        if (readers[i].drive)
            readers[i].drive->ops->close(readers[i].drive);
        arena_destroy(readers[i].arena);
    }
    free(readers);
    return started > 0 ? OK : FAILED;
}

status audit_read_files(struct audit *audit, enum io_mode mode, struct error *error)
{
    struct reading reading = {.items = calloc(audit->count, sizeof(struct item *))};
    if (!reading.items)
        return FAIL_NO_MEMORY(error);
    EACH_ITEM (item, audit) {
        if (needs_reading(item)) {
            reading.items[reading.count++] = item;
            reading.total_bytes += item->bytes;
        }
    }
    qsort(reading.items, reading.count, sizeof(struct item *), largest_first);
    status result = OK;
    if (reading.count > 0 && (result = bell_open(&reading.bell, error)) == OK) {
        result = run_readers(&reading, mode, error);
        close(reading.bell);
    }
    free(reading.items);
    return result;
}
