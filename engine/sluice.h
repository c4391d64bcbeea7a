/* libsluice runs language models that are larger than memory, from the files as they were published.
 *
 *     sluice_open()             reads the headers and plans the memory
 *     sluice_load()             takes that memory and reads the weights that stay in it
 *     sluice_sequence_feed()    runs tokens and yields the next token's logits
 *     sluice_sample()           picks that token
 *
 * One thread at a time may use a model and its sequences; the text functions are safe from any thread. The library
 * never exits or writes to standard output. In an options struct, zero asks for a field's default. */
#ifndef SLUICE_H
#define SLUICE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct sluice_model sluice_model;
typedef struct sluice_sequence sluice_sequence;
typedef struct sluice_sampler sluice_sampler;

typedef enum sluice_status { SLUICE_OK, SLUICE_FAILED, SLUICE_MISUSED, SLUICE_CANCELLED } sluice_status;

/* Set by a call that does not succeed. It names the thing, the cause and the cure. */
typedef struct sluice_error {
    char message[16384];
} sluice_error;

/* Told how far long work has come. Returning false cancels the work. */
typedef struct sluice_watcher {
    bool (*progress)(void *context, uint64_t done, uint64_t total);
    void *context;
} sluice_watcher;

/* "0.1.0 (commit)" */
const char *sluice_version(void);

/* Sends log lines, which go to standard error by default, to `sink`. */
void sluice_set_log(void (*sink)(void *context, const char *line), void *context);

/* ---- Models ---- */

typedef enum sluice_cache_limit { SLUICE_CACHE_AUTO, SLUICE_CACHE_BYTES, SLUICE_CACHE_SHARE } sluice_cache_limit;

typedef enum sluice_census_use { SLUICE_CENSUS_KEEP, SLUICE_CENSUS_READ, SLUICE_CENSUS_IGNORE } sluice_census_use;

/* The command line's flags of the same names; docs/memory.md, cache.md and drives.md explain them. */
typedef struct sluice_options {
    uint64_t ram_bytes, vram_bytes;
    sluice_cache_limit cache_limit;
    uint64_t cache_bytes;
    double cache_share; /* of the routed experts' bytes, 0 to 1 */
    uint32_t context_tokens, batch_rows, thread_count;
    const char *gpu;      /* "auto", "off" or a card's number */
    const char *io;       /* "auto", "uring" or "threads" */
    const char *isa;      /* "auto", "avx512", "avx2" or "ref" */
    const char *policy;   /* "reuse", "layer-lru" or "lru" */
    const char *prefetch; /* "auto" or "off" */
    const char *numa;     /* "auto", "off" or a node's number */
    uint64_t pin_bytes;   /* or else: */
    double pin_share;
    const char *const *drives; /* each DIR or DIR@RATE */
    size_t drive_count;
    const char *state_folder;
    sluice_census_use census;
} sluice_options;

/* Counts since sluice_load() began. */
typedef struct sluice_stats {
    uint64_t read_bytes;
    uint64_t expert_hits, expert_misses; /* an expert counts once for each pass that uses it */
    uint64_t peak_rss_bytes, ram_bytes;  /* of the whole process: the most it has held, and may hold */
    uint64_t prefetched_misses;          /* those whose read a guess had started */
    uint64_t wasted_bytes;               /* read on wrong guesses */
    uint64_t wait_ns;                    /* for weights */
} sluice_stats;

/* `path` is a GGUF file (any shard), a folder, or the name of a downloaded repository. Nothing is loaded yet, but a
 * model that is incomplete, unsupported or too large for the options is refused here. `options` may be NULL. */
sluice_status sluice_open(const char *path, const sluice_options *options, sluice_model **model, sluice_error *error);

/* Progress is in bytes. `watcher` may be NULL. After a failure the model can only be closed. */
sluice_status sluice_load(sluice_model *model, const sluice_watcher *watcher, sluice_error *error);

/* Free the model's sequences first. */
void sluice_close(sluice_model *model);

/* The number of logits. */
uint32_t sluice_vocabulary_size(const sluice_model *model);
/* The most tokens that the model's sequences can hold together. */
uint32_t sluice_context_tokens(const sluice_model *model);
/* Fails, saying what would help, if a sequence of that many tokens would not fit. */
sluice_status sluice_check_length(const sluice_model *model, size_t token_count, sluice_error *error);
sluice_stats sluice_get_stats(const sluice_model *model);

/* ---- Watching ---- */

typedef struct sluice_layout {
    const char *name;
    uint32_t layer_count, expert_count, top_k; /* of the layers that have experts */
    uint32_t drive_count;
} sluice_layout;

typedef struct sluice_drive_stats {
    const char *folder;
    double cap_bytes_per_s, bytes_per_s; /* the second lately, while it was busy; each is 0 if there is none */
    uint64_t read_bytes;
    uint64_t latency_p50_ns, latency_p90_ns, latency_p99_ns;
    bool dropped; /* after a failed read */
} sluice_drive_stats;

sluice_layout sluice_get_layout(const sluice_model *model);
sluice_drive_stats sluice_get_drive_stats(const sluice_model *model, uint32_t drive);

/* A stretch of time on CLOCK_MONOTONIC. */
typedef struct sluice_span {
    const char
        *name; /* a constant: "layer", "experts" or "wait"; on a drive "demand", "read-ahead", "prefetch" or "fill" */
    int32_t drive;  /* -1 for computing */
    uint32_t layer; /* of computing */
    uint64_t bytes; /* of a read */
    uint64_t start_ns, end_ns;
} sluice_span;

/* Either function may be NULL. Neither may call the library. */
typedef struct sluice_observer {
    /* The top_k experts of each token of a pass, layer by layer. */
    void (*route)(void *context, uint32_t layer, const uint32_t *choices, uint32_t token_count);
    /* Called on any thread, and on two at once. */
    void (*span)(void *context, const sluice_span *span);
    void *context;
} sluice_observer;

/* Starts observing a loaded model, or with NULL stops. Latencies are exact only meanwhile. */
void sluice_observe(sluice_model *model, const sluice_observer *observer);

/* ---- Text ---- */

enum {
    SLUICE_ADD_BOS = 1,       /* start with the model's first token, if it wants one */
    SLUICE_PARSE_CONTROL = 2, /* spellings of control tokens become those tokens */
};

/* Release `*tokens` with free(). */
sluice_status sluice_tokenize(const sluice_model *model, const char *text, size_t size, unsigned flags,
                              int32_t **tokens, size_t *count, sluice_error *error);

/* The bytes that a token shows as, which may be part of a character; none for a control token. No NUL follows them. */
const char *sluice_token_text(const sluice_model *model, int32_t token, size_t *size);

/* Whether the token ends an answer. */
bool sluice_token_is_end(const sluice_model *model, int32_t token);

/* ---- Sequences ---- */

/* An empty sequence of a loaded model. */
sluice_status sluice_sequence_create(sluice_model *model, sluice_sequence **sequence, sluice_error *error);

/* A copy that shares memory with the original until either changes. It serves as a snapshot too. */
sluice_status sluice_sequence_fork(const sluice_sequence *original, sluice_sequence **copy, sluice_error *error);

void sluice_sequence_free(sluice_sequence *sequence);
size_t sluice_sequence_length(const sluice_sequence *sequence);

/* Drops all tokens from `length` on. */
void sluice_sequence_truncate(sluice_sequence *sequence, size_t length);

/* Appends tokens. Unless `logits` is NULL, it receives the scores of the token that follows them. Progress is in
 * tokens. After a failure or cancellation the sequence holds the tokens that were finished, and stays usable. */
sluice_status sluice_sequence_feed(sluice_sequence *sequence, const int32_t *tokens, size_t count, float *logits,
                                   const sluice_watcher *watcher, sluice_error *error);

/* ---- Sampling ---- */

/* Applied in this order: penalties, top-k, top-p, min-p, temperature. All zeros is greedy. */
typedef struct sluice_sampling {
    float repeat_penalty; /* divides positive logits of recent tokens, and multiplies negative ones */
    float presence_penalty, frequency_penalty;
    uint32_t penalty_window; /* how many tokens are recent; 0 is all */
    uint32_t top_k;
    float top_p, min_p;
    float temperature;
    uint64_t seed;
} sluice_sampling;

sluice_status sluice_sampler_create(const sluice_model *model, const sluice_sampling *sampling,
                                    sluice_sampler **sampler, sluice_error *error);
void sluice_sampler_free(sluice_sampler *sampler);

/* Picks the token to follow `sequence`. The choice depends on the settings, the logits and the sequence alone. */
int32_t sluice_sample(sluice_sampler *sampler, const sluice_sequence *sequence, const float *logits);

#ifdef __cplusplus
}
#endif

#endif
