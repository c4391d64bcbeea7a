/* libsluice runs language models that are larger than memory, from the files as they were published.
 *
 *     sluice_open()             reads the headers and plans the memory
 *     sluice_load()             takes that memory and reads the weights that stay in it
 *     sluice_sequence_feed()    runs tokens and yields the next token's logits
 *     sluice_sample()           picks that token
 *
 * or, for whole conversations and several at once:
 *
 *     sluice_scheduler_start()  hands an open model to a thread that runs requests
 *     sluice_request_create()   renders and checks one, and sluice_request_start() queues it
 *     sluice_request_next()     yields its reasoning, text and tool calls
 *
 * One thread at a time may use a model and its sequences, or a request; the text functions and the scheduler are safe
 * from any thread. The library never exits or writes to standard output. In an options struct, zero asks for a field's
 * default. */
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
typedef struct sluice_scheduler sluice_scheduler;
typedef struct sluice_request sluice_request;
typedef struct sluice_cluster sluice_cluster;

typedef enum sluice_status { SLUICE_OK, SLUICE_FAILED, SLUICE_MISUSED, SLUICE_CANCELLED, SLUICE_BUSY } sluice_status;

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

enum { SLUICE_DRAFT_LIMIT = 15 };

/* The command line's flags of the same names; docs/memory.md, cache.md, drives.md, trunk.md, speculation.md and
 * lossy.md explain them. */
typedef struct sluice_options {
    uint64_t ram_bytes, vram_bytes;
    sluice_cache_limit cache_limit;
    uint64_t cache_bytes;
    double cache_share; /* of the routed experts' bytes, 0 to 1 */
    uint32_t context_tokens, batch_rows, thread_count;
    const char *gpu;      /* "auto", "off" or cards' numbers, such as "0,1" */
    const char *io;       /* "auto", "uring" or "threads" */
    const char *isa;      /* "auto", "avx512", "avxvnni", "avx2", "neon" or "ref" */
    const char *kv;       /* "f16", or the lossy "q8" or "q4" */
    const char *policy;   /* "reuse", "layer-lru" or "lru" */
    const char *prefetch; /* "auto" or "off" */
    const char *numa;     /* "auto", "off" or a node's number */
    uint64_t pin_bytes;   /* or else: */
    double pin_share;
    const char *const *drives; /* each DIR or DIR@RATE */
    size_t drive_count;
    const char
        *trunk; /* "exact", or the lossy "q8", "q6" or "q4"; by default the last that was chosen for this model */
    const char *trunk_folder;
    const char *spec;                   /* "auto", "off", "mtp" or "ngram": where a scheduler's drafts come from */
    const char *draft_path;             /* a small model to draft with, or a file with this one's MTP head */
    uint32_t draft_tokens;              /* the most in one step, up to SLUICE_DRAFT_LIMIT */
    double expert_top_p, prefer_cached; /* both are lossy */
    const char *state_folder;
    sluice_census_use census; /* unless it is kept, a choice of `trunk` is not remembered either */
    const char *chat_template_file;
    uint32_t parallel;       /* requests that a scheduler may run at once, or sequences in use; by default 1 */
    uint64_t reserved_bytes; /* of `ram_bytes`, for what the caller has yet to allocate */
    sluice_cluster *cluster; /* further machines, which only sluice-mpi has */
} sluice_options;

/* Counts since sluice_load() began. The first three are of all ranks together. */
typedef struct sluice_stats {
    uint64_t read_bytes;
    uint64_t expert_hits, expert_misses; /* an expert counts once for each pass that uses it */
    uint64_t peak_rss_bytes, ram_bytes;  /* of the whole process: the most it has held, and may hold */
    uint64_t prefetched_misses;          /* those whose read a guess had started */
    uint64_t wasted_bytes;               /* read on wrong guesses */
    uint64_t wait_ns;                    /* for weights */
    uint64_t drafted_tokens, accepted_tokens;
    uint64_t decoded_tokens, decode_read_bytes; /* by a scheduler's steps, which are all passes but those of prompts */
} sluice_stats;

/* `path` is a GGUF file (any shard), a folder, or the name of a downloaded repository. Nothing is loaded yet, but a
 * model that is incomplete, unsupported or too large for the options is refused here. `options` may be NULL. */
sluice_status sluice_open(const char *path, const sluice_options *options, sluice_model **model, sluice_error *error);

/* If the trunk will be paged and none was chosen, logs the predicted speed of each. Returns a lossy `trunk` that is
 * worth opening the model again with, or NULL. Call it before loading, with the options that opened the model. */
const char *sluice_advise_trunk(const sluice_model *model, const sluice_options *options);

/* The first step of sluice_load(), for a caller who shows it apart: quantizes the trunk, if that is chosen and not yet
 * done. It may take minutes, and what was cancelled is resumed. */
sluice_status sluice_prepare(sluice_model *model, const sluice_watcher *watcher, sluice_error *error);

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
    uint64_t expert_bytes;                     /* of them all */
    uint32_t drive_count;
    uint32_t rank_count;    /* 0 without a cluster */
    const char *path;       /* of the first GGUF file, or of the folder */
    const char *kv, *trunk; /* as in sluice_options, and so are the next two */
    double expert_top_p, prefer_cached;
    const char *drafts; /* their sources: "none", "ngram", "mtp", "model", or one of the last two with "+ngram" */
} sluice_layout;

typedef struct sluice_drive_stats {
    const char *folder;
    double cap_bytes_per_s, bytes_per_s; /* the second lately, while it was busy; each is 0 if there is none */
    uint64_t read_bytes;
    uint64_t latency_p50_ns, latency_p90_ns, latency_p99_ns;
    bool dropped; /* after a failed read */
} sluice_drive_stats;

/* The counts are as of its last answer. */
typedef struct sluice_rank_stats {
    const char *host;
    double share;             /* of the experts */
    double drive_bytes_per_s; /* as it was taken to be at the start; 0 if its cache holds all */
    uint64_t cache_bytes, read_bytes, expert_hits, expert_misses;
    uint64_t wait_ns; /* of rank 0 for it */
} sluice_rank_stats;

sluice_layout sluice_get_layout(const sluice_model *model);
sluice_drive_stats sluice_get_drive_stats(const sluice_model *model, uint32_t drive);
sluice_rank_stats sluice_get_rank_stats(const sluice_model *model, uint32_t rank);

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
    /* The top_k experts of each token of a pass, layer by layer. Layers without experts are not counted. */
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

/* The source of the chat template in use; NULL if the model has none. */
const char *sluice_chat_template(const sluice_model *model);

/* ---- Sequences ---- */

/* An empty sequence of a loaded model. */
sluice_status sluice_sequence_create(sluice_model *model, sluice_sequence **sequence, sluice_error *error);

/* A copy that shares memory with the original until either changes. It serves as a snapshot too. */
sluice_status sluice_sequence_fork(const sluice_sequence *original, sluice_sequence **copy, sluice_error *error);

void sluice_sequence_free(sluice_sequence *sequence);
size_t sluice_sequence_length(const sluice_sequence *sequence);

/* Drops all tokens from `length` on. The state of windowed and recurrent layers cannot be cut: it goes back, at best to
 * where the last feed of several tokens ended or began, or else to the start, and the next feed computes the rest
 * again. */
void sluice_sequence_truncate(sluice_sequence *sequence, size_t length);

/* Appends tokens. Unless `logits` is NULL, it receives the scores of the token that follows them. Progress is in
 * tokens. After a failure or cancellation the sequence holds the tokens that were finished, and stays usable;
 * if a single token was fed, windowed and recurrent layers go back as after truncating. */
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

/* `sampling`, with those settings replaced that the model's own files give. */
sluice_sampling sluice_advised_sampling(const sluice_model *model, sluice_sampling sampling);

sluice_status sluice_sampler_create(const sluice_model *model, const sluice_sampling *sampling,
                                    sluice_sampler **sampler, sluice_error *error);
void sluice_sampler_free(sluice_sampler *sampler);

/* Picks the token to follow `sequence`. The choice depends on the settings, the logits and the sequence alone. */
int32_t sluice_sample(sluice_sampler *sampler, const sluice_sequence *sequence, const float *logits);

/* ---- The scheduler ---- */

typedef struct sluice_scheduling {
    uint32_t queue_limit;       /* requests that may wait; by default 64 */
    uint64_t prefix_ram_bytes;  /* for finished requests' context, out of the expert cache; by default a share of it */
    uint64_t prefix_disk_bytes; /* by default none is saved */
    const char *prefix_folder;  /* by default in the state folder */
    bool logs_progress;         /* of each prompt: its size on arrival, then the time left every few seconds */
} sluice_scheduling;

/* The scheduler loads the model unless that is done, and has its sequences to itself until it stops. Requests may be
 * started at once. `scheduling` may be NULL. */
sluice_status sluice_scheduler_start(sluice_model *model, const sluice_scheduling *scheduling,
                                     sluice_scheduler **scheduler, sluice_error *error);

/* Saves the prefixes. Free its requests first. */
void sluice_scheduler_stop(sluice_scheduler *scheduler);

typedef struct sluice_tier {
    uint64_t trunk_bytes, cache_bytes, cached_bytes; /* pinned; the room for experts now; what fills it */
} sluice_tier;

/* Of a decoded token, lately. All is 0 until there was one. */
typedef struct sluice_pace {
    double trunk_s, experts_s; /* computing; a card's own experts count as trunk */
    double wait_s;             /* for weights */
    double choosing_s;         /* drafting and sampling */
    double hit_rate, read_bytes;
} sluice_pace;

typedef struct sluice_scheduler_status {
    enum { SLUICE_LOADING, SLUICE_READY, SLUICE_BROKEN } state;
    uint64_t loaded_bytes, load_bytes;
    uint32_t queued_count, running_count;
    uint32_t context_used_tokens; /* by requests and prefixes together */
    uint64_t prefix_ram_bytes, prefix_disk_bytes;
    double prefill_tok_s, decode_tok_s; /* lately, over all requests; 0 if that is not known */
    sluice_pace pace;
    sluice_tier ram, vram;
    double cache_share; /* of the experts, which the tiers have room for now */
    sluice_stats stats;
} sluice_scheduler_status;

/* As of the last layer that ran; it never waits for the model. If that is broken, `error` says why; it may be
 * NULL. The drives' and ranks' stats serve any thread once the state is SLUICE_READY. */
sluice_scheduler_status sluice_scheduler_get_status(sluice_scheduler *scheduler, sluice_error *error);

/* The tok/s to expect with room for that share of the experts, from the present pace; 0 until there is one. */
double sluice_scheduler_predict(sluice_scheduler *scheduler, double cache_share);

enum { SLUICE_ON_DRIVE, SLUICE_IN_RAM, SLUICE_IN_VRAM };

typedef struct sluice_expert {
    uint8_t tier; /* the fastest of those that has it */
    uint8_t heat; /* the share of recent tokens that chose it, in 255ths, rounded up */
} sluice_expert;

/* Fills in the layout's layer_count rows of expert_count, as they were a moment ago. */
void sluice_scheduler_get_experts(sluice_scheduler *scheduler, sluice_expert *experts);

/* ---- Requests ---- */

typedef enum sluice_tool_choice { SLUICE_TOOLS_AUTO, SLUICE_TOOLS_NONE, SLUICE_TOOLS_REQUIRED } sluice_tool_choice;

typedef struct sluice_text {
    const char *bytes;
    size_t size;
} sluice_text;

typedef struct sluice_bias {
    int32_t token;
    float logit; /* added to the token's; minus infinity bans it */
} sluice_bias;

enum { SLUICE_ALTERNATIVE_LIMIT = 20 };

/* Nothing of it has to outlive sluice_request_create(). */
typedef struct sluice_ask {
    /* A conversation, as JSON in the form of OpenAI's chat completions; docs/chat.md has the details. */
    const char *messages;
    const char *tools;
    const char *variables; /* an object of further ones for the template */
    /* Or else tokens to continue, with a reply that is all text. */
    const int32_t *tokens;
    size_t token_count;

    const char *reasoning;     /* "none", "on", or an effort from "minimal" to "max"; by default the template's way */
    uint32_t reasoning_budget; /* tokens after which the reasoning is ended; by default any number */
    bool reasoning_as_text;    /* leaves it in the text, tags and all */

    sluice_tool_choice tool_choice;
    const char *tool_name; /* with SLUICE_TOOLS_REQUIRED: the one to call */
    bool single_call;
    const char *schema; /* a JSON schema for the text */

    uint32_t max_tokens; /* by default until the context is full */
    bool prompt_only;    /* computes and keeps the prompt, and generates nothing */
    bool ignore_end;
    const sluice_text *stops;
    size_t stop_count;

    sluice_sampling sampling;
    const sluice_bias *biases;
    size_t bias_count;
    bool wants_logprobs;
    uint32_t alternative_count;
} sluice_ask;

/* Renders, tokenizes and checks, on any thread. SLUICE_MISUSED means that the ask is at fault. The length is not yet
 * checked, so this serves for counting too. */
sluice_status sluice_request_create(sluice_model *model, const sluice_ask *ask, sluice_request **request,
                                    sluice_error *error);

/* Cancels it if need be, without waiting for the model. What was computed is kept for a retry. */
void sluice_request_free(sluice_request *request);

/* The rendered conversation, which lasts as long as the request; empty for an ask of tokens. */
sluice_text sluice_request_prompt(const sluice_request *request);

/* SLUICE_MISUSED if the prompt leaves no room in the context, SLUICE_BUSY if the queue is full. */
sluice_status sluice_request_start(sluice_request *request, sluice_scheduler *scheduler, sluice_error *error);

typedef struct sluice_candidate {
    int32_t token;
    float logprob;
} sluice_candidate;

/* Its pointers last until the next one is asked for. Texts are valid UTF-8 and never empty, and a NUL follows them. */
typedef struct sluice_event {
    enum {
        SLUICE_EVENT_NONE,      /* the time is up */
        SLUICE_EVENT_TOKEN,     /* each one generated but the end token, before the events that it completes */
        SLUICE_EVENT_REASONING, /* all of which comes before any text or call */
        SLUICE_EVENT_TEXT,
        SLUICE_EVENT_CALL, /* a whole one: the text is a JSON object of its arguments */
        SLUICE_EVENT_END,
    } kind;
    sluice_text text;
    const char *name;                     /* of the tool */
    sluice_candidate token;               /* its logprob is known only with `wants_logprobs` */
    const sluice_candidate *alternatives; /* the likeliest, best first */
    uint32_t alternative_count;
} sluice_event;

/* Waits up to `seconds` for the next event. A failure comes after the events that preceded it, in place of the end. */
sluice_status sluice_request_next(sluice_request *request, double seconds, sluice_event *event, sluice_error *error);

typedef struct sluice_progress {
    enum { SLUICE_QUEUED, SLUICE_PREFILLING, SLUICE_DECODING, SLUICE_ENDED } phase;
    uint64_t number;                       /* of the request, as in the log; 0 until it is started */
    uint32_t prompt_tokens, cached_tokens; /* the second is an estimate while it is queued */
    uint32_t prefilled_tokens;             /* counting the cached ones, and parts of a pass */
    double queued_s, prefill_s, decode_s;
    double wait_s;              /* that the first token is still expected to take; negative if that is not known */
    sluice_stats after_prefill; /* the model's, when the prompt was done */
    uint32_t drafted_tokens, accepted_tokens;

    uint32_t output_tokens, reasoning_tokens; /* the first counts the second, but no end token */
    uint64_t logits_hash;                     /* over all logits that were sampled from */
    enum {
        SLUICE_FINISH_NONE,
        SLUICE_FINISH_END,
        SLUICE_FINISH_CALLS, /* it ended, having called tools */
        SLUICE_FINISH_STOP,  /* at the stop of `stop_index` */
        SLUICE_FINISH_LIMIT,
        SLUICE_FINISH_CONTEXT,
    } finish;
    size_t stop_index;
} sluice_progress;

/* Any thread may ask, until the request is freed. */
sluice_progress sluice_request_progress(sluice_request *request);

#ifdef __cplusplus
}
#endif

#endif
