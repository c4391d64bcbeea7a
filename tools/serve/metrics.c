/* How the server is doing, in Prometheus's text format. */
#include <inttypes.h>
#include <string.h>

#include "tools/drafts.h"
#include "tools/report.h"
#include "tools/serve/routes.h"

static void declare(struct spool *page, const char *name, const char *help)
{
    spool_print(page, "# HELP sluice_%s %s\n# TYPE sluice_%s %s\n", name, help, name,
                strstr(name, "_total") ? "counter" : "gauge");
}

static void add_labelled(struct spool *page, const char *name, const char *label, const char *text, double value)
{
    spool_print(page, "sluice_%s{%s=\"", name, label);
    for (; *text; text++) {
        spool_add(page, "\\", strchr("\\\"\n", *text) != NULL);
        spool_add(page, *text == '\n' ? "n" : text, 1);
    }
    spool_print(page, "\"} %.15g\n", value);
}

static void add_plain(struct spool *page, const sluice_scheduler_status *now, const struct totals *totals)
{
    const struct {
        const char *name;
        double value;
        const char *help;
    } metrics[] = {
        {"ready", now->state == SLUICE_READY, "Whether the model is loaded."},
        {"requests_waiting", now->queued_count, "Requests in the queue."},
        {"requests_running", now->running_count, "Requests being computed."},
        {"requests_total", totals->request_count, "Requests that reached the queue and have ended."},
        {"requests_failed_total", totals->failed_count, "Those that ended with an error."},
        {"requests_abandoned_total", totals->abandoned_count, "Those whose client left."},
        {"prompt_tokens_total", totals->computed_tokens, "Their prompt tokens that were computed."},
        {"cached_tokens_total", totals->cached_tokens, "Their prompt tokens that were reused."},
        {"output_tokens_total", totals->output_tokens, "Tokens generated for them."},
        {"prefill_seconds_total", totals->prefill_s, "Their time in prefill."},
        {"decode_seconds_total", totals->decode_s, "Their time in decoding."},
        {"prefill_tokens_per_second", now->prefill_tok_s, "Lately, over all requests."},
        {"decode_tokens_per_second", now->decode_tok_s, "Lately, over all requests."},
        {"decoded_tokens_total", now->stats.decoded_tokens, "Tokens of answers that were computed, less wrong drafts."},
        {"decode_read_bytes_total", now->stats.decode_read_bytes, "Weights read meanwhile."},
        {"read_bytes_per_token", rate_of((double)now->stats.decode_read_bytes, (double)now->stats.decoded_tokens),
         "Weights read for a decoded token, since the start."},
        {"drafted_tokens_total", now->stats.drafted_tokens, "Drafts that were verified."},
        {"accepted_tokens_total", now->stats.accepted_tokens, "Drafts that were right."},
        {"acceptance_rate", acceptance_rate(tally_between((sluice_stats){0}, now->stats)),
         "The share of drafts that were right, since the start."},
        {"context_used_tokens", now->context_used_tokens, "Held by requests and prefixes."},
        {"prefix_ram_bytes", now->prefix_ram_bytes, "Prefixes in memory."},
        {"prefix_disk_bytes", now->prefix_disk_bytes, "Prefixes on disk."},
        {"expert_hits_total", now->stats.expert_hits, "Experts found in memory."},
        {"expert_misses_total", now->stats.expert_misses, "Experts that had to be read."},
        {"cached_expert_bytes", now->ram.cached_bytes + now->vram.cached_bytes, "Experts in RAM and VRAM."},
        {"read_bytes_total", now->stats.read_bytes, "Weights read from all drives."},
        {"peak_resident_bytes", now->stats.peak_rss_bytes, "The most memory that the process has held."},
    };
    for (size_t i = 0; i < COUNT_OF(metrics); i++) {
        declare(page, metrics[i].name, metrics[i].help);
        spool_print(page, "sluice_%s %.15g\n", metrics[i].name, metrics[i].value);
    }
}

bool serve_metrics(struct call *call)
{
    struct server *server = call->server;
    sluice_scheduler_status now = sluice_scheduler_get_status(server->scheduler, NULL);
    struct totals totals = roster_totals(&server->roster);
    struct spool page = {0};
    declare(&page, "context_tokens", "The most tokens of context.");
    add_labelled(&page, "context_tokens", "model", server->model_name, sluice_context_tokens(server->model));
    add_plain(&page, &now, &totals);
    declare(&page, "drive_read_bytes_total", "Weights read from a drive, numbered as in /status.");
    for (uint32_t d = 0; now.state == SLUICE_READY && d < sluice_get_layout(server->model).drive_count; d++)
        spool_print(&page, "sluice_drive_read_bytes_total{drive=\"%u\"} %" PRIu64 "\n", d,
                    sluice_get_drive_stats(server->model, d).read_bytes);
    call_send(call, HTTP_OK, "text/plain; version=0.0.4; charset=utf-8", &page);
    return true;
}
