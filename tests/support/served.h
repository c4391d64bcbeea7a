/* Runs `sluice serve` on a port of loopback, one at a time, and speaks HTTP to it byte by byte. Failures end the test.
 */
#pragma once

#include <jansson.h>
#include <signal.h>

#include "tests/support/scratch.h"

/* Starts it on a tiny random model, and returns once it listens. The state folder lasts as long as the test. */
#define SERVE(...) served_start((const char *[]){__VA_ARGS__, NULL})
void served_start(const char *const *flags);

/* Flags for a model that reads all its experts, at `rate`, for every 64 tokens. */
#define SLOWLY(rate) "--cache", "0", "--batch", "64", "--drive", scratch_path("model@" rate).text

struct path served_model(void);
unsigned served_port(void);

/* Signals the server, and expects it to exit with 0. Under the sanitizers that means without a leak. */
void served_stop(int signal_number);

/* All that it has written, until the next call. */
const char *served_log(void);
void await_log(const char *part);

/* Waits for a condition, for much longer than it should take. */
#define AWAIT(condition)                       \
    for (int naps_ = 0; !(condition); naps_++) \
    await_nap(naps_, #condition)
void await_nap(int nap_count, const char *condition);

struct answer {
    int status;
    char head[4096];
    char body[1 << 16]; /* its start, without the marks of chunks */
};

int wire_open(void);
void wire_send(int wire, const void *bytes, size_t size);
void wire_print(int wire, const char *format, ...) PRINTF_LIKE(2);

/* Sends "METHOD PATH", lines of headers, and a body unless that is NULL. Host is loopback unless it comes first. */
void wire_request(int wire, const char *target, const char *headers, const char *body);
struct answer wire_answer(int wire);

/* The same on a connection of its own. */
struct answer fetch(const char *target, const char *headers, const char *body);

/* The number at a dotted path of a JSON text, such as "requests.0.prompt_tokens"; -1 if there is none. */
double number_at(const char *json, const char *path);

/* A chat request whose message has about `token_count` tokens, with further `fields`. It lasts until the next call. */
const char *chat_body(size_t token_count, const char *fields);

#define CHAT "POST /v1/chat/completions"
#define BRIEF "\"max_tokens\": 2"

#define ASSERT_ANSWER(call, expected_status, part)                                                                   \
    do {                                                                                                             \
        struct answer answer_ = (call);                                                                              \
        cr_assert(answer_.status == (expected_status) && (strstr(answer_.body, part) || strstr(answer_.head, part)), \
                  "%s%s", answer_.head, answer_.body);                                                               \
    } while (0)
