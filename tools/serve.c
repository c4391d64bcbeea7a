/* sluice serve: the life of the server, from its socket to its last request. */
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/clock.h"
#include "io/host.h"
#include "io/log.h"
#include "io/units.h"
#include "tools/interrupt.h"
#include "tools/load.h"
#include "tools/serve/agents.h"
#include "tools/serve/archive.h"
#include "tools/serve/http.h"
#include "tools/serve/listener.h"

enum { DEFAULT_PARALLEL = 4, AGENT_CONTEXT_TOKENS = 64000 };

static void log_to_file(void *fd, const char *line)
{
    char now[32];
    strftime(now, sizeof now, "%FT%TZ", gmtime_r(&(time_t){time(NULL)}, &(struct tm){0}));
    dprintf(*(int *)fd, "%s %s\n", now, line);
}

static void log_to_both(void *fd, const char *line)
{
    fprintf(stderr, "sluice: %s\n", line);
    log_to_file(fd, line);
}

/* For its owner alone, as the log quotes prompts where they part from a saved one. */
static status open_log_file(const char *path, int *fd, struct error *error)
{
    *fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (*fd < 0)
        return FAIL(error, "Cannot write %s: %s. Give --log-file another path.", path, strerror(errno));
    log_redirect(log_to_both, fd);
    return OK;
}

static void name_model(struct server *server)
{
    sluice_layout layout = sluice_get_layout(server->model);
    const char *alias = server->arguments->alias;
    snprintf(server->model_name, sizeof server->model_name, "%s", alias ? alias : layout.name);
    log_disarm(server->model_name);
    if (!realpath(server->arguments->operand, server->model_path) && !realpath(layout.path, server->model_path))
        server->model_path[0] = '\0';
}

static status open_for_requests(struct server *server, sluice_scheduling scheduling, struct error *error)
{
    const struct arguments *arguments = server->arguments;
    uint64_t reserved_bytes = server->allowance.total_bytes + http_reserved_bytes(server);
    TRY(open_model_for_requests(arguments, server->parallel, reserved_bytes, &server->model, error));
    TRY(prepare_model(server->model, error));
    follow_advice(arguments, server->model, &server->defaults.sampling);
    name_model(server);
    scheduling.logs_progress = true;
    TRY(API(sluice_scheduler_start(server->model, &scheduling, &server->scheduler, OUTER(error))));
    server->opened_s = time(NULL);
    server->is_open = true;
    return OK;
}

static void introduce(const struct server *server, const struct listener *listener)
{
    uint32_t context_tokens = sluice_context_tokens(server->model);
    log_line("Serving %s with a context of %u tokens, to %s at once.", server->model_name, context_tokens,
             count_text(server->parallel, "request").text);
    log_line("Sources of drafts: %s.", sluice_get_layout(server->model).drafts);
    if (context_tokens < AGENT_CONTEXT_TOKENS)
        log_line("Warning: coding agents need a context of 64,000 tokens. Raise --ctx or --ram, or if the model's own "
                 "context is the limit, choose another model.");
    if (!sluice_chat_template(server->model))
        log_line("Warning: the model has no chat template. Give one with --chat-template-file.");
    if (!server->arguments->print_agents) {
        log_line("--print-agents shows how to point Claude Code, Codex and other agents here.");
        return;
    }
    agents_print(stdout, listener->local_url, server->model_name, context_tokens, server->keys.digests.size > 0);
    fflush(stdout);
}

static status run_until_stopped(const struct server *server, struct error *error)
{
    enum { REPORT_S = 10 };
    bool was_ready = false;
    for (uint64_t reported_ns = clock_ns(); !interrupt_await_stop(was_ready ? 1 : 0.02);) {
        sluice_scheduler_status now = sluice_scheduler_get_status(server->scheduler, OUTER(error));
        if (now.state == SLUICE_BROKEN)
            return FAILED;
        if (now.state == SLUICE_READY && !was_ready)
            log_line("Ready after %.1f s.", seconds_since(server->start_ns));
        was_ready = now.state == SLUICE_READY;
        if (!was_ready && seconds_since(reported_ns) >= REPORT_S) {
            log_line("Loading: %s of %s.", size_text(now.loaded_bytes).text, size_text(now.load_bytes).text);
            reported_ns = clock_ns();
        }
    }
    log_line("Stopping.");
    return OK;
}

static status listen_and_serve(struct server *server, struct error *error)
{
    const struct arguments *arguments = server->arguments;
    sluice_scheduling scheduling;
    TRY(scheduling_from_arguments(arguments, &scheduling, error));
    TRY(ask_from_arguments(arguments, &server->defaults, error));
    TRY(keys_read(arguments, &server->keys, error));
    TRY(archive_prepare(arguments->log_requests, error));
    struct listener listener;
    TRY(listener_open(arguments->host, (unsigned)arguments->port, &listener, error));
    TRY(guard_init(&server->guard, arguments, listener.is_loopback, error));
    struct MHD_Daemon *daemon;
    TRY(http_start(server, listener.fd, &daemon, error));
    log_line("Listening on %s", listener.url);
    if (!listener.is_loopback && server->keys.digests.size == 0)
        log_line("Warning: without --api-key, anyone who can reach this machine can use the model.");

    status result = open_for_requests(server, scheduling, error);
    if (result == OK) {
        introduce(server, &listener);
        result = run_until_stopped(server, error);
    } else if (result == CANCELLED) {
        log_line("Stopping.");
        result = OK;
    }
    http_stop(server, daemon);
    return result;
}

/* By default each busy thread gets a heap of its own, which keeps what the thread has freed. */
static void keep_heaps_small(void)
{
    mallopt(M_ARENA_MAX, 2);
    mallopt(M_MMAP_THRESHOLD, 256 * KIB);
}

status serve_command(const struct arguments *arguments, struct error *error)
{
    interrupt_hold_stops();
    signal(SIGPIPE, SIG_IGN);
    keep_heaps_small();
    json_object_seed(0);
    int log_fd = -1;
    if (arguments->log_file)
        TRY(open_log_file(arguments->log_file, &log_fd, error));

    struct server server = {
        .arguments = arguments,
        .parallel = arguments->parallel == UNSET ? DEFAULT_PARALLEL : (uint32_t)arguments->parallel,
        .start_ns = clock_ns(),
        .roster.lock = PTHREAD_MUTEX_INITIALIZER,
    };
    allowance_init(&server.allowance, arguments->ram_bytes ? arguments->ram_bytes : host_available_bytes(""));
    status result = listen_and_serve(&server, error);
    if (server.scheduler)
        sluice_scheduler_stop(server.scheduler);
    sluice_close(server.model);
    guard_free(&server.guard);
    keys_free(&server.keys);

    if (log_fd >= 0) {
        log_redirect(log_to_file, &log_fd);
        if (result != OK)
            log_line("%s", error->message);
        log_redirect(NULL, NULL);
        close(log_fd);
    }
    return result;
}
