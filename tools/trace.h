/* Routing traces as files, in the format that docs/cache.md describes. */
#pragma once

#include "io/error.h"
#include "policy/routing.h"

/* Reads a trace, plain or gzipped. It has at least one token. Release it with trace_free(). */
status trace_read(const char *path, struct routing *routing, struct error *error);
void trace_free(struct routing *routing);

/* Writes a trace as a model runs. Call from one thread at a time. */
struct recorder;

/* The file is gzipped if its name ends in .gz. Only the three counts of `shape` are read. */
status recorder_open(const char *path, const char *model_name, const struct routing *shape, struct recorder **recorder,
                     struct error *error);

/* The tokens that follow belong to another request. The first needs no call. */
void recorder_new_request(struct recorder *recorder);

/* Notes what a batch of tokens chose in one layer, as [token][top_k]. A batch is written once all its layers have
 * come, in order and with the same token count; otherwise it is dropped. A failure is told by recorder_close(). */
void recorder_note(struct recorder *recorder, uint32_t layer, const uint32_t *choices, uint32_t token_count,
                   bool is_prompt);

/* Finishes the file and frees the recorder, which may be NULL. */
status recorder_close(struct recorder *recorder, struct error *error);
