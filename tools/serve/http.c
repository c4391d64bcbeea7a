#include "tools/serve/http.h"

#include <errno.h>
#include <microhttpd.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "io/clock.h"
#include "io/log.h"
#include "tools/serve/routes.h"

enum {
    SPARE_CONNECTIONS = 384, /* beside those of running and waiting requests */
    HEADER_LIMIT_BYTES = 32 * KIB,
    CONNECTION_BYTES = HEADER_LIMIT_BYTES + 32 * KIB, /* with the stack that it usually touches */
    STACK_BYTES = 8 * MIB,                            /* templates and schemas recurse */
    STALL_LIMIT_S = 600,                              /* for a client that has stopped reading */
    TIMEOUT_LIMIT_S = INT_MAX / 1000,                 /* libmicrohttpd's milliseconds would wrap round */
    OPENING_LIMIT_S = 60,
    LINGER_S = 5,
    NAP_MS = 10,
};

struct visit {
    struct call call;
    uint64_t received_bytes;
    bool is_read; /* to the end of its body */
};

static unsigned wanted_connections(const struct server *server)
{
    return server->parallel + (unsigned)server->arguments->queue + SPARE_CONNECTIONS;
}

/* Half of the descriptors are left for files. With none left, libmicrohttpd would spin on accept(). */
static unsigned connection_limit(const struct server *server)
{
    struct rlimit limit = {.rlim_cur = RLIM_INFINITY};
    getrlimit(RLIMIT_NOFILE, &limit);
    return (unsigned)MIN(wanted_connections(server), limit.rlim_cur / 2);
}

uint64_t http_reserved_bytes(const struct server *server)
{
    return (uint64_t)connection_limit(server) * CONNECTION_BYTES;
}

static bool is_method(const struct call *call, const char *method)
{
    return strcmp(call->method, method) == 0;
}

static unsigned timeout_of(int64_t seconds)
{
    return (unsigned)MIN(seconds, TIMEOUT_LIMIT_S);
}

static void set_timeout(const struct call *call, int64_t seconds)
{
    MHD_set_connection_option(call->connection, MHD_CONNECTION_OPTION_TIMEOUT, timeout_of(seconds));
}

/* With any other coding, libmicrohttpd would take all that follows for the body. */
static bool is_framed(const struct call *call)
{
    const char *coding = call_header(call, "Transfer-Encoding");
    return !coding || strcasecmp(coding, "chunked") == 0;
}

/* All that the headers decide. */
static bool admit(struct call *call)
{
    const struct server *server = call->server;
    const struct route *route = call->route;
    struct refusal *refusal = &call->refusal;
    const char *origin = call_header(call, "Origin");
    if (!guard_check(&server->guard, call_header(call, "Host"), origin, refusal))
        return false;
    call->origin = origin;
    if (is_method(call, "OPTIONS")) /* a browser sends no key with it */
        return true;
    if (!(route && route->flags & ROUTE_KEYLESS) &&
        !keys_check(&server->keys, call_header(call, "Authorization"), call_header(call, "x-api-key"), refusal))
        return false;
    if (!route)
        return refuse_with(refusal, HTTP_NOT_FOUND,
                           "There is nothing at %s. The APIs are at /v1/chat/completions, /v1/completions, "
                           "/v1/responses and /v1/messages.",
                           call->path);
    if (!is_framed(call))
        return refuse_with(refusal, HTTP_WRONG_ENCODING, "The only Transfer-Encoding that is supported is chunked.");
    bool is_posted = route->flags & ROUTE_POSTED;
    if (is_posted ? !is_method(call, "POST") : !is_method(call, "GET") && !is_method(call, "HEAD"))
        return refuse_with(refusal, HTTP_WRONG_METHOD, "%s takes %s, not %s.", call->path, is_posted ? "POST" : "GET",
                           call->method);
    return !is_posted ||
           body_begin(&call->body, call_header(call, "Content-Length"), call_header(call, "Content-Encoding"), refusal);
}

/* A refusal ahead of the body costs the connection, so it waits for any body that is on its way and not huge. */
static bool refuses_at_once(const struct call *call)
{
    const char *length = call_header(call, "Content-Length");
    return call_header(call, "Expect") || !is_framed(call) ||
           (length && strtoull(length, NULL, 10) > call->server->allowance.body_limit_bytes);
}

static struct visit *begin(struct server *server, struct MHD_Connection *connection, const char *url,
                           const char *method)
{
    struct visit *visit = calloc(1, sizeof *visit);
    if (!visit)
        return NULL;
    struct call *call = &visit->call;
    *call = (struct call){
        .server = server,
        .connection = connection,
        .route = route_find(url),
        .body.allowance = &server->allowance,
        .start_ns = clock_ns(),
    };
    snprintf(call->method, sizeof call->method, "%s", method);
    snprintf(call->path, sizeof call->path, "%s", url);
    call->dialect = call_header(call, "anthropic-version") ? &messages_dialect : &chat_dialect;
    if (call->route && call->route->dialect)
        call->dialect = call->route->dialect;
    if (!admit(call) && refuses_at_once(call))
        call_send_refusal(call);
    return visit;
}

/* Returns whether to read on: a body that comes in chunks may have no end. */
static bool receive(struct visit *visit, const char *bytes, size_t size)
{
    struct call *call = &visit->call;
    bool is_wanted = !call->refusal.http_status && is_method(call, "POST");
    if (is_wanted && !body_add(&call->body, bytes, size, &call->refusal))
        body_free(&call->body);
    visit->received_bytes += size;
    struct refusal excess;
    if (body_check_size(&call->body, visit->received_bytes, &excess))
        return true;
    if (!call->refusal.http_status)
        call->refusal = excess;
    call_break_off(call);
    return false;
}

/* Reading the model's headers takes seconds, but quantizing its trunk may take an hour. */
static bool await_opening(struct call *call)
{
    const struct server *server = call->server;
    for (uint64_t start_ns = clock_ns();
         !server->is_stopping && !server->is_open && !(call->route->flags & ROUTE_EARLY);) {
        if (seconds_since(start_ns) > (double)MIN(server->arguments->timeout_s, OPENING_LIMIT_S))
            return refuse_with(&call->refusal, HTTP_UNAVAILABLE,
                               "The server is still preparing the model. Try again once /health gives 200.");
        poll(NULL, 0, NAP_MS);
    }
    return !server->is_stopping || refuse_for_stopping(&call->refusal);
}

static void answer(struct call *call)
{
    set_timeout(call, MAX(call->server->arguments->timeout_s, STALL_LIMIT_S));
    if (!call->refusal.http_status && is_method(call, "OPTIONS"))
        call_send_options(call);
    else if (call->refusal.http_status || !await_opening(call) || !call->route->serve(call))
        call_send_refusal(call);
}

/* Called for the headers, for each piece of the body, and once more at its end. */
static enum MHD_Result handle(void *server, struct MHD_Connection *connection, const char *url, const char *method,
                              const char *version, const char *bytes, size_t *size, void **context)
{
    (void)version;
    struct visit *visit = *context;
    if (!visit) {
        *context = begin(server, connection, url, method);
        return *context ? MHD_YES : MHD_NO;
    }
    if (*size > 0) {
        bool reads_on = receive(visit, bytes, *size);
        *size = 0;
        return reads_on ? MHD_YES : MHD_NO;
    }
    if (!visit->is_read && !visit->call.http_status) {
        visit->is_read = true;
        visit->call.server->answering_count++;
        answer(&visit->call);
    }
    return visit->call.http_status ? MHD_YES : MHD_NO;
}

/* Closing with data unread resets the connection, and a client that is still sending would never see the reply. */
static void linger(const struct call *call)
{
    struct pollfd peer = {.fd = call_socket(call), .events = POLLIN};
    shutdown(peer.fd, SHUT_WR);
    for (uint64_t start_ns = clock_ns(); seconds_since(start_ns) < LINGER_S && !call->server->is_stopping;) {
        char waste[16384];
        if (poll(&peer, 1, 10 * NAP_MS) > 0 && recv(peer.fd, waste, sizeof waste, MSG_DONTWAIT) <= 0)
            return;
    }
}

static void log_call(const struct call *call)
{
    if (call->refusal.http_status)
        log_line("%s %s %u: %s", call->method, call->path, call->refusal.http_status, call->refusal.message);
    else if (call->server->arguments->verbose && call->http_status)
        log_line("%s %s %u in %.3f s", call->method, call->path, call->http_status, seconds_since(call->start_ns));
    else if (call->server->arguments->verbose)
        log_line("%s %s: the request broke off", call->method, call->path);
}

static void complete(void *unused, struct MHD_Connection *connection, void **context,
                     enum MHD_RequestTerminationCode how)
{
    (void)unused, (void)connection, (void)how;
    struct visit *visit = *context;
    if (!visit)
        return;
    struct call *call = &visit->call;
    if (call->feed)
        call->feed->end(call->feed);
    if (!call->is_logged)
        log_call(call);
    body_free(&call->body);
    set_timeout(call, call->server->arguments->timeout_s);
    if (visit->is_read)
        call->server->answering_count--;
    else if (call->http_status)
        linger(call);
    free(visit);
    *context = NULL;
}

static void log_daemon(void *context, const char *format, va_list arguments)
{
    const struct server *server = context;
    char line[512];
    if (!server->arguments->verbose || vsnprintf(line, sizeof line, format, arguments) < 0)
        return;
    log_line("HTTP: %.*s", (int)strcspn(line, "\n"), line);
}

status http_start(struct server *server, int socket, struct MHD_Daemon **daemon, struct error *error)
{
    if (connection_limit(server) < wanted_connections(server))
        log_line("The limit on open files allows %u connections. For all %u, raise `ulimit -n` to %u.",
                 connection_limit(server), wanted_connections(server), 2 * wanted_connections(server));
    /* clang-format off */
    *daemon = MHD_start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC | MHD_USE_ERROR_LOG,
        0, NULL, NULL, handle, server,
        MHD_OPTION_EXTERNAL_LOGGER, log_daemon, server,
        MHD_OPTION_LISTEN_SOCKET, socket,
        MHD_OPTION_NOTIFY_COMPLETED, complete, NULL,
        MHD_OPTION_CONNECTION_LIMIT, connection_limit(server),
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)HEADER_LIMIT_BYTES,
        MHD_OPTION_CONNECTION_TIMEOUT, timeout_of(server->arguments->timeout_s),
        MHD_OPTION_THREAD_STACK_SIZE, (size_t)STACK_BYTES,
        MHD_OPTION_END);
    /* clang-format on */
    return *daemon ? OK : FAIL(error, "Cannot start the HTTP server: %s. Check `ulimit -a`.", strerror(errno));
}

void http_stop(struct server *server, struct MHD_Daemon *daemon)
{
    server->is_stopping = true;
    for (uint64_t start_ns = clock_ns(); server->answering_count > 0 && seconds_since(start_ns) < 1;)
        poll(NULL, 0, NAP_MS);
    MHD_stop_daemon(daemon);
}
