/* sluice perplexity: how well a model predicts a text, and how far its predictions are from those of a saved run. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "engine/scoring.h"
#include "io/log.h"
#include "io/units.h"
#include "tools/interrupt.h"
#include "tools/load.h"
#include "tools/perplexity/figures.h"
#include "tools/perplexity/saved_run.h"
#include "tools/report.h"

struct job {
    const struct arguments *arguments;
    sluice_model *model;
    struct chunks chunks;
    struct run_reader reader;
    struct run_writer writer;
    float *weights;
    struct digest digest; /* the saved one, and then this run's */
    struct figures figures;
    uint64_t loaded_bytes; /* read before the first token */
    char label[64];        /* of the progress */
};

static status check_save(const struct arguments *arguments, struct error *error)
{
    if (arguments->save && strcmp(arguments->save, "-") == 0)
        return MISUSE(error, "--save cannot write to standard output. Name a file.");
    struct stat a, b;
    if (arguments->save && arguments->against && stat(arguments->save, &a) == 0 && stat(arguments->against, &b) == 0 &&
        a.st_dev == b.st_dev && a.st_ino == b.st_ino)
        return MISUSE(error, "--save would overwrite %s, which --against reads. Name another file.", arguments->save);
    return OK;
}

static status choose_chunks(struct job *job, struct error *error)
{
    const struct arguments *arguments = job->arguments;
    struct chunks *chunks = &job->chunks;
    uint32_t most_count = arguments->chunks == UNSET ? UINT32_MAX : (uint32_t)arguments->chunks;
    TRY(chunks_read(job->model, arguments->file, (uint32_t)arguments->chunk_tokens, most_count, chunks, error));
    if (arguments->against)
        TRY(run_reader_open(&job->reader, arguments->against, chunks, error));
    if (arguments->against && job->reader.chunk_count < chunks->count) {
        chunks->count = job->reader.chunk_count;
        log_line("The saved run ends after chunk %u, and so will this one.", chunks->count);
    } else if (arguments->chunks > chunks->count) {
        log_line("--chunks is cut to the text's %u.", chunks->count);
    }
    return OK;
}

/* The plan was made before the text was read, and so is made again. */
static status take_memory(struct job *job, struct error *error)
{
    size_t size = job->chunks.vocabulary_size;
    size_t compared_count = job->arguments->against ? (size_t)job->chunks.count * chunks_scored(&job->chunks) : 0;
    sluice_options options = options_from(job->arguments);
    options.reserved_bytes = size * (sizeof *job->weights + sizeof *job->digest.likely) +
                             2 * compared_count * sizeof(float); /* qsort() may take a copy */
    TRY(scoring_plan(job->model, options, job->chunks.length, error));
    job->weights = calloc(size, sizeof *job->weights);
    job->digest.likely = calloc(size, sizeof *job->digest.likely);
    job->figures.divergences = compared_count ? calloc(compared_count, sizeof(float)) : NULL;
    bool has_all = job->weights && job->digest.likely && (job->figures.divergences || !compared_count);
    return has_all ? OK : FAIL_NO_MEMORY(error);
}

/* Everything that can be refused is, before the model is loaded. */
static status prepare(struct job *job, struct error *error)
{
    const struct arguments *arguments = job->arguments;
    TRY(check_save(arguments, error));
    TRY(open_model(arguments, SLUICE_CENSUS_READ, &job->model, error));
    TRY(choose_chunks(job, error));
    TRY(take_memory(job, error));
    interrupt_hold(); /* or Ctrl-C would leave the temporary file behind */
    if (arguments->save)
        TRY(run_writer_open(&job->writer, arguments->save, &job->chunks, error));
    return load_model(job->model, error);
}

static status score_token(void *context, const float *logits, struct error *error)
{
    struct job *job = context;
    const struct arguments *arguments = job->arguments;
    TRY(interrupt_check(error));
    uint32_t token = (uint32_t)chunks_scored_token(&job->chunks, job->figures.loss.count);
    struct forecast forecast = forecast_make(logits, job->chunks.vocabulary_size, job->weights);
    if (arguments->against)
        TRY(run_reader_next(&job->reader, &job->digest, error));
    figures_add(&job->figures, &forecast, token, arguments->against ? &job->digest : NULL);
    snprintf(job->label, sizeof job->label, "Perplexity %.5g so far", figures_perplexity(&job->figures));
    if (!arguments->save)
        return OK;
    forecast_digest(&forecast, token, &job->digest);
    return run_writer_add(&job->writer, &job->digest, error);
}

static status score(struct job *job, struct error *error)
{
    const struct chunks *chunks = &job->chunks;
    struct scoring scoring = {
        chunks->tokens, chunks->count, chunks->length, chunks_context(chunks), {score_token, job}};
    job->loaded_bytes = sluice_get_stats(job->model).read_bytes;
    struct progress progress = progress_begin(job->label, PROGRESS_TOKENS, 0);
    status result = scoring_run(job->model, &scoring, &(sluice_watcher){watch_progress, &progress}, error);
    progress_end(&progress);
    return result;
}

static status report(struct job *job, bool is_whole, struct error *error)
{
    uint64_t token_count = job->figures.loss.count, chunk_count = divide_up(token_count, chunks_scored(&job->chunks));
    sluice_stats stats = sluice_get_stats(job->model);
    uint64_t fed_count = (uint64_t)job->chunks.count * (job->chunks.length - 1);
    uint64_t bytes_per_token = (stats.read_bytes - job->loaded_bytes) / fed_count;
    if (!job->arguments->json) {
        printf("Scored         %" PRIu64 " tokens, in %" PRIu64 " chunk%s of %u%s\n", token_count, chunk_count,
               chunk_count == 1 ? "" : "s", job->chunks.length, is_whole ? "" : " (stopped early)");
        figures_print(&job->figures);
        if (is_whole)
            printf("Read           %s for each token\n", size_text(bytes_per_token).text);
        return OK;
    }
    json_t *object = figures_describe(&job->figures);
    /* clang-format off */
    json_t *more = json_pack("{sI sI si sb sI so sI}",
        "scored_tokens", (json_int_t)token_count,
        "chunks", (json_int_t)chunk_count,
        "chunk_tokens", job->chunks.length,
        "complete", is_whole,
        "read_bytes", (json_int_t)stats.read_bytes,
        "read_bytes_per_token", is_whole ? json_integer((json_int_t)bytes_per_token) : json_null(),
        "peak_rss_bytes", (json_int_t)stats.peak_rss_bytes);
    /* clang-format on */
    if (json_object_update_new(object, more) == 0)
        return print_json(object, error);
    json_decref(object);
    return FAIL_NO_MEMORY(error);
}

/* Hours may have gone into the figures, so neither Ctrl-C nor a full disk loses them. */
static status measure(struct job *job, struct error *error)
{
    TRY(prepare(job, error));
    status result = score(job, error);
    bool is_whole = result == OK, has_figures = job->figures.loss.count > 0;
    if (is_whole && job->arguments->save)
        result = run_writer_finish(&job->writer, error);
    if (result == CANCELLED)
        error_set(error, "Interrupted%s.%s", has_figures ? "" : " before any token was scored",
                  job->arguments->save ? " The run is not saved; --chunks makes a shorter one." : "");
    if (has_figures && (result == OK || result == CANCELLED || job->writer.failure))
        TRY(report(job, is_whole, error));
    return result;
}

status perplexity_command(const struct arguments *arguments, struct error *error)
{
    struct job job = {.arguments = arguments, .label = "Scoring"};
    status result = measure(&job, error);
    run_writer_close(&job.writer);
    run_reader_close(&job.reader);
    free(job.figures.divergences);
    free(job.digest.likely);
    free(job.weights);
    free(job.chunks.tokens);
    sluice_close(job.model);
    return result;
}
