/* Carries a request's events from the scheduler's thread to the caller's. One thread writes and one reads. */
#pragma once

#include <pthread.h>

#include "engine/sluice.h"
#include "engine/text/buffer.h"

/* The reader swaps the two buffers, so neither side waits for the other, and both stop growing soon. */
struct event_queue {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct buffer written, taken;
    size_t read_size; /* of `taken` */
    bool is_closed;
    status result;
    struct error error;
};

void event_queue_init(struct event_queue *queue);
void event_queue_free(struct event_queue *queue);

/* Copies the event and all that it points to. */
status event_queue_put(struct event_queue *queue, const sluice_event *event, struct error *error);

/* After the events come the end or the failure, as often as they are asked for. */
void event_queue_close(struct event_queue *queue, status result, const struct error *error);

/* As sluice_request_next(). */
status event_queue_next(struct event_queue *queue, double seconds, sluice_event *event, struct error *error);
