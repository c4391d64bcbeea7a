#include "tools/plan/headers.h"

#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "io/thread.h"
#include "tools/plan/extent.h"
#include "tools/pull/choosing.h"
#include "tools/pull/files.h"

/* The time goes into round trips, of which a redirect makes two for each request. */
enum { FETCHER_COUNT = 16, FETCHER_STACK_BYTES = MIB };

/* Most shards' headers fit the first request. One that holds a vocabulary takes megabytes, and does not tell how many.
 */
enum { FIRST_BYTES = 64 * KIB, LEAST_GGUF_STEP_BYTES = MIB };

struct fetching {
    const struct hub *hub;
    const char *repo;
    const struct stand_ins *stand_ins;
    atomic_size_t claimed_count;
    _Atomic status result; /* the first failure, whose thread writes the error */
    struct error *error;
};

struct target {
    struct fetching *fetching;
    int fd;
};

static status take_bytes(void *context, uint64_t position, const char *bytes, size_t size, struct error *error)
{
    const struct target *target = context;
    TRY(target->fetching->result);
    return pwrite(target->fd, bytes, size, (off_t)position) == (ssize_t)size ? OK : FAIL_NO_MEMORY(error);
}

/* What would be read of these is in tokenizer.json, or is never read. */
static bool is_read_whole(const struct remote_file *file)
{
    bool is_idle = name_matches(file->path, "vocab.json") || name_matches(file->path, "merges.txt") ||
                   name_matches(file->path, "tekken.json") ||
                   (name_matches(file->path, "*.model") && !name_matches(file->path, "tiktoken.model"));
    return !is_idle && file->size <= EXTENT_LIMIT_BYTES;
}

/* Sets how far the next request goes; no further than the last if that was enough. */
static status want_more(int fd, struct hub_request *request, struct error *error)
{
    uint64_t held = request->held_bytes;
    void *bytes = mmap(NULL, held, PROT_READ, MAP_SHARED, fd, 0);
    if (bytes == MAP_FAILED)
        return FAIL_NO_MEMORY(error);
    uint64_t extent = (is_gguf(request->file) ? gguf_extent : safetensors_extent)(bytes, held);
    munmap(bytes, held);
    if (extent <= held || extent > request->size)
        return OK;
    if (is_gguf(request->file))
        extent = MAX(extent, held + MAX(held, LEAST_GGUF_STEP_BYTES));
    request->wanted_bytes = MIN(extent, request->size);
    return OK;
}

static status fetch_one(struct fetching *fetching, struct hub *hub, const struct stand_in *stand_in,
                        struct error *error)
{
    const struct remote_file *file = stand_in->file;
    struct file_path url = hub_file_url(hub, fetching->repo, file->path);
    struct hub_request request = {
        .url = url.text,
        .repo = fetching->repo,
        .file = file->path,
        .size = file->size,
        .take = take_bytes,
        .context = &(struct target){fetching, stand_in->fd},
    };
    if (!is_weights(file->path))
        return file->size > 0 && is_read_whole(file) ? hub_get(hub, &request, error) : OK;
    for (request.wanted_bytes = MIN(FIRST_BYTES, file->size); request.held_bytes < request.wanted_bytes;) {
        TRY(hub_get(hub, &request, error));
        TRY(want_more(stand_in->fd, &request, error));
    }
    return OK;
}

static void fetch_unclaimed(struct fetching *fetching, struct hub *hub)
{
    struct error error;
    for (size_t index; fetching->result == OK && (index = fetching->claimed_count++) < fetching->stand_ins->count;) {
        status result = fetch_one(fetching, hub, &fetching->stand_ins->items[index], &error);
        if (result != OK && atomic_compare_exchange_strong(&fetching->result, &(status){OK}, result))
            *fetching->error = error;
    }
}

static void *help(void *context)
{
    struct fetching *fetching = context;
    struct hub hub;
    struct error ignored; /* fewer helpers only take longer */
    if (hub_open(&hub, fetching->hub->patience, &ignored) == OK) {
        hub.reached = true;
        fetch_unclaimed(fetching, &hub);
    }
    hub_close(&hub);
    return NULL;
}

status headers_fetch(struct hub *hub, const char *repo, const struct stand_ins *stand_ins, struct error *error)
{
    struct fetching fetching = {.hub = hub, .repo = repo, .stand_ins = stand_ins, .error = error};
    pthread_t helpers[FETCHER_COUNT - 1];
    size_t helper_count = 0;
    while (helper_count + 1 < MIN(stand_ins->count, FETCHER_COUNT) &&
           thread_spawn(&helpers[helper_count], "headers", FETCHER_STACK_BYTES, help, &fetching) == 0)
        helper_count++;
    fetch_unclaimed(&fetching, hub);
    while (helper_count > 0)
        pthread_join(helpers[--helper_count], NULL);
    return fetching.result;
}
