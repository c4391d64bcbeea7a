#include "tools/serve/dialects/reply.h"

#include <math.h>
#include <stdlib.h>

#include "tools/report.h"

/* JSON has no infinity. */
static const double negligible_logprob = -9999;

json_t *json_with(json_t *object, const char *key, json_t *value)
{
    if (json_object_set_new(object, key, value) == 0)
        return object;
    json_decref(object);
    return NULL;
}

bool reply_start(struct exchange *exchange, void (*read)(struct order *order, struct field body),
                 const struct part_events *events, struct refusal *refusal)
{
    struct reply *reply = exchange->state = malloc(sizeof *reply);
    if (!reply) {
        *refusal = lack_of_memory;
        return false;
    }
    *reply = (struct reply){
        .exchange = exchange, .events = events, .logprobs = json_array(), .fresh_logprobs = json_array()};
    return order_read(&reply->order, exchange, read, refusal);
}

void reply_free(struct exchange *exchange)
{
    struct reply *reply = exchange->state;
    if (!reply)
        return;
    for (size_t i = 0; i < reply->part_count; i++) {
        json_decref(reply->parts[i].name);
        json_decref(reply->parts[i].logprobs);
        free(reply->parts[i].text.bytes);
    }
    free(reply->parts);
    json_decref(reply->logprobs);
    json_decref(reply->fresh_logprobs);
    order_free(&reply->order);
    free(reply);
    exchange->state = NULL;
}

struct reply_part *reply_last_part(const struct reply *reply)
{
    return reply->part_count > 0 ? &reply->parts[reply->part_count - 1] : NULL;
}

static void end_part(struct reply *reply)
{
    if (reply->part_count > 0 && reply->events->end)
        reply->events->end(reply, reply_last_part(reply));
}

static struct reply_part *begin_part(struct reply *reply, enum part_kind kind, const char *name)
{
    end_part(reply);
    struct reply_part *parts = reallocarray(reply->parts, reply->part_count + 1, sizeof *parts);
    if (!parts)
        return NULL;
    reply->parts = parts;
    struct reply_part *part = &parts[reply->part_count];
    *part = (struct reply_part){
        .kind = kind,
        .index = (json_int_t)reply->part_count++,
        .call_index = kind == PART_CALL ? reply->call_count++ : 0,
        .name = kind == PART_CALL ? json_lenient_string(name, strlen(name)) : NULL,
        .logprobs = json_array(),
    };
    if (reply->events->begin)
        reply->events->begin(reply, part);
    return part;
}

/* A stream is done with those that it has sent, unless the end of a part repeats them. */
static void forget_sent_logprobs(struct reply *reply, struct reply_part *part)
{
    if (!reply->exchange->streams || reply->events->end)
        return;
    json_array_clear(reply->logprobs);
    json_array_clear(part->logprobs);
    reply->exchange->logprob_bytes = 0;
}

void reply_add(struct reply *reply, enum part_kind kind, const char *name, sluice_text text)
{
    struct reply_part *part = reply_last_part(reply);
    if (!part || part->kind != kind || kind == PART_CALL)
        part = begin_part(reply, kind, name);
    struct error error;
    json_t *piece = json_stringn(text.bytes, text.size), *logprobs = reply->fresh_logprobs;
    reply->fresh_logprobs = json_array();
    if (part && piece && (text.size == 0 || buffer_append(&part->text, text.bytes, text.size, &error) == OK) &&
        json_array_extend(part->logprobs, logprobs) == 0) {
        reply->events->extend(reply, part, piece, logprobs);
        forget_sent_logprobs(reply, part);
    } else {
        reply->is_damaged = true;
    }
    json_decref(piece);
    json_decref(logprobs);
}

static json_t *spell_candidate(struct reply *reply, sluice_candidate candidate)
{
    enum { CANDIDATE_BYTES = 1024, BYTES_PER_BYTE = 64 }; /* as a tree, and then as text on its way out */
    size_t size;
    const char *text = sluice_token_text(reply->exchange->model, candidate.token, &size);
    reply->exchange->logprob_bytes += CANDIDATE_BYTES + BYTES_PER_BYTE * size;
    json_t *bytes = json_array();
    for (size_t i = 0; i < size; i++)
        reply->is_damaged |= json_array_append_new(bytes, json_integer((unsigned char)text[i])) != 0;
    return json_pack("{so sf so}", "token", json_lenient_string(size ? text : "", size), "logprob",
                     fmax(candidate.logprob, negligible_logprob), "bytes", bytes);
}

static void add_logprob(struct reply *reply, const sluice_event *event)
{
    json_t *alternatives = json_array();
    for (uint32_t i = 0; i < event->alternative_count; i++)
        reply->is_damaged |= json_array_append_new(alternatives, spell_candidate(reply, event->alternatives[i])) != 0;
    json_t *entry = json_with(spell_candidate(reply, event->token), "top_logprobs", alternatives);
    reply->is_damaged |= json_array_append(reply->logprobs, entry) != 0;
    reply->is_damaged |= json_array_append_new(reply->fresh_logprobs, entry) != 0;
}

void reply_event(struct exchange *exchange, const sluice_event *event)
{
    if (event->kind == SLUICE_EVENT_REASONING)
        reply_add(exchange->state, PART_REASONING, "", event->text);
    else if (event->kind == SLUICE_EVENT_TEXT)
        reply_add(exchange->state, PART_TEXT, "", event->text);
    else if (event->kind == SLUICE_EVENT_CALL)
        reply_add(exchange->state, PART_CALL, event->name, event->text);
    else if (exchange->ask.wants_logprobs)
        add_logprob(exchange->state, event);
}

bool reply_finish(struct reply *reply, void (*fail)(struct exchange *exchange, const struct refusal *refusal))
{
    end_part(reply);
    if (reply->is_damaged)
        fail(reply->exchange, &lack_of_memory);
    return !reply->is_damaged;
}

static void send_named(struct reply *reply, const char *name, json_t *data)
{
    reply->is_damaged |= !data;
    reply->sent_count++;
    if (data && reply->exchange->streams)
        reply->exchange->send(reply->exchange, name, data);
    else
        json_decref(data);
}

void reply_send(struct reply *reply, json_t *data)
{
    send_named(reply, NULL, data);
}

void reply_send_typed(struct reply *reply, const char *type, json_t *members)
{
    json_t *data = json_pack("{ss}", "type", type);
    reply->is_damaged |= json_object_update_new(data, members) != 0;
    send_named(reply, type, data);
}

json_t *reply_part_text(const struct reply_part *part)
{
    return json_stringn(part->text.size ? part->text.bytes : "", part->text.size);
}

json_t *reply_joined(const struct reply *reply, enum part_kind kind)
{
    struct reply_part all = {0};
    struct error error;
    status result = OK;
    for (size_t i = 0; i < reply->part_count && result == OK; i++)
        if (reply->parts[i].kind == kind)
            result = buffer_append(&all.text, reply->parts[i].text.bytes, reply->parts[i].text.size, &error);
    json_t *text = result == OK ? reply_part_text(&all) : NULL;
    free(all.text.bytes);
    return text;
}

json_t *reply_spelled(const struct reply *reply, json_t *(*spell)(const struct reply *, const struct reply_part *))
{
    json_t *list = json_array();
    for (size_t i = 0; i < reply->part_count; i++) {
        json_t *spelled = spell(reply, &reply->parts[i]);
        if (!json_is_null(spelled) && json_array_append_new(list, spelled) != 0) {
            json_decref(list);
            return NULL;
        }
    }
    return list;
}

json_t *reply_model(const struct reply *reply)
{
    const struct exchange *exchange = reply->exchange;
    json_t *asked = json_object_get(exchange->body, "model");
    return json_string_length(asked) ? json_incref(asked)
                                     : json_lenient_string(exchange->model_name, strlen(exchange->model_name));
}

json_t *reply_id(const struct reply *reply, const char *prefix, const struct reply_part *part)
{
    const char *id = reply->exchange->id;
    return part ? json_sprintf("%s%s%lld", prefix, id, part->index) : json_sprintf("%s%s", prefix, id);
}
