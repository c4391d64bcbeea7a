#include "engine/prefixes/saver.h"

#include <stdlib.h>

#include "io/thread.h"

struct save {
    struct record record;
    struct payload payload;
    uint64_t used_ns;
    struct save *next;
};

struct saver {
    struct shelf *shelf;
    struct kv_store *store;
    struct passage passage;
    pthread_t thread;
    _Atomic uint64_t done_count;

    /* The leader's. */
    struct save *first, *last; /* that hold their payloads */
    uint64_t added_count, released_count;

    pthread_mutex_t lock;
    pthread_cond_t has_news;
    struct save *next; /* the first that is not done */
    bool is_stopping;
};

/* NULL once it is to stop. */
static struct save *await_save(struct saver *saver)
{
    pthread_mutex_lock(&saver->lock);
    while (!saver->next && !saver->is_stopping)
        pthread_cond_wait(&saver->has_news, &saver->lock);
    struct save *save = saver->next;
    pthread_mutex_unlock(&saver->lock);
    return save;
}

static void *run(void *argument)
{
    struct saver *saver = argument;
    shelf_tidy(saver->shelf);
    for (const struct save *save; (save = await_save(saver));) {
        const struct local_state *state = save->payload.state;
        shelf_save(saver->shelf, state ? CONTENT_SNAPSHOT : CONTENT_BLOCK, &save->record,
                   state ? state->loan.data : save->payload.block->loan.data, save->used_ns, saver->passage);
        pthread_mutex_lock(&saver->lock);
        saver->next = save->next;
        bool was_last = !saver->next;
        pthread_mutex_unlock(&saver->lock);
        if (was_last)
            shelf_tidy(saver->shelf);
        ferry_count(saver->passage.ferry, &saver->done_count);
    }
    return NULL;
}

status saver_start(struct shelf *shelf, struct ferry *ferry, struct kv_store *store, struct saver **saver,
                   struct error *error)
{
    struct saver *made = malloc(sizeof *made);
    if (!made)
        return FAIL_NO_MEMORY(error);
    *made = (struct saver){
        .shelf = shelf,
        .store = store,
        .passage = {ferry, aligned_alloc(BLOCK_BYTES, RECORD_BUFFER_BYTES)},
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .has_news = PTHREAD_COND_INITIALIZER,
    };
    status result =
        made->passage.buffer ? thread_start(&made->thread, "saver", run, made, error) : FAIL_NO_MEMORY(error);
    if (result == OK) {
        *saver = made;
        return OK;
    }
    free(made->passage.buffer);
    free(made);
    return result;
}

void saver_stop(struct saver *saver)
{
    while (saver_await(saver))
        continue;
    pthread_mutex_lock(&saver->lock);
    saver->is_stopping = true;
    pthread_cond_signal(&saver->has_news);
    pthread_mutex_unlock(&saver->lock);
    pthread_join(saver->thread, NULL);
    free(saver->passage.buffer);
    free(saver);
}

uint64_t saver_add(struct saver *saver, const struct record *record, struct payload payload, uint64_t used_ns)
{
    struct save *save = malloc(sizeof *save);
    if (!save)
        return 0;
    *save = (struct save){*record, payload, used_ns, NULL};
    if (payload.state)
        local_state_hold(payload.state);
    else
        kv_block_hold(saver->store, payload.block);
    pthread_mutex_lock(&saver->lock);
    *(saver->first ? &saver->last->next : &saver->first) = save;
    saver->last = save;
    if (!saver->next)
        saver->next = save;
    pthread_cond_signal(&saver->has_news);
    pthread_mutex_unlock(&saver->lock);
    return ++saver->added_count;
}

bool saver_is_done(const struct saver *saver, uint64_t number)
{
    return number <= saver->done_count;
}

static void release_until(struct saver *saver, uint64_t wanted_count)
{
    ferry_serve(saver->passage.ferry, &saver->done_count, wanted_count);
    for (; saver->first && saver->released_count < saver->done_count; saver->released_count++) {
        struct save *save = saver->first;
        saver->first = save->next;
        if (save->payload.state)
            local_state_release(&saver->store->locals, save->payload.state);
        else
            kv_block_release(saver->store, save->payload.block);
        free(save);
    }
}

bool saver_tend(struct saver *saver)
{
    if (saver->first)
        release_until(saver, 0);
    return saver->first;
}

bool saver_await(struct saver *saver)
{
    if (!saver->first)
        return false;
    release_until(saver, saver->released_count + 1);
    return true;
}
