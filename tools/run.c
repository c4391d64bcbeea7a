/* sluice run: one answer to one prompt. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/clock.h"
#include "io/log.h"
#include "io/units.h"
#include "tools/drafts.h"
#include "tools/interrupt.h"
#include "tools/load.h"
#include "tools/report.h"
#include "tools/run/question.h"
#include "tools/watch.h"

static const double POLL_S = 0.02; /* between looks at Ctrl-C */

/* Text that is kept for --json. */
struct transcript {
    FILE *stream;
    char *bytes;
    size_t size;
};

struct run {
    const struct arguments *arguments;
    sluice_model *model;
    struct watch watch;
    sluice_scheduler *scheduler;
    sluice_request *request;
    uint64_t seed, start_ns;
    double load_s;

    json_t *tokens;
    struct transcript text, reasoning;
    FILE *open_line; /* the stream whose last line is yet to be ended */
    sluice_progress progress;
};

static status open_transcript(struct transcript *transcript, struct error *error)
{
    transcript->stream = open_memstream(&transcript->bytes, &transcript->size);
    return transcript->stream ? OK : FAIL_NO_MEMORY(error);
}

static json_t *transcript_string(const struct transcript *transcript)
{
    return fflush(transcript->stream) == 0 ? json_lenient_string(transcript->bytes, transcript->size) : NULL;
}

static void close_transcript(struct transcript *transcript)
{
    if (transcript->stream)
        fclose(transcript->stream);
    free(transcript->bytes);
}

/* All that can be refused before a weight is read. */
static status prepare(struct run *run, struct error *error)
{
    const struct arguments *arguments = run->arguments;
    if (!arguments->prompt && !arguments->file && isatty(STDIN_FILENO))
        return MISUSE(error, "run needs a prompt. Give -p TEXT or -f FILE, or pipe the text in.");
    sluice_ask ask;
    TRY(ask_from_arguments(arguments, &ask, error));
    run->seed = ask.sampling.seed;
    TRY(open_model_for_requests(arguments, 1, 0, &run->model, error));
    follow_advice(arguments, run->model, &ask.sampling);
    TRY(pose_question(arguments, run->model, ask, &run->request, error));
    size_t prompt_tokens = sluice_request_progress(run->request).prompt_tokens;
    bool leaves_no_room = prompt_tokens == sluice_context_tokens(run->model);
    TRY(API(sluice_check_length(run->model, prompt_tokens + leaves_no_room, OUTER(error))));
    TRY(watch_open(&run->watch, arguments, run->model, error));
    run->watch.prompt_tokens_left = prompt_tokens;
    TRY(open_transcript(&run->text, error));
    TRY(open_transcript(&run->reasoning, error));
    run->tokens = json_array();
    return run->tokens ? OK : FAIL_NO_MEMORY(error);
}

static void end_line(struct run *run)
{
    if (run->open_line)
        fputc('\n', run->open_line);
    run->open_line = NULL;
}

static status show(struct run *run, const sluice_event *event, struct error *error)
{
    if (event->kind == SLUICE_EVENT_TOKEN && run->arguments->json &&
        json_array_append_new(run->tokens, json_integer(event->token.token)) != 0)
        return FAIL_NO_MEMORY(error);
    if (event->kind != SLUICE_EVENT_TEXT && event->kind != SLUICE_EVENT_REASONING)
        return OK;
    bool is_text = event->kind == SLUICE_EVENT_TEXT;
    if (run->arguments->json) {
        fwrite(event->text.bytes, 1, event->text.size, is_text ? run->text.stream : run->reasoning.stream);
        return OK;
    }
    FILE *stream = is_text ? stdout : stderr;
    if (stream != run->open_line)
        end_line(run);
    run->open_line = stream;
    fwrite(event->text.bytes, 1, event->text.size, stream);
    if (is_text && fflush(stdout) != 0)
        return FAIL(error, "Cannot write to standard output: %s. Check the disk or the program that it goes to.",
                    strerror(errno));
    return OK;
}

static status await_first_event(struct run *run, sluice_event *event, struct error *error)
{
    struct progress progress = progress_begin("Reading the prompt", PROGRESS_TOKENS, 0);
    status result;
    while ((result = API(sluice_request_next(run->request, POLL_S, event, OUTER(error)))) == OK &&
           event->kind == SLUICE_EVENT_NONE && (result = interrupt_check(error)) == OK) {
        sluice_progress now = sluice_request_progress(run->request);
        progress_update(&progress, now.prefilled_tokens, now.prompt_tokens);
    }
    progress_end(&progress);
    return result;
}

static status follow_answer(struct run *run, sluice_event *event, struct progress *progress, struct error *error)
{
    const struct arguments *arguments = run->arguments;
    while (event->kind != SLUICE_EVENT_END) {
        TRY(show(run, event, error));
        if (arguments->json && arguments->token_count != UNSET)
            progress_update(progress, json_array_size(run->tokens), (uint64_t)arguments->token_count);
        TRY(API(sluice_request_next(run->request, 0, event, OUTER(error))));
        /* What has been generated is shown first. */
        if (event->kind == SLUICE_EVENT_NONE || event->kind == SLUICE_EVENT_TOKEN)
            TRY(interrupt_check(error));
        if (event->kind == SLUICE_EVENT_NONE)
            TRY(API(sluice_request_next(run->request, POLL_S, event, OUTER(error))));
    }
    return OK;
}

static status generate(struct run *run, struct error *error)
{
    TRY(load_model(run->model, error));
    watch_start(&run->watch);
    TRY(API(sluice_scheduler_start(run->model, NULL, &run->scheduler, OUTER(error))));
    run->load_s = seconds_since(run->start_ns);
    TRY(API(sluice_request_start(run->request, run->scheduler, OUTER(error))));
    sluice_event event;
    TRY(await_first_event(run, &event, error));

    struct progress progress = progress_begin("Generating", PROGRESS_TOKENS, 0);
    status result = follow_answer(run, &event, &progress, error);
    progress_end(&progress);
    end_line(run);
    run->progress = sluice_request_progress(run->request);
    return result;
}

/* The first token comes from the prompt's pass, and an end token is decoded like any other. */
static size_t decoded_count(const sluice_progress *progress)
{
    return left_after(progress->output_tokens + (progress->finish == SLUICE_FINISH_END), 1);
}

/* Of decoding, if there was any: a prompt finds the cache cold. */
static double hit_rate(const sluice_progress *progress, sluice_stats stats)
{
    return hit_rate_between(decoded_count(progress) ? progress->after_prefill : (sluice_stats){0}, stats);
}

static const char *stop_name(const sluice_progress *progress)
{
    if (progress->finish == SLUICE_FINISH_LIMIT)
        return "limit";
    return progress->finish == SLUICE_FINISH_CONTEXT ? "context" : "end";
}

static json_t *describe(const struct run *run, bool is_interrupted, sluice_stats stats)
{
    const sluice_progress *progress = &run->progress;
    char hash[17];
    snprintf(hash, sizeof hash, "%016" PRIx64, progress->logits_hash);
    uint64_t decode_bytes = decoded_count(progress) ? stats.read_bytes - progress->after_prefill.read_bytes : 0;
    /* clang-format off */
    json_t *object = json_pack("{so so sO ss ss sI sI sf sf sf sf sf sI sI sI ss}",
        "text", transcript_string(&run->text),
        "reasoning", transcript_string(&run->reasoning),
        "tokens", run->tokens,
        "logits_hash", hash,
        "stop", is_interrupted ? "interrupt" : stop_name(progress),
        "seed", (json_int_t)run->seed,
        "prompt_tokens", (json_int_t)progress->prompt_tokens,
        "prefill_tok_s", rate_of(progress->prompt_tokens, progress->prefill_s),
        "decode_tok_s", rate_of((double)decoded_count(progress), progress->decode_s),
        "load_s", run->load_s,
        "first_token_s", run->load_s + progress->queued_s + progress->prefill_s,
        "hit_rate", hit_rate(progress, stats),
        "read_bytes_per_token", (json_int_t)(decode_bytes / MAX(decoded_count(progress), 1)),
        "read_bytes", (json_int_t)stats.read_bytes,
        "peak_rss_bytes", (json_int_t)stats.peak_rss_bytes,
        "drafts", sluice_get_layout(run->model).drafts);
    /* clang-format on */
    return json_with_tally(object, (struct tally){progress->drafted_tokens, progress->accepted_tokens});
}

static status report(const struct run *run, bool is_interrupted, struct error *error)
{
    const sluice_progress *progress = &run->progress;
    sluice_stats stats = sluice_get_stats(run->model);
    fflush(stdout);
    if (progress->finish == SLUICE_FINISH_CONTEXT)
        log_line("The context of %u tokens is full; --ctx sets its size.", sluice_context_tokens(run->model));
    watch_log_stats(&run->watch, progress->after_prefill, stats, decoded_count(progress), progress->decode_s);
    log_line("prompt %s at %.1f tok/s; answer %s at %.2f tok/s; hit rate %.1f%%; %.2f GB read",
             count_text(progress->prompt_tokens, "token").text, rate_of(progress->prompt_tokens, progress->prefill_s),
             count_text(progress->output_tokens, "token").text,
             rate_of((double)decoded_count(progress), progress->decode_s), 100 * hit_rate(progress, stats),
             (double)stats.read_bytes * 1e-9);
    return run->arguments->json ? print_json(describe(run, is_interrupted, stats), error) : OK;
}

status run_command(const struct arguments *arguments, struct error *error)
{
    struct run run = {.arguments = arguments, .start_ns = clock_ns()};
    status result = prepare(&run, error);
    if (result == OK)
        result = generate(&run, error);
    if (run.request)
        sluice_request_free(run.request);
    if (run.scheduler)
        sluice_scheduler_stop(run.scheduler);
    bool has_answer = run.progress.phase >= SLUICE_DECODING && (result == OK || result == CANCELLED);
    if (has_answer && report(&run, result == CANCELLED, error) != OK)
        result = FAILED;
    result = watch_close(&run.watch, result, error);
    json_decref(run.tokens);
    close_transcript(&run.text);
    close_transcript(&run.reasoning);
    sluice_close(run.model);
    return result;
}
