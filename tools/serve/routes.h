/* The server's paths. */
#pragma once

#include "tools/serve/call.h"

enum {
    ROUTE_POSTED = 1,  /* POST; the others take GET and HEAD */
    ROUTE_KEYLESS = 2, /* it needs no key */
    ROUTE_EARLY = 4,   /* it answers before the model's headers are read */
    ROUTE_COUNTS = 8,  /* it counts a prompt, and does not run it */
    ROUTE_RAW = 16,    /* its dialect tokenizes the body as it reads it */
    ROUTE_FOLDER = 32, /* it has all the paths that start so */
};

/* Answers the call, or sets its refusal and returns false. */
typedef bool route_handler(struct call *call);

struct route {
    const char *path; /* without /v1 */
    route_handler *serve;
    unsigned flags;
    const struct dialect *dialect;
};

/* NULL if there is none. */
const struct route *route_find(const char *url);

route_handler serve_exchange;                          /* exchange.c */
route_handler serve_models, serve_model, serve_props;  /* about.c */
route_handler serve_tokenize, serve_detokenize;        /* tokens.c */
route_handler serve_health, serve_status, serve_slots; /* status.c */
route_handler serve_metrics;                           /* metrics.c */
route_handler serve_pager;                             /* pager.c */
route_handler serve_page;                              /* page.c */
