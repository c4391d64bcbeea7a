/* sluice bench: one measured point, beside the bounds that the drive and the processor set. */
#include <stdio.h>
#include <stdlib.h>

#include "io/units.h"
#include "tools/bench/speculating.h"
#include "tools/report.h"
#include "tools/watch.h"

/* With the drive's probes, these add up to about ten seconds. */
#define WARMUP_SECONDS 1.5
#define DECODE_SECONDS 3.0
#define RESIDENT_SECONDS 1.0
#define PREFILL_SECONDS 3.0

struct bench {
    const struct arguments *arguments;
    struct trial trial;
    struct watch watch;

    double prefill_s;
    uint32_t prefill_count;
    uint64_t prefill_read_bytes, prefill_sent_bytes;
    struct decoding warmup, repeats[REPEAT_MOST], resident; /* the repeats are sorted by speed */
    const struct decoding *decode;                          /* the median */
    struct bounds bounds;                                   /* see has_bounds() */
};

/* They hold for one machine's steps without drafts. */
static bool has_bounds(const struct bench *bench)
{
    return !trial_speculates(&bench->trial) && !bench->trial.model->cluster;
}

/* 512 tokens, or fewer where that would take long. A batch computes several times as fast as single tokens. */
static uint32_t choose_prefill(const struct bench *bench, const struct decoding *compute)
{
    if (bench->arguments->prefill != UNSET)
        return (uint32_t)bench->arguments->prefill;
    double token_s = compute->token_count ? (compute->trunk_s + compute->experts_s) / compute->token_count / 4 : 0;
    uint32_t count = 512;
    while (count > 8 && count * token_s > PREFILL_SECONDS)
        count /= 2;
    return MIN(count, sluice_context_tokens(bench->trial.model) - bench->trial.depth);
}

static int slowest_first(const void *left, const void *right)
{
    double a = decoding_tok_s(left), b = decoding_tok_s(right);
    return (a > b) - (a < b);
}

static status measure_decoding(struct bench *bench, struct error *error)
{
    const struct arguments *arguments = bench->arguments;
    struct trial *trial = &bench->trial;
    TRY(trial_decode(trial, (struct stint){"Warming up", arguments->warmup, WARMUP_SECONDS}, GAIT_ASKED, &bench->warmup,
                     error));
    for (int64_t r = 0; r < arguments->repeat; r++)
        TRY(trial_decode(trial, (struct stint){"Decoding", arguments->token_count, DECODE_SECONDS}, GAIT_ASKED,
                         &bench->repeats[r], error));
    qsort(bench->repeats, (size_t)arguments->repeat, sizeof *bench->repeats, slowest_first);
    bench->decode = &bench->repeats[(arguments->repeat - 1) / 2];
    watch_log_stats(&bench->watch, bench->decode->before, bench->decode->after, bench->decode->token_count,
                    bench->decode->seconds);
    return OK;
}

static status measure(struct bench *bench, struct error *error)
{
    struct trial *trial = &bench->trial;
    TRY(trial_open(trial, bench->arguments, error));
    TRY(watch_open(&bench->watch, bench->arguments, trial->model, error));
    TRY(trial_load(trial, error));
    TRY(trial_stock_cache(trial, error));
    watch_start(&bench->watch);
    TRY(measure_decoding(bench, error));

    sluice_observe(trial->model, NULL); /* made-up routing is nothing to record */
    if (bench->decode->hit_rate < 1 && has_bounds(bench))
        TRY(trial_decode(trial, (struct stint){"", UNSET, RESIDENT_SECONDS}, GAIT_RESIDENT, &bench->resident, error));
    const struct decoding *compute = bench->resident.token_count ? &bench->resident : bench->decode;
    if (has_bounds(bench))
        bench->bounds = trial_bounds(trial, bench->decode, compute, trial_drive_rate(trial, UINT32_MAX));

    watch_start(&bench->watch);
    bench->watch.is_prompt = true;
    bench->prefill_count = choose_prefill(bench, compute);
    uint64_t read_bytes = model_counts(trial->model).read_bytes,
             sent_bytes = pager_stats(trial->model->pager).sent_bytes;
    if (bench->prefill_count)
        TRY(trial_prefill(trial, bench->prefill_count, &bench->prefill_s, error));
    bench->prefill_read_bytes = model_counts(trial->model).read_bytes - read_bytes;
    bench->prefill_sent_bytes = pager_stats(trial->model->pager).sent_bytes - sent_bytes;
    return OK;
}

static void print_text(const struct bench *bench)
{
    const sluice_model *model = bench->trial.model;
    const struct decoding *decode = bench->decode;
    double tok_s = decoding_tok_s(decode);
    printf("Setup     %s; %s reads; %s cache of %.1f%% of the experts; %s\n", processors_name(&model->processors).text,
           model->storage.mounts[0].drive->name, model->keeping.policy, 100 * model->budget.ram.cache_share,
           workload_name(&bench->trial.workload));
    printf("Load      %.2f s; peak memory %s\n", bench->trial.load_s,
           size_text(sluice_get_stats(model).peak_rss_bytes).text);
    printf("Drives    %u, giving %.2f GB/s at best%s\n", model->storage.mount_count,
           trial_drive_rate(&bench->trial, UINT32_MAX) * 1e-9,
           trial_is_emulated(&bench->trial) ? " (emulated by rate caps)" : "");
    if (model->cluster)
        printf("Ranks     %u; the lines above are rank 0's, and those below of all together\n",
               sluice_get_layout(model).rank_count);
    if (bench->prefill_count)
        printf("Prefill   %.1f tok/s over %s; %s read\n", rate_of(bench->prefill_count, bench->prefill_s),
               count_text(bench->prefill_count, "token").text, size_text(bench->prefill_read_bytes).text);
    if (decode->token_count == 0)
        return;
    printf("Decode    %.2f tok/s over %s; hit rate %.1f%%; %s read for each\n", tok_s,
           count_text(decode->token_count, "token").text, 100 * decode->hit_rate,
           size_text(decoding_bytes_per_token(decode)).text);
    if (bench->arguments->repeat > 1)
        printf("          (the median of %.2f to %.2f)\n", decoding_tok_s(bench->repeats),
               decoding_tok_s(&bench->repeats[bench->arguments->repeat - 1]));
    if (model->budget.card_count > 0)
        printf("          for each, %s crossed the bus and the CPU computed on %s of experts\n",
               size_text(decode->sent_bytes / decode->token_count).text,
               size_text(decode->cpu_expert_bytes / decode->token_count).text);
    if (trial_speculates(&bench->trial))
        printf("Drafts    %s\n", tally_text(model, decoding_tally(decode)).text);
    if (!has_bounds(bench)) {
        printf("Bounds    left out, as they hold for %s\n", model->cluster ? "one machine" : "steps without drafts");
        return;
    }
    printf("Bounds    %.0f%% of the unaided bound (%.2f tok/s); %.0f%% of the ceiling (%.2f tok/s)\n",
           100 * tok_s / bench->bounds.unaided_tok_s, bench->bounds.unaided_tok_s,
           100 * tok_s / bench->bounds.ceiling_tok_s, bench->bounds.ceiling_tok_s);
    if (decode->hit_rate < 1 && bench->resident.token_count == 0)
        printf("          (the cache is too small to time computing alone, so it was timed between the reads)\n");
}

/* The rates are those that the work was split by. */
static json_t *describe_sharing(const struct bench *bench)
{
    const struct split_rates *rates = &bench->trial.model->processors.all[card_processor(0)].rates;
    uint32_t token_count = MAX(bench->decode->token_count, 1);
    /* clang-format off */
    return json_pack("{sI sI sI sf sf sf}",
        "prefill_sent_bytes", (json_int_t)bench->prefill_sent_bytes,
        "sent_bytes_per_token", (json_int_t)(bench->decode->sent_bytes / token_count),
        "cpu_expert_bytes_per_token", (json_int_t)(bench->decode->cpu_expert_bytes / token_count),
        "bus_bytes_s", 1 / rates->bus_s,
        "card_bytes_s", 1 / rates->card.fetch_s,
        "cpu_bytes_s", 1 / rates->cpu.fetch_s);
    /* clang-format on */
}

static json_t *describe_bounds(const struct bench *bench)
{
    if (!has_bounds(bench))
        return json_pack("{sn sn}", "ceiling_tok_s", "unaided_tok_s");
    return json_pack("{sf sf sb}", "ceiling_tok_s", bench->bounds.ceiling_tok_s, "unaided_tok_s",
                     bench->bounds.unaided_tok_s, "compute_timed_alone",
                     bench->decode->hit_rate == 1 || bench->resident.token_count > 0);
}

static json_t *describe(const struct bench *bench)
{
    const sluice_model *model = bench->trial.model;
    const struct decoding *decode = bench->decode;
    sluice_stats stats = sluice_get_stats(model);
    uint64_t wasted_bytes = (decode->after.wasted_bytes - decode->before.wasted_bytes) / MAX(decode->token_count, 1);
    /* clang-format off */
    json_t *object = json_pack("{sf si sI sf si sf sI sI sf sb sf sI sI sf ss ss ss ss ss}",
        "prefill_tok_s", rate_of(bench->prefill_count, bench->prefill_s),
        "prefill_tokens", bench->prefill_count,
        "prefill_read_bytes", (json_int_t)bench->prefill_read_bytes,
        "decode_tok_s", decoding_tok_s(decode),
        "decode_tokens", decode->token_count,
        "hit_rate", decode->hit_rate,
        "read_bytes_per_token", (json_int_t)decoding_bytes_per_token(decode),
        "wasted_bytes_per_token", (json_int_t)wasted_bytes,
        "drive_bytes_s", trial_drive_rate(&bench->trial, UINT32_MAX),
        "emulated", trial_is_emulated(&bench->trial),
        "load_s", bench->trial.load_s,
        "read_bytes", (json_int_t)stats.read_bytes,
        "peak_rss_bytes", (json_int_t)stats.peak_rss_bytes,
        "cache_share", model->budget.ram.cache_share,
        "policy", model->keeping.policy,
        "kv", kv_type_infos[model->kv_type].name,
        "backend", processors_name(&model->processors).text,
        "io", model->storage.mounts[0].drive->name,
        "drafts", sluice_get_layout(model).drafts);
    /* clang-format on */
    json_object_update_new(object, describe_bounds(bench));
    if (model->budget.card_count > 0)
        json_object_update_new(object, describe_sharing(bench));
    if (model->cluster)
        json_object_set_new(object, "ranks", json_ranks(model));
    return json_with_tally(object, decoding_tally(decode));
}

status bench_command(const struct arguments *arguments, struct error *error)
{
    struct bench bench = {.arguments = arguments};
    status result = watch_close(&bench.watch, measure(&bench, error), error);
    if (result == OK && arguments->json)
        result = print_json(describe(&bench), error);
    else if (result == OK)
        print_text(&bench);
    decoding_free(&bench.warmup);
    for (size_t r = 0; r < REPEAT_MOST; r++)
        decoding_free(&bench.repeats[r]);
    decoding_free(&bench.resident);
    trial_end(&bench.trial);
    return result;
}
