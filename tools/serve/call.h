/* One HTTP request, as a route sees it. It stays on its connection's thread. */
#pragma once

#include "tools/serve/body.h"
#include "tools/serve/server.h"

struct MHD_Connection;

/* The source of a reply whose length is not known in advance. */
struct feed {
    /* Waits for the next bytes, which last until the next call. None ends the reply, and false breaks it off. */
    bool (*next)(struct feed *feed, sluice_text *bytes);
    /* The last call, whether or not all was sent. */
    void (*end)(struct feed *feed);
};

struct call {
    struct server *server;
    struct MHD_Connection *connection;
    char method[16], path[256];    /* for the log */
    const struct route *route;     /* NULL if there is none */
    const struct dialect *dialect; /* in which to refuse */
    struct body body;
    uint64_t start_ns;

    const char *origin; /* of an allowed web page */
    struct refusal refusal;
    unsigned http_status; /* 0 until it is answered */
    struct feed *feed;
    bool is_logged; /* by its route */
};

#define JSON_TYPE "application/json"

/* NULL if there is none. */
const char *call_header(const struct call *call, const char *name);
int call_socket(const struct call *call);

/* One of these answers a call. They release the spool or value. */
void call_send(struct call *call, unsigned http_status, const char *type, struct spool *content);
void call_send_json(struct call *call, unsigned http_status, json_t *value);
void call_send_feed(struct call *call, const char *type, struct feed *feed);
void call_send_refusal(struct call *call);
void call_send_options(struct call *call);

/* Sends the refusal while the body is still arriving. The connection must then be closed. */
void call_break_off(struct call *call);
