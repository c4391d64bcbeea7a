/* A record is an event, then its alternatives, its text and its name. */
#include "engine/requests/events.h"

#include <stdalign.h>
#include <stdlib.h>

#include "io/clock.h"

enum { LONGEST_WAIT_S = 1000000000 };

void event_queue_init(struct event_queue *queue)
{
    memset(queue, 0, sizeof *queue);
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&queue->changed, &attributes);
    pthread_condattr_destroy(&attributes);
    pthread_mutex_init(&queue->lock, NULL);
}

void event_queue_free(struct event_queue *queue)
{
    pthread_cond_destroy(&queue->changed);
    pthread_mutex_destroy(&queue->lock);
    free(queue->written.bytes);
    free(queue->taken.bytes);
}

static status write_record(struct buffer *out, const sluice_event *event, struct error *error)
{
    static const char zeros[alignof(sluice_event)];
    TRY(buffer_append(out, event, sizeof *event, error));
    TRY(buffer_append(out, event->alternatives, event->alternative_count * sizeof *event->alternatives, error));
    TRY(buffer_append(out, event->text.bytes, event->text.size, error));
    TRY(buffer_append(out, zeros, 1, error));
    if (event->name)
        TRY(buffer_append(out, event->name, strlen(event->name) + 1, error));
    return buffer_append(out, zeros, align_up(out->size, sizeof zeros) - out->size, error);
}

/* Returns the record's size. */
static size_t read_record(const char *record, sluice_event *event)
{
    const char *at = record + sizeof *event;
    memcpy(event, record, sizeof *event);
    event->alternatives = (const sluice_candidate *)(const void *)at;
    event->text.bytes = at += event->alternative_count * sizeof *event->alternatives;
    at += event->text.size + 1;
    if (event->name) {
        event->name = at;
        at += strlen(at) + 1;
    }
    return align_up((size_t)(at - record), alignof(sluice_event));
}

status event_queue_put(struct event_queue *queue, const sluice_event *event, struct error *error)
{
    pthread_mutex_lock(&queue->lock);
    size_t size = queue->written.size;
    status result = write_record(&queue->written, event, error);
    if (result != OK)
        queue->written.size = size;
    pthread_cond_signal(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
    return result;
}

void event_queue_close(struct event_queue *queue, status result, const struct error *error)
{
    pthread_mutex_lock(&queue->lock);
    queue->is_closed = true;
    queue->result = result;
    if (result != OK)
        error_set(&queue->error, "%s", error->message);
    pthread_cond_signal(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
}

/* Returns whether the queue was closed. */
static bool take_written(struct event_queue *queue, double seconds)
{
    uint64_t deadline_ns = clock_ns() + (seconds > 0 ? (uint64_t)(MIN(seconds, LONGEST_WAIT_S) * 1e9) : 0);
    struct timespec deadline = {(time_t)(deadline_ns / 1000000000), (long)(deadline_ns % 1000000000)};
    pthread_mutex_lock(&queue->lock);
    for (int late = 0; !late && !queue->written.size && !queue->is_closed;)
        late = pthread_cond_timedwait(&queue->changed, &queue->lock, &deadline);
    struct buffer spent = queue->taken;
    queue->taken = queue->written;
    queue->written = spent;
    queue->written.size = queue->read_size = 0;
    bool is_closed = queue->is_closed;
    pthread_mutex_unlock(&queue->lock);
    return is_closed;
}

status event_queue_next(struct event_queue *queue, double seconds, sluice_event *event, struct error *error)
{
    *event = (sluice_event){.kind = SLUICE_EVENT_NONE, .text = {"", 0}};
    bool is_closed = queue->read_size == queue->taken.size && take_written(queue, seconds);
    if (queue->read_size < queue->taken.size) {
        queue->read_size += read_record(queue->taken.bytes + queue->read_size, event);
    } else if (is_closed && queue->result == OK) {
        event->kind = SLUICE_EVENT_END;
    } else if (is_closed) {
        error_set(error, "%s", queue->error.message);
        return queue->result;
    }
    return OK;
}
