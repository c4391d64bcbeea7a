/* sluice bench: one measured point, beside the bounds that the drive and the processor set. */
#include <ctype.h>
#include <inttypes.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/clock.h"
#include "io/drive_probe.h"
#include "io/units.h"
#include "tools/bench/trial.h"
#include "tools/load.h"
#include "tools/report.h"

/* With the drive's probes, these add up to about ten seconds. */
#define PROBE_SECONDS_EACH 0.25
#define WARMUP_SECONDS 1.5
#define DECODE_SECONDS 3.0
#define RESIDENT_SECONDS 1.0
#define PREFILL_SECONDS 3.0

enum { WORKLOAD_TOKEN_LIMIT = 1 << 18 };

struct bench {
    const struct arguments *arguments;
    sluice_model *model;
    int32_t *tokens;
    size_t token_count;
    struct trial trial;

    double load_s, drive_bytes_per_s, prefill_s;
    uint32_t prefill_count;
    struct decoding warmup, decode, resident;
    struct bounds bounds;
};

static status parse_ids(struct bench *bench, const char *text, size_t size, struct error *error)
{
    const char *path = bench->arguments->tokens_file;
    bench->tokens = calloc(size / 2 + 1, sizeof *bench->tokens);
    if (!bench->tokens)
        return FAIL_NO_MEMORY(error);
    for (const char *at = text; (at += strspn(at, " \t\r\n")) < text + size;) {
        char *end;
        unsigned long id = strtoul(at, &end, 10);
        if (!isdigit((unsigned char)*at) || id >= sluice_vocabulary_size(bench->model))
            return FAIL(error,
                        "Item %zu of %s is no token of this model. Give numbers below %u, separated by white space.",
                        bench->token_count + 1, path, sluice_vocabulary_size(bench->model));
        bench->tokens[bench->token_count++] = (int32_t)id;
        at = end;
    }
    return bench->token_count ? OK
                              : FAIL(error, "%s is empty. Give token ids, as `sluice tokenize` prints them.", path);
}

static status read_workload(struct bench *bench, struct error *error)
{
    const struct arguments *arguments = bench->arguments;
    if (arguments->file)
        return read_prompt(bench->model, NULL, arguments->file, &bench->tokens, &bench->token_count, error);
    if (!arguments->tokens_file)
        return OK;
    char *text;
    size_t size;
    TRY(read_text_within_ram(bench->model, arguments->tokens_file, &text, &size, error));
    status result = parse_ids(bench, text, size, error);
    free(text);
    return result;
}

/* The plan has room for a prompt, not for a library. */
static void trim_workload(struct bench *bench)
{
    bench->token_count = MIN(bench->token_count, WORKLOAD_TOKEN_LIMIT);
    int32_t *trimmed = bench->token_count ? realloc(bench->tokens, bench->token_count * sizeof *trimmed) : NULL;
    bench->tokens = trimmed ? trimmed : bench->tokens;
    malloc_trim(0);
}

static status prepare(struct bench *bench, struct error *error)
{
    const struct arguments *arguments = bench->arguments;
    uint64_t start_ns = clock_ns();
    TRY(open_model(arguments, &bench->model, error));
    sluice_model *model = bench->model;
    TRY(read_workload(bench, error));
    trim_workload(bench);
    int64_t longest = MAX(MAX(arguments->token_count, arguments->warmup), MAX(arguments->prefill, 1));
    if (arguments->depth + longest > sluice_context_tokens(model))
        return FAIL(error,
                    "The benchmark would reach %" PRId64 " tokens, and the context has %u. Lower --depth, -n, --warmup "
                    "or --prefill, or raise --ctx.",
                    arguments->depth + longest, sluice_context_tokens(model));
    bench->load_s = seconds_since(start_ns);

    /* Before the cache takes the memory. */
    struct drive_rate best;
    TRY(drive_best_rate(model->drive, model->files, model->checkpoint->file_count, model->budget.ram.total_bytes / 2,
                        3 * PROBE_SECONDS_EACH, &best, error));
    bench->drive_bytes_per_s = best.bytes_per_s;

    start_ns = clock_ns();
    TRY(load_model(model, error));
    bench->load_s += seconds_since(start_ns);
    struct workload workload = {bench->tokens, bench->token_count, (uint64_t)arguments->seed};
    TRY(trial_begin(&bench->trial, model, workload, (uint32_t)arguments->depth, error));
    bool holds_all = MAX(model->budget.ram.cache_share, model->budget.vram.cache_share) == 1;
    return holds_all ? trial_fill_cache(&bench->trial, error) : OK;
}

/* 512 tokens, or fewer where that would take long. A batch computes several times as fast as single tokens. */
static uint32_t choose_prefill(const struct bench *bench, const struct decoding *compute)
{
    if (bench->arguments->prefill != UNSET)
        return (uint32_t)bench->arguments->prefill;
    double token_s = compute->step_count ? (compute->trunk_s + compute->experts_s) / compute->step_count / 4 : 0;
    uint32_t count = 512;
    while (count > 8 && count * token_s > PREFILL_SECONDS)
        count /= 2;
    return MIN(count, sluice_context_tokens(bench->model) - bench->trial.depth);
}

static status measure(struct bench *bench, struct error *error)
{
    const struct arguments *arguments = bench->arguments;
    struct trial *trial = &bench->trial;
    TRY(trial_decode(trial, (struct stint){"Warming up", arguments->warmup, WARMUP_SECONDS}, false, &bench->warmup,
                     error));
    TRY(trial_decode(trial, (struct stint){"Decoding", arguments->token_count, DECODE_SECONDS}, false, &bench->decode,
                     error));
    if (bench->decode.hit_rate < 1)
        TRY(trial_decode(trial, (struct stint){"", UNSET, RESIDENT_SECONDS}, true, &bench->resident, error));
    const struct decoding *compute = bench->resident.step_count ? &bench->resident : &bench->decode;
    bench->bounds = trial_bounds(trial, &bench->decode, compute, bench->drive_bytes_per_s);

    bench->prefill_count = choose_prefill(bench, compute);
    return bench->prefill_count ? trial_prefill(trial, bench->prefill_count, &bench->prefill_s, error) : OK;
}

static uint64_t read_bytes_per_token(const struct decoding *decoding)
{
    return decoding->read_bytes / MAX(decoding->step_count, 1);
}

static void print_text(const struct bench *bench)
{
    const struct decoding *decode = &bench->decode;
    double decode_tok_s = rate_of(decode->step_count, decode->seconds);
    printf("Setup     %s; %s reads; cache of %.1f%% of the experts; %s\n", bench->model->backend->name,
           bench->model->drive->name, 100 * bench->model->budget.ram.cache_share,
           bench->token_count ? "your tokens" : "random tokens");
    printf("Load      %.2f s; peak memory %s\n", bench->load_s,
           size_text(sluice_get_stats(bench->model).peak_rss_bytes).text);
    printf("Drive     %.2f GB/s at best\n", bench->drive_bytes_per_s * 1e-9);
    if (bench->prefill_count)
        printf("Prefill   %.1f tok/s over %u tokens\n", rate_of(bench->prefill_count, bench->prefill_s),
               bench->prefill_count);
    if (decode->step_count == 0)
        return;
    printf("Decode    %.2f tok/s over %u tokens; hit rate %.1f%%; %s read for each\n", decode_tok_s, decode->step_count,
           100 * decode->hit_rate, size_text(read_bytes_per_token(decode)).text);
    printf("Bounds    %.0f%% of the unaided bound (%.2f tok/s); %.0f%% of the ceiling (%.2f tok/s)\n",
           100 * decode_tok_s / bench->bounds.unaided_tok_s, bench->bounds.unaided_tok_s,
           100 * decode_tok_s / bench->bounds.ceiling_tok_s, bench->bounds.ceiling_tok_s);
    if (decode->hit_rate < 1 && bench->resident.step_count == 0)
        printf("          (the cache is too small to time computing alone, so it was timed between the reads)\n");
}

static json_t *describe(const struct bench *bench)
{
    const struct decoding *decode = &bench->decode;
    sluice_stats stats = sluice_get_stats(bench->model);
    /* clang-format off */
    return json_pack("{sf si sf si sf sI sf sf sb sf sf sI sI sf ss ss}",
        "prefill_tok_s", rate_of(bench->prefill_count, bench->prefill_s),
        "prefill_tokens", bench->prefill_count,
        "decode_tok_s", rate_of(decode->step_count, decode->seconds),
        "decode_tokens", decode->step_count,
        "hit_rate", decode->hit_rate,
        "read_bytes_per_token", (json_int_t)read_bytes_per_token(decode),
        "ceiling_tok_s", bench->bounds.ceiling_tok_s,
        "unaided_tok_s", bench->bounds.unaided_tok_s,
        "compute_timed_alone", decode->hit_rate == 1 || bench->resident.step_count > 0,
        "drive_bytes_s", bench->drive_bytes_per_s,
        "load_s", bench->load_s,
        "read_bytes", (json_int_t)stats.read_bytes,
        "peak_rss_bytes", (json_int_t)stats.peak_rss_bytes,
        "cache_share", bench->model->budget.ram.cache_share,
        "backend", bench->model->backend->name,
        "io", bench->model->drive->name);
    /* clang-format on */
}

status bench_command(const struct arguments *arguments, struct error *error)
{
    struct bench bench = {.arguments = arguments};
    status result = prepare(&bench, error);
    if (result == OK)
        result = measure(&bench, error);
    if (result == OK && arguments->json)
        result = print_json(describe(&bench), error);
    else if (result == OK)
        print_text(&bench);
    free(bench.warmup.missed_bytes);
    free(bench.decode.missed_bytes);
    free(bench.resident.missed_bytes);
    free(bench.tokens);
    trial_end(&bench.trial);
    sluice_close(bench.model);
    return result;
}
