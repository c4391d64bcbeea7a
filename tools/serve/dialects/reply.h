/* Gathers the engine's events into parts: reasoning, stretches of text, and calls. A dialect spells both its stream and
 * its whole reply from these, which is why the one joins up to the other. */
#pragma once

#include "engine/text/buffer.h"
#include "tools/serve/dialects/order.h"

enum part_kind { PART_REASONING, PART_TEXT, PART_CALL };

struct reply_part {
    enum part_kind kind;
    json_int_t index, call_index; /* among the parts; among the calls */
    json_t *name;                 /* of the tool */
    struct buffer text;           /* of a call, its arguments */
    json_t *logprobs;             /* of the tokens that made it */
};

struct reply;

/* How a dialect streams a part. Only extend() is needed. A part ends when the next begins, or with the reply. */
struct part_events {
    void (*begin)(struct reply *reply, const struct reply_part *part);
    /* The piece is in the part by now. It and the logprobs of its tokens are lent. */
    void (*extend)(struct reply *reply, const struct reply_part *part, json_t *piece, json_t *logprobs);
    void (*end)(struct reply *reply, const struct reply_part *part);
};

/* Every dialect's state. */
struct reply {
    struct exchange *exchange;
    struct order order;
    const struct part_events *events;

    struct reply_part *parts;
    size_t part_count;
    json_int_t call_count, sent_count;
    json_t *logprobs;       /* of all tokens, as chat completions spell them */
    json_t *fresh_logprobs; /* the last of those, which no part has yet */
    bool is_damaged;        /* memory was short, and something is missing */
};

/* What a dialect's read() calls; `read` is as for order_read(). */
bool reply_start(struct exchange *exchange, void (*read)(struct order *order, struct field body),
                 const struct part_events *events, struct refusal *refusal);
/* These two serve as a dialect's event() and end(). */
void reply_event(struct exchange *exchange, const sluice_event *event);
void reply_free(struct exchange *exchange);

/* Adds to the last part if it is of that kind, and else begins one. */
void reply_add(struct reply *reply, enum part_kind kind, const char *name, sluice_text text);
/* NULL if there is none yet. */
struct reply_part *reply_last_part(const struct reply *reply);

/* Ends the last part. If the reply is damaged, it fails the exchange by `fail` and returns false. */
bool reply_finish(struct reply *reply, void (*fail)(struct exchange *exchange, const struct refusal *refusal));

/* Takes `data`, and sends it if the exchange streams. NULL stands for a lack of memory. */
void reply_send(struct reply *reply, json_t *data);
/* The same for an event that is named, and has that name as its "type" ahead of `members`. */
void reply_send_typed(struct reply *reply, const char *type, json_t *members);

/* These return new values, or NULL if memory is short. */

json_t *reply_part_text(const struct reply_part *part);
/* The text of all parts of that kind. */
json_t *reply_joined(const struct reply *reply, enum part_kind kind);
/* A list of the parts as `spell` has them, less those that it makes JSON's null. */
json_t *reply_spelled(const struct reply *reply, json_t *(*spell)(const struct reply *, const struct reply_part *));
/* The name that the body gave, or else the server's. */
json_t *reply_model(const struct reply *reply);
/* Of the reply, or else of its `part`. */
json_t *reply_id(const struct reply *reply, const char *prefix, const struct reply_part *part);

/* Sets a member and returns the object. If either is NULL or memory is short, it releases both and returns NULL. */
json_t *json_with(json_t *object, const char *key, json_t *value);
