/* HTTP with the server at --host and --port, never through a proxy. */
#pragma once

#include <curl/curl.h>
#include <jansson.h>

#include "tools/arguments.h"

struct client {
    char address[300]; /* "http://127.0.0.1:8080" */
    struct curl_slist *headers;
};

/* Close it after a failure too. */
status client_open(struct client *client, const struct arguments *arguments, struct error *error);
void client_close(struct client *client);

struct call {
    const char *route;
    const json_t *body; /* NULL for GET */
    double timeout_s;   /* 0 for none */
    /* Either may be NULL. A failure of one ends the call. */
    status (*on_event)(void *context, const json_t *data, struct error *error);
    status (*on_idle)(void *context, struct error *error); /* many times a second */
    void *context;

    long http_status; /* 0 if nobody answered */
    json_t *reply;    /* the body, if it was JSON and no stream; the caller releases it */
};

/* Fails, with the server's own words, unless it answers 200. Ctrl-C, if it is held, hangs up. */
status client_call(const struct client *client, struct call *call, struct error *error);

/* Fails if `data` is an error in OpenAI's shape. */
status client_check(const json_t *data, struct error *error);
