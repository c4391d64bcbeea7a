#include "engine/prefixes/ferry.h"

#include <string.h>

#include "io/log.h"

struct crossing {
    void *to;
    const void *from;
    size_t bytes;
    bool is_upload;
    enum { WAITING, CROSSED, SUNK } state;
    struct crossing *next;
};

static bool cross(struct ferry *ferry, struct crossing crossing)
{
    if (ferry->backend->device_bytes == 0) {
        memcpy(crossing.to, crossing.from, crossing.bytes);
        return true;
    }
    pthread_mutex_lock(&ferry->lock);
    crossing.next = ferry->waiting;
    ferry->waiting = &crossing;
    pthread_cond_broadcast(&ferry->changed);
    while (crossing.state == WAITING)
        pthread_cond_wait(&ferry->changed, &ferry->lock);
    pthread_mutex_unlock(&ferry->lock);
    return crossing.state == CROSSED; // NOLINT(clang-analyzer-core.StackAddressEscape): the leader has unlisted it
}

bool ferry_download(struct ferry *ferry, void *host, const void *from, size_t bytes)
{
    return cross(ferry, (struct crossing){.to = host, .from = from, .bytes = bytes});
}

bool ferry_upload(struct ferry *ferry, void *to, const void *host, size_t bytes)
{
    return cross(ferry, (struct crossing){.to = to, .from = host, .bytes = bytes, .is_upload = true});
}

void ferry_count(struct ferry *ferry, _Atomic uint64_t *done_count)
{
    pthread_mutex_lock(&ferry->lock);
    ++*done_count;
    pthread_cond_broadcast(&ferry->changed);
    pthread_mutex_unlock(&ferry->lock);
}

static status copy(struct backend *backend, const struct crossing *crossing, struct error *error)
{
    if (!crossing->is_upload)
        return backend->ops->download(backend, crossing->to, crossing->from, crossing->bytes, error);
    backend->ops->upload(backend, crossing->to, crossing->from, crossing->bytes);
    return backend->ops->wait(backend, error);
}

static void serve_waiting(struct ferry *ferry)
{
    for (; ferry->waiting; ferry->waiting = ferry->waiting->next) {
        struct error error;
        ferry->waiting->state = copy(ferry->backend, ferry->waiting, &error) == OK ? CROSSED : SUNK;
        if (ferry->waiting->state == SUNK)
            log_line("%s", error.message);
        pthread_cond_broadcast(&ferry->changed);
    }
}

void ferry_serve(struct ferry *ferry, const _Atomic uint64_t *done_count, uint64_t wanted_count)
{
    pthread_mutex_lock(&ferry->lock);
    for (serve_waiting(ferry); *done_count < wanted_count; serve_waiting(ferry))
        pthread_cond_wait(&ferry->changed, &ferry->lock);
    pthread_mutex_unlock(&ferry->lock);
}
