/* GET requests to Hugging Face or a mirror, retried until they succeed or patience ends. One thread uses a hub. */
#pragma once

#include <curl/curl.h>

#include "engine/format/paths.h"
#include "io/error.h"

struct patience {
    double connect_s;
    double stall_s;       /* without a byte, before a request is dropped */
    double first_pause_s; /* before a retry; it doubles each time */
    unsigned attempts;    /* in a row that bring nothing new */
};

#define USUAL_PATIENCE ((struct patience){.connect_s = 8, .stall_s = 30, .first_pause_s = 1, .attempts = 8})

struct hub {
    struct file_path endpoint; /* with no slash at its end */
    char host[256];            /* for messages */
    struct patience patience;
    CURL *curl;
    struct curl_slist *authorization; /* NULL without a token */
    unsigned retry_count;
    bool reached; /* it has answered once, so a failure to connect is worth a retry */
};

struct hub_request {
    const char *url;  /* the token goes only to the endpoint's own addresses */
    const char *repo; /* for messages, as is the file */
    const char *file; /* NULL for a listing */
    /* Of a file: its size, and how much the caller has. Only the rest is asked for. */
    uint64_t size, held_bytes;
    uint64_t wanted_bytes; /* to stop after, even if the server ignores ranges; 0 for the whole file */
    /* Takes the body's bytes at `position`. A file's come once each, in order; a listing may start again at 0. */
    status (*take)(void *context, uint64_t position, const char *bytes, size_t size, struct error *error);
    /* Called before a retry is logged. May be NULL. */
    void (*pause)(void *context);
    void *context;

    bool range_refused; /* set with FAILED: the server's file does not reach `held_bytes` */
};

/* Reads HF_ENDPOINT and the token. Close the hub even if this fails. */
status hub_open(struct hub *hub, struct patience patience, struct error *error);
void hub_close(struct hub *hub);

status hub_get(struct hub *hub, struct hub_request *request, struct error *error);

struct file_path hub_file_url(const struct hub *hub, const char *repo, const char *file);

/* The address of the page that follows the last answer; empty if there is none. */
struct file_path hub_next_page(const struct hub *hub);
