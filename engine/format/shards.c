#include "engine/format/shards.h"

#include <stdatomic.h>

#include "io/thread.h"

/* With cold headers the time goes into waiting for the drive, so this does not depend on the cores. */
enum { READER_COUNT = 8 };

struct reading {
    const struct shards *shards;
    atomic_size_t claimed_count;

    pthread_mutex_t lock; /* guards all below */
    pthread_cond_t has_added;
    size_t added_count;
    struct catalog *catalog;
    struct faults *faults;
};

static void read_and_add(struct reading *reading, size_t index)
{
    const struct shards *shards = reading->shards;
    struct file_path path = catalog_find_file(reading->catalog, shards->path_of(shards, index).text);
    struct catalog own = {.tensor_pool.maps = true};
    struct header header;
    struct fault fault;
    bool is_whole = header_open(&header, path.text, &fault) == OK && shards->read(shards, index, &header, &own) == OK;
    header_close(&header);

    pthread_mutex_lock(&reading->lock);
    while (reading->added_count < index)
        pthread_cond_wait(&reading->has_added, &reading->lock);
    struct checkpoint_file file = {path.text, header.file_bytes};
    if (catalog_take_tensors(reading->catalog, &own, &fault) != OK ||
        (index == 0 && catalog_take_settings(reading->catalog, &own, &fault) != OK) || !is_whole ||
        catalog_add_file(reading->catalog, file, &fault) != OK)
        faults_add(reading->faults, path.text, &fault);
    reading->added_count++;
    pthread_cond_broadcast(&reading->has_added);
    pthread_mutex_unlock(&reading->lock);
    catalog_release(&own);
}

static void *read_unclaimed(void *context)
{
    struct reading *reading = context;
    for (size_t index; (index = reading->claimed_count++) < reading->shards->count;)
        read_and_add(reading, index);
    return NULL;
}

void shards_read(const struct shards *shards, struct catalog *catalog, struct faults *faults)
{
    struct reading reading = {.shards = shards,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .has_added = PTHREAD_COND_INITIALIZER,
                              .catalog = catalog,
                              .faults = faults};
    pthread_t helpers[READER_COUNT - 1];
    size_t helper_count = 0;
    struct error ignored; /* fewer helpers only take longer */
    while (helper_count + 1 < MIN(shards->count, READER_COUNT) &&
           thread_start(&helpers[helper_count], "headers", read_unclaimed, &reading, &ignored) == OK)
        helper_count++;
    read_unclaimed(&reading);
    while (helper_count > 0)
        pthread_join(helpers[--helper_count], NULL);
}
