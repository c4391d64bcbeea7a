/* An HTTP API, as a thin layer over one kind of request. A dialect reads a body into an order, and spells the engine's
 * events as its own. It knows no socket and no clock. */
#pragma once

#include <jansson.h>

#include "engine/sluice.h"
#include "io/error.h"

/* Why a request is not served, or not to its end. */
struct refusal {
    unsigned http_status;
    enum {
        REFUSAL_INVALID,
        REFUSAL_OVERFLOW, /* with the two counts */
        REFUSAL_KEY,
        REFUSAL_FORBIDDEN,
        REFUSAL_NOT_FOUND,
        REFUSAL_TOO_LARGE,
        REFUSAL_BUSY,
        REFUSAL_FAILED,
    } kind;
    char field[128]; /* "messages[2].content"; empty if no field is at fault */
    char message[1024];
    size_t prompt_tokens, context_tokens;
};

/* One request and its reply. The server zeroes it, and sets the first group. */
struct exchange {
    const sluice_model *model;
    const char *model_name; /* for a body that names none */
    json_t *body;           /* an object; it outlives the exchange */
    char id[25];            /* random letters and digits */
    int64_t created_s;      /* Unix time */
    bool counts_only;       /* the prompt is to be counted, not run */
    /* Sends one event of the stream, and releases `data`. `name` may be NULL; NULL data is "[DONE]". */
    void (*send)(struct exchange *exchange, const char *name, json_t *data);

    /* It starts as the server's defaults, which read() overrides with what the body says. */
    sluice_ask ask;
    bool streams;
    unsigned image_count;   /* replaced by placeholders, for the log */
    uint64_t logprob_bytes; /* the memory of those that the dialect has not sent, or must send again */

    void *state; /* the dialect's own */
};

/* After read() succeeds come open(), any number of event() and idle(), and then close() or fail(). For an exchange that
 * does not stream, these send nothing. end() comes last in every case. */
struct dialect {
    const char *name;
    bool (*read)(struct exchange *exchange, struct refusal *refusal);
    void (*open)(struct exchange *exchange, const sluice_progress *progress);
    /* Any but SLUICE_EVENT_NONE and SLUICE_EVENT_END. */
    void (*event)(struct exchange *exchange, const sluice_event *event);
    /* Sends a real event with nothing in it, which keeps clients waiting. */
    void (*idle)(struct exchange *exchange);
    /* Ends the stream. Returns the whole reply, which the caller releases, if the exchange does not stream. */
    json_t *(*close)(struct exchange *exchange, const sluice_progress *progress);
    /* Ends the stream with an error. */
    void (*fail)(struct exchange *exchange, const struct refusal *refusal);
    void (*end)(struct exchange *exchange);
    /* The body of an error. */
    json_t *(*refuse)(const struct refusal *refusal);
};

extern const struct dialect chat_dialect, completions_dialect, responses_dialect, messages_dialect;
