/* How the server is doing, as JSON. It shows no text of any request. */
#include <string.h>

#include "io/clock.h"
#include "tools/load.h"
#include "tools/report.h"
#include "tools/serve/routes.h"

static sluice_scheduler_status status_of(const struct server *server)
{
    return server->is_open ? sluice_scheduler_get_status(server->scheduler, NULL)
                           : (sluice_scheduler_status){.state = SLUICE_LOADING};
}

static json_t *describe_state(const sluice_scheduler_status *now)
{
    static const char *const names[] = {[SLUICE_LOADING] = "loading", [SLUICE_READY] = "ok", [SLUICE_BROKEN] = "error"};
    if (now->state != SLUICE_LOADING)
        return json_pack("{ss}", "status", names[now->state]);
    return json_pack("{ss sf sI sI}", "status", names[now->state], "progress",
                     rate_of((double)now->loaded_bytes, (double)now->load_bytes), "loaded_bytes",
                     (json_int_t)now->loaded_bytes, "load_bytes", (json_int_t)now->load_bytes);
}

bool serve_health(struct call *call)
{
    sluice_scheduler_status now = status_of(call->server);
    call_send_json(call, now.state == SLUICE_READY ? HTTP_OK : HTTP_UNAVAILABLE, describe_state(&now));
    return true;
}

static json_t *describe_request(const struct roster_entry *entry, const sluice_progress *progress)
{
    static const char *const phases[] = {[SLUICE_QUEUED] = "queued",
                                         [SLUICE_PREFILLING] = "prefilling",
                                         [SLUICE_DECODING] = "decoding",
                                         [SLUICE_ENDED] = "ended"};
    /* clang-format off */
    return json_pack("{sI ss ss+ ss sI sI sI sI sf sf sf so}",
        "number", (json_int_t)progress->number,
        "id", entry->id,
        "route", "/v1/", entry->route,
        "phase", phases[progress->phase],
        "prompt_tokens", (json_int_t)progress->prompt_tokens,
        "cached_tokens", (json_int_t)progress->cached_tokens,
        "prefilled_tokens", (json_int_t)progress->prefilled_tokens,
        "output_tokens", (json_int_t)progress->output_tokens,
        "queued_s", progress->queued_s,
        "prefill_s", progress->prefill_s,
        "decode_s", progress->decode_s,
        "time_left_s", progress->wait_s < 0 ? json_null() : json_real(progress->wait_s));
    /* clang-format on */
}

static void list_request(void *list, const struct roster_entry *entry)
{
    sluice_progress progress = sluice_request_progress(entry->request);
    json_array_append_new(list, describe_request(entry, &progress));
}

static void list_if_running(void *list, const struct roster_entry *entry)
{
    sluice_progress progress = sluice_request_progress(entry->request);
    if (progress.phase == SLUICE_PREFILLING || progress.phase == SLUICE_DECODING)
        json_array_append_new(list, describe_request(entry, &progress));
}

static json_t *describe_tier(const sluice_tier *tier)
{
    return json_pack("{sI sI sI}", "trunk_bytes", (json_int_t)tier->trunk_bytes, "cache_bytes",
                     (json_int_t)tier->cache_bytes, "cached_bytes", (json_int_t)tier->cached_bytes);
}

static json_t *describe_pace(const sluice_pace *pace)
{
    if (pace->trunk_s + pace->experts_s == 0)
        return json_null();
    return json_pack("{sf sf sf sf sf sI}", "trunk_s", pace->trunk_s, "experts_s", pace->experts_s, "wait_s",
                     pace->wait_s, "choosing_s", pace->choosing_s, "hit_rate", pace->hit_rate, "read_bytes",
                     (json_int_t)pace->read_bytes);
}

static json_t *describe_drives(const sluice_model *model)
{
    json_t *drives = json_array();
    for (uint32_t d = 0; model && d < sluice_get_layout(model).drive_count; d++) {
        sluice_drive_stats drive = sluice_get_drive_stats(model, d);
        /* clang-format off */
        json_array_append_new(drives, json_pack("{so sI sI sI sf sf sb}",
            "folder", json_lenient_string(drive.folder, strlen(drive.folder)),
            "read_bytes", (json_int_t)drive.read_bytes,
            "bytes_per_s", (json_int_t)drive.bytes_per_s,
            "cap_bytes_per_s", (json_int_t)drive.cap_bytes_per_s,
            "latency_p50_s", (double)drive.latency_p50_ns * 1e-9,
            "latency_p99_s", (double)drive.latency_p99_ns * 1e-9,
            "dropped", drive.dropped));
        /* clang-format on */
    }
    return drives;
}

bool serve_status(struct call *call)
{
    struct server *server = call->server;
    bool is_open = server->is_open;
    sluice_scheduler_status now = status_of(server);
    json_t *reply = describe_state(&now), *requests = json_array();
    roster_visit(&server->roster, list_request, requests);
    /* clang-format off */
    json_object_update_new(reply, json_pack("{ss? sf s{sI sI sI sI} so s{sI sI} s{sI sI} sf sf sf so sI sI sI s{so so} so so}",
        "model", is_open ? server->model_name : NULL,
        "uptime_s", seconds_since(server->start_ns),
        "queue", "waiting", (json_int_t)now.queued_count, "running", (json_int_t)now.running_count,
                 "limit", (json_int_t)server->arguments->queue, "parallel", (json_int_t)server->parallel,
        "requests", requests,
        "context", "tokens", (json_int_t)(is_open ? sluice_context_tokens(server->model) : 0),
                   "used_tokens", (json_int_t)now.context_used_tokens,
        "prefixes", "ram_bytes", (json_int_t)now.prefix_ram_bytes, "disk_bytes", (json_int_t)now.prefix_disk_bytes,
        "prefill_tok_s", now.prefill_tok_s,
        "decode_tok_s", now.decode_tok_s,
        "hit_rate", hit_rate_between((sluice_stats){0}, now.stats),
        "token", describe_pace(&now.pace),
        "ram_bytes", (json_int_t)now.stats.ram_bytes,
        "peak_rss_bytes", (json_int_t)now.stats.peak_rss_bytes,
        "body_bytes", (json_int_t)allowance_held_bytes(&server->allowance),
        "tiers", "ram", describe_tier(&now.ram), "vram", describe_tier(&now.vram),
        "drives", describe_drives(now.state == SLUICE_READY ? server->model : NULL),
        "ranks", json_ranks(is_open ? server->model : NULL)));
    /* clang-format on */
    call_send_json(call, HTTP_OK, reply);
    return true;
}

/* There are no slots to choose from; front ends ask only how many are busy. */
bool serve_slots(struct call *call)
{
    struct server *server = call->server;
    json_t *slots = json_array(), *running = json_array();
    roster_visit(&server->roster, list_if_running, running);
    for (uint32_t i = 0; i < server->parallel; i++)
        json_array_append_new(slots, json_pack("{sI sI sb sO*}", "id", (json_int_t)i, "n_ctx",
                                               (json_int_t)sluice_context_tokens(server->model), "is_processing",
                                               i < json_array_size(running), "request", json_array_get(running, i)));
    json_decref(running);
    call_send_json(call, HTTP_OK, slots);
    return true;
}
