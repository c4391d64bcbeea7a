/* Drives a dialect's exchange from the engine's events, the clock and the socket. */
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "io/clock.h"
#include "io/log.h"
#include "io/units.h"
#include "tools/load.h"
#include "tools/report.h"
#include "tools/serve/archive.h"
#include "tools/serve/routes.h"

#define LOOK_S 0.1 /* between looks at the socket */
#define PROBE_S 0.5
#define SILENCE_LIMIT_S 5.0

enum { SILENCES_BEFORE_COMMITTING = 3, HELD_BYTES_PER_TEXT_BYTE = 4, HELD_BYTES_PER_TOKEN = 8 };

struct driver {
    struct exchange exchange;
    struct feed feed;
    struct call *call;
    struct record record;
    struct roster_entry entry; /* its request is NULL once the reply is whole */
    struct spool output;
    bool is_output_taken;
    bool is_committed; /* to status 200 */
    uint64_t spoke_ns;
    uint64_t logprob_room_bytes; /* of its share of the allowance */
};

static void send_event(struct exchange *exchange, const char *name, json_t *data)
{
    struct spool *output = &CONTAINER_OF(exchange, struct driver, exchange)->output;
    if (name)
        spool_print(output, "event: %s\n", name);
    spool_print(output, "data: %s", data ? "" : "[DONE]");
    if (data)
        spool_add_json(output, data, 0);
    spool_print(output, "\n\n");
}

static void choose_id(char *id, size_t capacity)
{
    static const char letters[] = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    uint64_t seed;
    if (getrandom(&seed, sizeof seed, GRND_NONBLOCK) != sizeof seed)
        seed = clock_read_ns(CLOCK_REALTIME);
    for (size_t i = 0; i + 1 < capacity; i++)
        id[i] = letters[scramble(seed + i) % strlen(letters)];
}

static bool refuse_for(struct call *call, sluice_status result, const sluice_error *error)
{
    unsigned http_status = result == SLUICE_MISUSED ? HTTP_BAD_REQUEST
                           : result == SLUICE_BUSY  ? HTTP_UNAVAILABLE
                                                    : HTTP_FAILED;
    return refuse_with(&call->refusal, http_status, "%s", error->message);
}

/* ---- Before the reply ---- */

static size_t length_of(const char *text)
{
    return text ? strlen(text) : 0;
}

static bool create_request(struct driver *driver)
{
    struct call *call = driver->call;
    struct allowance *allowance = &call->server->allowance;
    const sluice_ask *ask = &driver->exchange.ask;
    size_t size = length_of(ask->messages) + length_of(ask->tools) + length_of(ask->variables) + length_of(ask->schema);
    if (!allowance_borrow(allowance, size, TOKENIZING_BYTES_PER_BYTE, &call->refusal))
        return false;
    sluice_error error;
    sluice_status result = sluice_request_create(call->server->model, ask, &driver->entry.request, &error);
    allowance_return(allowance, size, TOKENIZING_BYTES_PER_BYTE);
    if (result != SLUICE_OK)
        return refuse_for(call, result, &error);
    sluice_text prompt = sluice_request_prompt(driver->entry.request);
    record_add(&driver->record, "prompt.txt", prompt.bytes, prompt.size);
    uint64_t held_bytes = size * HELD_BYTES_PER_TEXT_BYTE + ask->token_count * HELD_BYTES_PER_TOKEN;
    return allowance_hold(allowance, &call->body.share_bytes, held_bytes, &call->refusal);
}

static bool prepare(struct driver *driver)
{
    struct call *call = driver->call;
    struct allowance *allowance = &call->server->allowance;
    size_t size = call->body.text.size;
    unsigned bytes_per_byte = call->route->flags & ROUTE_RAW ? TOKENIZING_BYTES_PER_BYTE : PARSING_BYTES_PER_BYTE;
    record_add(&driver->record, "request.json", call->body.text.bytes, size);
    if (!body_parse(&call->body, &call->refusal) || !allowance_borrow(allowance, size, bytes_per_byte, &call->refusal))
        return false;
    driver->exchange.body = call->body.object;
    bool is_read = call->dialect->read(&driver->exchange, &call->refusal);
    allowance_return(allowance, size, bytes_per_byte);
    return is_read && create_request(driver);
}

static bool start(struct driver *driver)
{
    struct call *call = driver->call;
    sluice_error error;
    sluice_status result = sluice_request_start(driver->entry.request, call->server->scheduler, &error);
    sluice_progress progress = sluice_request_progress(driver->entry.request);
    if (result != SLUICE_OK) {
        refuse_for(call, result, &error);
        if (result == SLUICE_MISUSED) {
            call->refusal.kind = REFUSAL_OVERFLOW;
            call->refusal.prompt_tokens = progress.prompt_tokens;
            call->refusal.context_tokens = sluice_context_tokens(call->server->model);
        }
        return false;
    }
    roster_add(&call->server->roster, &driver->entry);
    if (driver->exchange.image_count > 0)
        log_line("Request %" PRIu64 ": placeholders stand for %s, as the model reads only text.", progress.number,
                 count_text(driver->exchange.image_count, "image").text);
    driver->is_committed = driver->exchange.streams;
    driver->spoke_ns = clock_ns();
    call->dialect->open(&driver->exchange, &progress);
    return true;
}

/* ---- Its end ---- */

static void log_ending(const struct driver *driver, const sluice_progress *progress, enum fate fate)
{
    static const char *const finishes[] = {
        [SLUICE_FINISH_NONE] = "none", [SLUICE_FINISH_END] = "end",     [SLUICE_FINISH_CALLS] = "tool calls",
        [SLUICE_FINISH_STOP] = "stop", [SLUICE_FINISH_LIMIT] = "limit", [SLUICE_FINISH_CONTEXT] = "context"};
    enum { HTTP_CLIENT_LEFT = 499 }; /* as nginx logs it */
    const struct call *call = driver->call;
    unsigned http_status = fate == FATE_SERVED   ? HTTP_OK
                           : fate == FATE_FAILED ? call->refusal.http_status
                                                 : HTTP_CLIENT_LEFT;
    const char *finish = fate == FATE_SERVED   ? finishes[progress->finish]
                         : fate == FATE_FAILED ? call->refusal.message
                                               : "the client left";
    log_line("Request %" PRIu64 ": %s %s %u in %.1f s; prompt %s, %u cached, at %.1f tok/s; output %s "
             "at %.2f tok/s; finish: %s",
             progress->number, call->method, call->path, http_status, seconds_since(call->start_ns),
             count_text(progress->prompt_tokens, "token").text, progress->cached_tokens,
             rate_of(computed_tokens_of(progress), progress->prefill_s),
             count_text(progress->output_tokens, "token").text,
             rate_of((double)left_after(progress->output_tokens, 1), progress->decode_s), finish);
}

static void add_refusal(struct driver *driver)
{
    spool_add_json(&driver->output, driver->call->dialect->refuse(&driver->call->refusal), 0);
}

static void finish(struct driver *driver, enum fate fate)
{
    struct call *call = driver->call;
    struct exchange *exchange = &driver->exchange;
    sluice_progress progress = sluice_request_progress(driver->entry.request);
    if (fate == FATE_SERVED) {
        json_t *reply = call->dialect->close(exchange, &progress);
        if (!exchange->streams)
            spool_add_json(&driver->output, reply, 0);
    } else if (fate == FATE_FAILED) {
        call->dialect->fail(exchange, &call->refusal);
        if (!exchange->streams)
            add_refusal(driver);
    }
    roster_remove(&call->server->roster, &driver->entry, &progress, fate);
    sluice_request_free(driver->entry.request);
    driver->entry.request = NULL;
    log_ending(driver, &progress, fate);
    call->is_logged = true;
}

static void free_driver(struct driver *driver)
{
    driver->call->dialect->end(&driver->exchange);
    sluice_request_free(driver->entry.request);
    spool_free(&driver->output);
    free(driver);
}

/* ---- The reply ---- */

/* A client that has closed its sending side has nearly always left, but may be waiting. A write tells which. */
static double silence_limit_s(const struct driver *driver, bool has_closed)
{
    if (has_closed)
        return PROBE_S;
    double limit_s = MIN(SILENCE_LIMIT_S, (double)driver->call->server->arguments->timeout_s / 2);
    return driver->is_committed ? limit_s : SILENCES_BEFORE_COMMITTING * limit_s;
}

static void break_silence(struct driver *driver)
{
    if (driver->exchange.streams)
        driver->call->dialect->idle(&driver->exchange);
    else
        spool_print(&driver->output, " ");
    driver->is_committed = true;
    driver->spoke_ns = clock_ns();
}

/* With 20 alternatives they take thousands of times the memory of the text. */
static bool hold_logprobs(struct driver *driver)
{
    struct call *call = driver->call;
    struct allowance *allowance = &call->server->allowance;
    uint64_t bytes = left_after(driver->exchange.logprob_bytes, driver->logprob_room_bytes);
    driver->logprob_room_bytes += bytes;
    return bytes == 0 || allowance_hold(allowance, &call->body.share_bytes, bytes, &call->refusal) ||
           refuse_with(&call->refusal, call->refusal.http_status,
                       "The logprobs outgrow the server's %s for requests. Ask for fewer, stream a chat completion, or "
                       "give the server more --ram.",
                       size_text(allowance->held_limit_bytes).text);
}

static void step(struct driver *driver)
{
    struct call *call = driver->call;
    sluice_event event;
    sluice_error error;
    sluice_status result = sluice_request_next(driver->entry.request, LOOK_S, &event, &error);
    struct pollfd peer = {.fd = call_socket(call), .events = POLLRDHUP};
    poll(&peer, 1, 0);
    if (result != SLUICE_OK) {
        refuse_for(call, result, &error);
        finish(driver, FATE_FAILED);
    } else if (event.kind == SLUICE_EVENT_END) {
        finish(driver, FATE_SERVED);
    } else if (call->server->is_stopping) {
        refuse_for_stopping(&call->refusal);
        finish(driver, FATE_FAILED);
    } else if (peer.revents & (POLLHUP | POLLERR)) {
        finish(driver, FATE_ABANDONED);
    } else if (!hold_logprobs(driver)) {
        finish(driver, FATE_FAILED);
    } else {
        if (event.kind != SLUICE_EVENT_NONE)
            call->dialect->event(&driver->exchange, &event);
        if (driver->output.size == 0 &&
            seconds_since(driver->spoke_ns) >= silence_limit_s(driver, peer.revents & POLLRDHUP))
            break_silence(driver);
    }
}

static void await_output(struct driver *driver)
{
    while (driver->entry.request && driver->output.size == 0 && !driver->output.failed)
        step(driver);
}

static bool next_output(struct feed *feed, sluice_text *bytes)
{
    struct driver *driver = CONTAINER_OF(feed, struct driver, feed);
    if (driver->is_output_taken)
        driver->output.size = 0;
    await_output(driver);
    if (driver->output.failed)
        return false;
    driver->is_output_taken = true;
    driver->spoke_ns = clock_ns();
    record_add(&driver->record, driver->exchange.streams ? "reply.sse" : "reply.json", driver->output.bytes,
               driver->output.size);
    *bytes = (sluice_text){driver->output.bytes, driver->output.size};
    return true;
}

static void end_feed(struct feed *feed)
{
    struct driver *driver = CONTAINER_OF(feed, struct driver, feed);
    if (driver->entry.request)
        finish(driver, FATE_ABANDONED);
    free_driver(driver);
}

static void count(struct driver *driver)
{
    uint32_t token_count = sluice_request_progress(driver->entry.request).prompt_tokens;
    spool_add_json(&driver->output, json_pack("{sI}", "input_tokens", (json_int_t)token_count), 0);
}

bool serve_exchange(struct call *call)
{
    const struct server *server = call->server;
    struct driver *driver = calloc(1, sizeof *driver);
    if (!driver)
        return refuse_for_memory(&call->refusal);
    *driver = (struct driver){.feed = {next_output, end_feed},
                              .call = call,
                              .entry = {.route = call->route->path, .id = driver->exchange.id}};
    struct exchange *exchange = &driver->exchange;
    *exchange = (struct exchange){
        .model = server->model,
        .model_name = server->model_name,
        .created_s = time(NULL),
        .counts_only = call->route->flags & ROUTE_COUNTS,
        .send = send_event,
        .ask = server->defaults,
    };
    if (server->arguments->seed == UNSET)
        exchange->ask.sampling.seed = fresh_seed();
    choose_id(exchange->id, sizeof exchange->id);
    driver->record = record_begin(server->arguments->log_requests, exchange->id);

    if (!prepare(driver) || (!exchange->counts_only && !start(driver)))
        add_refusal(driver);
    else if (exchange->counts_only)
        count(driver);
    else if (!exchange->streams)
        await_output(driver);

    if (driver->is_committed) {
        call_send_feed(call, exchange->streams ? "text/event-stream; charset=utf-8" : JSON_TYPE, &driver->feed);
        return true;
    }
    record_add(&driver->record, "reply.json", driver->output.bytes, driver->output.size);
    if (driver->output.size > 0)
        call_send(call, call->refusal.http_status ? call->refusal.http_status : HTTP_OK, JSON_TYPE, &driver->output);
    free_driver(driver);
    return true;
}
