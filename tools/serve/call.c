#include "tools/serve/call.h"

#include <microhttpd.h>
#include <stdlib.h>
#include <string.h>

#include "tools/serve/routes.h"

#define RETRY_AFTER_S "10"
/* Should text ever become markup, it still cannot run, or load or send anything. */
#define PAGE_POLICY                                                                                                  \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; " \
    "form-action 'none'; frame-ancestors 'none'"

const char *call_header(const struct call *call, const char *name)
{
    return MHD_lookup_connection_value(call->connection, MHD_HEADER_KIND, name);
}

int call_socket(const struct call *call)
{
    return MHD_get_connection_info(call->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

static const char *methods_of(const struct call *call)
{
    if (!call->route)
        return "GET, HEAD, POST, OPTIONS";
    return call->route->flags & ROUTE_POSTED ? "POST, OPTIONS" : "GET, HEAD, OPTIONS";
}

/* libmicrohttpd drops a header whose value holds a line break. */
static void add_header(struct MHD_Response *response, const char *name, const char *value)
{
    if (response && value)
        MHD_add_response_header(response, name, value);
}

static void queue(struct call *call, unsigned http_status, const char *type, struct MHD_Response *response)
{
    if (!response)
        return;
    add_header(response, "Content-Type", type);
    add_header(response, "X-Content-Type-Options", "nosniff");
    add_header(response, "Content-Security-Policy", type && strstr(type, "text/html") ? PAGE_POLICY : NULL);
    add_header(response, "Cache-Control", "no-cache");
    add_header(response, "Vary", "Origin");
    add_header(response, "Access-Control-Allow-Origin", call->origin);
    if (call->origin)
        add_header(response, "Access-Control-Expose-Headers", "Retry-After, x-should-retry");
    if (http_status == HTTP_UNAVAILABLE || http_status == HTTP_TOO_MANY)
        add_header(response, "Retry-After", RETRY_AFTER_S);
    else if (http_status >= HTTP_BAD_REQUEST)
        add_header(response, "x-should-retry", "false");
    if (http_status == HTTP_UNAUTHORIZED)
        add_header(response, "WWW-Authenticate", "Bearer");
    if (http_status == HTTP_WRONG_METHOD || http_status == HTTP_NO_CONTENT)
        add_header(response, "Allow", methods_of(call));
    if (MHD_queue_response(call->connection, http_status, response) == MHD_YES)
        call->http_status = http_status;
    MHD_destroy_response(response);
}

void call_send(struct call *call, unsigned http_status, const char *type, struct spool *content)
{
    if (!content->failed)
        queue(call, http_status, type,
              MHD_create_response_from_buffer(content->size, content->bytes, MHD_RESPMEM_MUST_COPY));
    spool_free(content);
}

void call_send_json(struct call *call, unsigned http_status, json_t *value)
{
    struct spool content = {0};
    spool_add_json(&content, value, JSON_REAL_PRECISION(6));
    call_send(call, http_status, JSON_TYPE, &content);
}

void call_send_refusal(struct call *call)
{
    call_send_json(call, call->refusal.http_status, call->dialect->refuse(&call->refusal));
}

/* libmicrohttpd takes no response at that stage. */
void call_break_off(struct call *call)
{
    unsigned http_status = call->refusal.http_status;
    struct spool content = {0}, reply = {0};
    spool_add_json(&content, call->dialect->refuse(&call->refusal), 0);
    spool_print(&reply, "HTTP/1.1 %u %s\r\nConnection: close\r\nContent-Type: %s\r\nContent-Length: %zu\r\n\r\n",
                http_status, MHD_get_reason_phrase_for(http_status), JSON_TYPE, content.size);
    spool_add(&reply, content.bytes, content.size);
    if (!content.failed && !reply.failed && send(call_socket(call), reply.bytes, reply.size, MSG_NOSIGNAL) > 0)
        call->http_status = http_status;
    spool_free(&content);
    spool_free(&reply);
}

void call_send_options(struct call *call)
{
    struct MHD_Response *response = MHD_create_response_from_buffer(0, NULL, MHD_RESPMEM_PERSISTENT);
    if (call->origin) {
        add_header(response, "Access-Control-Allow-Methods", methods_of(call));
        add_header(response, "Access-Control-Allow-Headers", call_header(call, "Access-Control-Request-Headers"));
        add_header(response, "Access-Control-Allow-Private-Network", "true");
        add_header(response, "Access-Control-Max-Age", "600");
    }
    queue(call, HTTP_NO_CONTENT, NULL, response);
}

struct tap {
    struct feed *feed;
    sluice_text unsent;
};

static ssize_t draw(void *context, uint64_t position, char *bytes, size_t capacity)
{
    (void)position;
    struct tap *tap = context;
    if (tap->unsent.size == 0 && !tap->feed->next(tap->feed, &tap->unsent))
        return MHD_CONTENT_READER_END_WITH_ERROR;
    size_t size = MIN(tap->unsent.size, capacity);
    if (size == 0)
        return MHD_CONTENT_READER_END_OF_STREAM;
    memcpy(bytes, tap->unsent.bytes, size);
    tap->unsent = (sluice_text){tap->unsent.bytes + size, tap->unsent.size - size};
    return (ssize_t)size;
}

void call_send_feed(struct call *call, const char *type, struct feed *feed)
{
    call->feed = feed;
    struct tap *tap = calloc(1, sizeof *tap);
    struct MHD_Response *response =
        tap ? MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, 4 * KIB, draw, tap, free) : NULL;
    if (!response) {
        free(tap);
        return;
    }
    tap->feed = feed;
    add_header(response, "X-Accel-Buffering", "no"); /* or nginx would hold the keep-alives back */
    queue(call, HTTP_OK, type, response);
}
