/* Lets worker threads reach the back end's memory, and the leader wait for them. Only the leader may drive a card, so
 * there it makes their copies; in host memory they make their own. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "kernels/ops.h"

struct ferry {
    struct backend *backend;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct crossing *waiting;
};

#define FERRY_FOR(backend) ((struct ferry){backend, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, NULL})

/* For workers. Each waits for its copy, and returns false if the card has failed. */
bool ferry_download(struct ferry *ferry, void *host, const void *from, size_t bytes);
bool ferry_upload(struct ferry *ferry, void *to, const void *host, size_t bytes);

/* A worker counts a task as done. */
void ferry_count(struct ferry *ferry, _Atomic uint64_t *done_count);

/* The leader makes the copies that are waiting, and goes on until that many tasks are done. */
void ferry_serve(struct ferry *ferry, const _Atomic uint64_t *done_count, uint64_t wanted_count);
