/* sluice run: one answer to one prompt. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#include "io/clock.h"
#include "io/log.h"
#include "tools/load.h"
#include "tools/report.h"
#include "tools/watch.h"

struct run {
    const struct arguments *arguments;
    sluice_model *model;
    struct watch watch;
    sluice_sampler *sampler;
    sluice_sequence *sequence;
    float *logits;
    int32_t *prompt, *answer;
    size_t prompt_count, answer_count, step_count;

    uint64_t seed, logits_hash;
    const char *stop; /* why the answer ended; NULL until the prompt has been read */
    int write_failure;
    uint64_t start_ns;
    double load_s, prefill_s, first_token_s, decode_s;
    sluice_stats after_prefill;
};

static status create_sampler(struct run *run, struct error *error)
{
    const struct arguments *arguments = run->arguments;
    run->seed = arguments->seed != UNSET ? (uint64_t)arguments->seed : scramble(clock_read_ns(CLOCK_REALTIME)) >> 33;
    sluice_sampling sampling = {
        .repeat_penalty = (float)arguments->repeat_penalty,
        .presence_penalty = (float)arguments->presence_penalty,
        .frequency_penalty = (float)arguments->frequency_penalty,
        .penalty_window = (uint32_t)arguments->repeat_last_n,
        .top_k = (uint32_t)arguments->top_k,
        .top_p = (float)arguments->top_p,
        .min_p = (float)arguments->min_p,
        .temperature = (float)arguments->temperature,
        .seed = run->seed,
    };
    return API(sluice_sampler_create(run->model, &sampling, &run->sampler, OUTER(error)));
}

/* All that can be refused before a weight is read. */
static status prepare(struct run *run, struct error *error)
{
    const struct arguments *arguments = run->arguments;
    if (!arguments->prompt && !arguments->file && isatty(STDIN_FILENO))
        return MISUSE(error, "run needs a prompt. Give -p TEXT or -f FILE, or pipe the text in.");
    TRY(open_model(arguments, SLUICE_CENSUS_KEEP, &run->model, error));
    TRY(read_prompt(run->model, arguments->prompt, arguments->file ? arguments->file : "-", &run->prompt,
                    &run->prompt_count, error));
    TRY(API(sluice_check_length(run->model, run->prompt_count, OUTER(error))));
    TRY(watch_open(&run->watch, arguments, run->model, error));
    run->logits = calloc(sluice_vocabulary_size(run->model), sizeof *run->logits);
    run->answer = calloc((size_t)sluice_context_tokens(run->model) + 1, sizeof *run->answer);
    return run->logits && run->answer ? create_sampler(run, error) : FAIL_NO_MEMORY(error);
}

static void write_token(const struct run *run, int32_t token, FILE *stream)
{
    size_t size;
    const char *text = sluice_token_text(run->model, token, &size);
    fwrite(text, 1, size, stream);
}

/* Samples a token and shows it. Returns why the answer ends there, or NULL. */
static const char *emit(struct run *run)
{
    const struct arguments *arguments = run->arguments;
    size_t logits_bytes = sluice_vocabulary_size(run->model) * sizeof *run->logits;
    run->logits_hash = XXH3_64bits_withSeed(run->logits, logits_bytes, run->logits_hash);
    int32_t token = sluice_sample(run->sampler, run->sequence, run->logits);
    if (!arguments->ignore_eos && sluice_token_is_end(run->model, token))
        return "end";
    run->answer[run->answer_count++] = token;
    if (!arguments->json) {
        write_token(run, token, stdout);
        run->write_failure = fflush(stdout) == 0 ? 0 : errno;
        if (run->write_failure)
            return "output";
    }
    if ((int64_t)run->answer_count == arguments->token_count)
        return "limit";
    return sluice_sequence_length(run->sequence) == sluice_context_tokens(run->model) ? "context" : NULL;
}

static status decode(struct run *run, struct error *error)
{
    const struct arguments *arguments = run->arguments;
    bool shows_progress = arguments->json && arguments->token_count != UNSET;
    struct progress progress = progress_begin("Generating", PROGRESS_TOKENS, 0);
    uint64_t start_ns = clock_ns();
    status result = OK;
    run->stop = arguments->token_count == 0 ? "limit" : emit(run);
    while (!run->stop) {
        result = feed_token(run->sequence, run->answer[run->answer_count - 1], run->logits, error);
        run->stop = result == OK ? emit(run) : "interrupt";
        if (result != OK)
            break;
        run->step_count++;
        run->decode_s = seconds_since(start_ns);
        if (shows_progress)
            progress_update(&progress, run->answer_count, (uint64_t)arguments->token_count);
    }
    progress_end(&progress);
    if (run->write_failure)
        return FAIL(error, "Cannot write to standard output: %s. Check the disk or the program that it goes to.",
                    strerror(run->write_failure));
    if (!arguments->json && run->answer_count > 0)
        putchar('\n');
    return result;
}

static status generate(struct run *run, struct error *error)
{
    TRY(load_model(run->model, error));
    TRY(API(sluice_sequence_create(run->model, &run->sequence, OUTER(error))));
    run->load_s = seconds_since(run->start_ns);
    watch_start(&run->watch);
    run->watch.is_prompt = true;
    TRY(feed_prompt(run->sequence, run->prompt, run->prompt_count, run->logits, error));
    run->first_token_s = seconds_since(run->start_ns);
    run->prefill_s = run->first_token_s - run->load_s;
    run->after_prefill = sluice_get_stats(run->model);
    run->watch.is_prompt = false;
    return decode(run, error);
}

/* Of decoding, if there was any: a prompt finds the cache cold. */
static double hit_rate(const struct run *run, sluice_stats stats)
{
    return hit_rate_between(run->step_count ? run->after_prefill : (sluice_stats){0}, stats);
}

static json_t *describe(const struct run *run, sluice_stats stats)
{
    char *text = NULL, hash[17];
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    if (!stream)
        return NULL;
    json_t *tokens = json_array();
    for (size_t i = 0; i < run->answer_count; i++) {
        write_token(run, run->answer[i], stream);
        json_array_append_new(tokens, json_integer(run->answer[i]));
    }
    fclose(stream);
    snprintf(hash, sizeof hash, "%016" PRIx64, run->logits_hash);
    /* clang-format off */
    json_t *object = json_pack("{so so ss ss sI sI sf sf sf sf sf sI sI}",
        "text", json_lenient_string(text, size),
        "tokens", tokens,
        "logits_hash", hash,
        "stop", run->stop,
        "seed", (json_int_t)run->seed,
        "prompt_tokens", (json_int_t)run->prompt_count,
        "prefill_tok_s", rate_of((double)run->prompt_count, run->prefill_s),
        "decode_tok_s", rate_of((double)run->step_count, run->decode_s),
        "load_s", run->load_s,
        "first_token_s", run->first_token_s,
        "hit_rate", hit_rate(run, stats),
        "read_bytes", (json_int_t)stats.read_bytes,
        "peak_rss_bytes", (json_int_t)stats.peak_rss_bytes);
    /* clang-format on */
    free(text);
    return object;
}

static status report(const struct run *run, struct error *error)
{
    sluice_stats stats = sluice_get_stats(run->model);
    fflush(stdout);
    if (sluice_sequence_length(run->sequence) == sluice_context_tokens(run->model))
        log_line("The context of %u tokens is full; --ctx sets its size.", sluice_context_tokens(run->model));
    watch_log_stats(&run->watch, run->after_prefill, stats, run->step_count, run->decode_s);
    log_line("prompt %zu tokens at %.1f tok/s; answer %zu tokens at %.2f tok/s; hit rate %.1f%%; %.2f GB read",
             run->prompt_count, rate_of((double)run->prompt_count, run->prefill_s), run->answer_count,
             rate_of((double)run->step_count, run->decode_s), 100 * hit_rate(run, stats),
             (double)stats.read_bytes * 1e-9);
    return run->arguments->json ? print_json(describe(run, stats), error) : OK;
}

status run_command(const struct arguments *arguments, struct error *error)
{
    struct run run = {.arguments = arguments, .start_ns = clock_ns()};
    status result = prepare(&run, error);
    if (result == OK)
        result = generate(&run, error);
    if (result != FAILED && run.stop && report(&run, error) != OK)
        result = FAILED;
    result = watch_close(&run.watch, result, error);
    free(run.prompt);
    free(run.answer);
    free(run.logits);
    sluice_sampler_free(run.sampler);
    sluice_sequence_free(run.sequence);
    sluice_close(run.model);
    return result;
}
