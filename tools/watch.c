#include "tools/watch.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "io/clock.h"
#include "io/log.h"
#include "io/units.h"
#include "tools/drafts.h"
#include "tools/trace.h"

static bool are_one_file(const char *first, const char *second)
{
    struct stat a, b;
    return second && stat(first, &a) == 0 && stat(second, &b) == 0 && S_ISREG(a.st_mode) && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

/* A slip of the shell's completion must not cost a download. */
static status check_output(const struct arguments *arguments, const char *flag, const char *path, struct error *error)
{
    struct stat facts;
    bool is_weights = (strstr(path, ".gguf") || strstr(path, ".safetensors")) && stat(path, &facts) == 0 &&
                      facts.st_size > 64 * (off_t)KIB && !strstr(path, ".trace") && !strstr(path, ".json");
    if (is_weights || are_one_file(path, arguments->operand) || are_one_file(path, arguments->file) ||
        are_one_file(path, arguments->routing) || are_one_file(path, arguments->tokens_file))
        return MISUSE(error, "%s would overwrite %s, which is an input. Name another file.", flag, path);
    return OK;
}

static status open_timeline(struct watch *watch, uint32_t drive_count, struct error *error)
{
    const char *path = watch->arguments->timeline;
    if (are_one_file(path, watch->arguments->record))
        return MISUSE(error, "--timeline and --record both name %s. Give each a file of its own.", path);
    watch->timeline = fopen(path, "we");
    if (!watch->timeline)
        return FAIL(error, "Cannot write %s: %s. Name another file for --timeline.", path, strerror(errno));
    fputs("[{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":1,\"args\":{\"name\":\"compute\"}}", watch->timeline);
    for (uint32_t d = 0; d < drive_count; d++)
        fprintf(watch->timeline,
                ",\n{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":%u,\"args\":{\"name\":\"drive %u\"}}", d + 2, d);
    return OK;
}

status watch_open(struct watch *watch, const struct arguments *arguments, sluice_model *model, struct error *error)
{
    *watch = (struct watch){.arguments = arguments, .model = model, .origin_ns = clock_ns()};
    sluice_layout layout = sluice_get_layout(model);
    if (arguments->timeline)
        TRY(check_output(arguments, "--timeline", arguments->timeline, error));
    if (arguments->record) {
        if (layout.expert_count == 0)
            return MISUSE(error, "This model has no experts, so there is no routing to record. Leave --record out.");
        TRY(check_output(arguments, "--record", arguments->record, error));
        struct routing shape = {
            .layer_count = layout.layer_count, .expert_count = layout.expert_count, .top_k = layout.top_k};
        TRY(recorder_open(arguments->record, layout.name, &shape, &watch->recorder, error));
    }
    return arguments->timeline ? open_timeline(watch, layout.drive_count, error) : OK;
}

static void note_route(void *context, uint32_t layer, const uint32_t *choices, uint32_t token_count)
{
    struct watch *watch = context;
    if (layer == 0) {
        watch->pass_is_prompt = watch->is_prompt || watch->prompt_tokens_left > 0;
        watch->prompt_tokens_left = left_after(watch->prompt_tokens_left, token_count);
    }
    recorder_note(watch->recorder, layer, choices, token_count, watch->pass_is_prompt);
}

/* Chrome's trace events. Reads overlap, so they are pairs of asynchronous ones. One call of fprintf() is never torn. */
static void note_span(void *context, const sluice_span *span)
{
    struct watch *watch = context;
    double start_us = (double)(span->start_ns - watch->origin_ns) * 1e-3,
           end_us = (double)(span->end_ns - watch->origin_ns) * 1e-3;
    unsigned id = watch->span_count++;
    if (span->drive < 0)
        fprintf(
            watch->timeline,
            ",\n{\"ph\":\"X\",\"name\":\"%s\",\"pid\":1,\"tid\":1,\"ts\":%.3f,\"dur\":%.3f,\"args\":{\"layer\":%u}}",
            span->name, start_us, end_us - start_us, span->layer);
    else
        fprintf(watch->timeline,
                ",\n{\"ph\":\"b\",\"cat\":\"read\",\"name\":\"%s\",\"id\":%u,\"pid\":%d,\"ts\":%.3f,\"args\":{"
                "\"bytes\":%" PRIu64 "}}"
                ",\n{\"ph\":\"e\",\"cat\":\"read\",\"name\":\"%s\",\"id\":%u,\"pid\":%d,\"ts\":%.3f}",
                span->name, id, span->drive + 2, start_us, span->bytes, span->name, id, span->drive + 2, end_us);
}

void watch_start(struct watch *watch)
{
    sluice_observer observer = {watch->recorder ? note_route : NULL, watch->timeline ? note_span : NULL, watch};
    if (observer.route || observer.span || watch->arguments->stats)
        sluice_observe(watch->model, &observer);
}

static void log_drive(sluice_drive_stats drive, uint32_t number)
{
    char rate[48] = "rate unknown";
    if (drive.bytes_per_s > 0)
        snprintf(rate, sizeof rate, "%.2f GB/s while busy", drive.bytes_per_s * 1e-9);
    log_line("drive %u (%s%s%s): %s read; %s; latency %.2f ms (median), %.2f (90%%), %.2f (99%%)", number, drive.folder,
             drive.cap_bytes_per_s > 0 ? ", capped" : "", drive.dropped ? ", dropped" : "",
             size_text(drive.read_bytes).text, rate, (double)drive.latency_p50_ns * 1e-6,
             (double)drive.latency_p90_ns * 1e-6, (double)drive.latency_p99_ns * 1e-6);
}

void watch_log_stats(const struct watch *watch, sluice_stats before, sluice_stats after, size_t token_count,
                     double seconds)
{
    if (!watch->arguments->stats)
        return;
    if (token_count > 0) {
        double token_ms = seconds * 1e3 / (double)token_count;
        double wait_ms = (double)(after.wait_ns - before.wait_ns) * 1e-6 / (double)token_count;
        uint64_t miss_count = after.expert_misses - before.expert_misses;
        log_line("a token: %.1f ms, of which %.1f computing and %.1f waiting; %s read, of which %s wasted prefetch; "
                 "%.0f%% of misses were prefetched",
                 token_ms, token_ms - wait_ms, wait_ms,
                 size_text((after.read_bytes - before.read_bytes) / token_count).text,
                 size_text((after.wasted_bytes - before.wasted_bytes) / token_count).text,
                 100.0 * (double)(after.prefetched_misses - before.prefetched_misses) / (double)MAX(miss_count, 1));
    }
    if (strcmp(sluice_get_layout(watch->model).drafts, "none") != 0)
        log_line("drafts: %s", tally_text(watch->model, tally_between(before, after)).text);
    for (uint32_t d = 0; d < sluice_get_layout(watch->model).drive_count; d++)
        log_drive(sluice_get_drive_stats(watch->model, d), d);
}

status watch_close(struct watch *watch, status result, struct error *error)
{
    if (watch->model)
        sluice_observe(watch->model, NULL);
    struct error failure;
    status closed = recorder_close(watch->recorder, &failure);
    if (watch->timeline) {
        bool written = fputs("]\n", watch->timeline) >= 0 && !ferror(watch->timeline);
        if (fclose(watch->timeline) != 0 || !written)
            closed =
                FAIL(&failure, "Cannot finish %s: %s. Check the disk.", watch->arguments->timeline, strerror(errno));
    }
    *watch = (struct watch){0};
    if (result != OK || closed == OK)
        return result;
    *error = failure;
    return closed;
}
