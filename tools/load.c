#include "tools/load.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "io/clock.h"
#include "io/host.h"
#include "io/log.h"
#include "io/text_file.h"
#include "io/units.h"
#include "tools/drafts.h"
#include "tools/interrupt.h"
#include "tools/options.h"
#include "tools/trunk_question.h"

static uint32_t or_default(int64_t value)
{
    return value == UNSET ? 0 : (uint32_t)value;
}

sluice_options options_from(const struct arguments *arguments)
{
    static const sluice_cache_limit limits[] = {
        [AMOUNT_UNSET] = SLUICE_CACHE_AUTO, [AMOUNT_BYTES] = SLUICE_CACHE_BYTES, [AMOUNT_SHARE] = SLUICE_CACHE_SHARE};
    return (sluice_options){
        .ram_bytes = arguments->ram_bytes,
        .vram_bytes = arguments->vram_bytes,
        .cache_limit = limits[arguments->cache.kind],
        .cache_bytes = arguments->cache.bytes,
        .cache_share = arguments->cache.share,
        .context_tokens = or_default(arguments->context),
        .batch_rows = or_default(arguments->batch),
        .thread_count = or_default(arguments->threads),
        .gpu = arguments->gpu,
        .io = arguments->io,
        .isa = arguments->isa,
        .kv = arguments->kv,
        .policy = arguments->policy,
        .prefetch = arguments->prefetch,
        .numa = arguments->numa,
        .pin_bytes = arguments->pin.bytes,
        .pin_share = arguments->pin.share,
        .drives = arguments->drives.items,
        .drive_count = arguments->drives.count,
        .trunk = arguments->trunk,
        .trunk_folder = arguments->trunk_dir,
        .spec = spec_from(arguments),
        .draft_path = arguments->draft,
        .draft_tokens = or_default(arguments->draft_tokens),
        .expert_top_p = arguments->expert_top_p,
        .prefer_cached = arguments->prefer_cached,
        .state_folder = arguments->state_dir,
        .chat_template_file = arguments->template_file,
        .parallel = or_default(arguments->parallel),
        .cluster = arguments->cluster,
    };
}

status open_model(const struct arguments *arguments, sluice_census_use census, sluice_model **model,
                  struct error *error)
{
    sluice_options options = options_from(arguments);
    options.census = census;
    TRY(check_draft_flags(arguments, error));
    return API(sluice_open(arguments->operand, &options, model, OUTER(error)));
}

status open_model_for_requests(const struct arguments *arguments, uint32_t parallel, uint64_t reserved_bytes,
                               sluice_model **model, struct error *error)
{
    sluice_options options = options_from(arguments);
    options.parallel = parallel;
    options.reserved_bytes = reserved_bytes;
    TRY(check_draft_flags(arguments, error));
    TRY(API(sluice_open(arguments->operand, &options, model, OUTER(error))));
    const char *recommended = sluice_advise_trunk(*model, &options);
    if (!recommended)
        return OK;
    struct trunk_answer answer;
    TRY(ask_for_trunk(recommended, &answer, &options, error));
    if (!options.trunk)
        return OK;
    sluice_close(*model);
    return API(sluice_open(arguments->operand, &options, model, OUTER(error)));
}

uint64_t fresh_seed(void)
{
    return scramble(clock_read_ns(CLOCK_REALTIME)) >> 33;
}

static sluice_sampling sampling_from(const struct arguments *arguments)
{
    bool penalises = arguments->repeat_last_n != 0;
    return (sluice_sampling){
        .repeat_penalty = penalises ? (float)arguments->repeat_penalty : 1,
        .presence_penalty = penalises ? (float)arguments->presence_penalty : 0,
        .frequency_penalty = penalises ? (float)arguments->frequency_penalty : 0,
        .penalty_window = or_default(arguments->repeat_last_n),
        .top_k = (uint32_t)arguments->top_k,
        .top_p = (float)arguments->top_p,
        .min_p = (float)arguments->min_p,
        .temperature = (float)arguments->temperature,
        .seed = arguments->seed != UNSET ? (uint64_t)arguments->seed : fresh_seed(),
    };
}

void follow_advice(const struct arguments *arguments, const sluice_model *model, sluice_sampling *sampling)
{
    sluice_sampling advised = sluice_advised_sampling(model, *sampling);
    if (!flag_was_given(arguments, "temp"))
        sampling->temperature = advised.temperature;
    if (!flag_was_given(arguments, "top-k"))
        sampling->top_k = advised.top_k;
    if (!flag_was_given(arguments, "top-p"))
        sampling->top_p = advised.top_p;
    if (!flag_was_given(arguments, "min-p"))
        sampling->min_p = advised.min_p;
    if (!flag_was_given(arguments, "repeat-penalty") && arguments->repeat_last_n != 0)
        sampling->repeat_penalty = advised.repeat_penalty;
    if (!flag_was_given(arguments, "repeat-last-n"))
        sampling->penalty_window = advised.penalty_window;
}

static bool is_word(const char *given, const char *word)
{
    return given && strcmp(given, word) == 0;
}

static const char *reasoning_from(const struct arguments *arguments)
{
    if (arguments->reasoning_budget == 0 || is_word(arguments->reasoning, "off"))
        return "none";
    return is_word(arguments->reasoning, "auto") ? NULL : arguments->reasoning;
}

static status check_template_variables(const char *text, struct error *error)
{
    json_t *variables = json_loads(text, JSON_ALLOW_NUL, NULL);
    bool is_object = json_is_object(variables);
    json_decref(variables);
    if (!is_object)
        return MISUSE(error,
                      "--chat-template-kwargs takes a JSON object, but got %.200s. Put it in single quotes, as in "
                      "'{\"enable_thinking\": false}'.",
                      text);
    return OK;
}

status scheduling_from_arguments(const struct arguments *arguments, sluice_scheduling *scheduling, struct error *error)
{
    if (arguments->prefix_disk.kind == AMOUNT_SHARE)
        return MISUSE(error, "--prefix-disk takes a size, such as 20G, and not a percentage.");
    *scheduling = (sluice_scheduling){
        .queue_limit = (uint32_t)MAX(arguments->queue, 0),
        .prefix_ram_bytes = arguments->prefix_ram_bytes,
        .prefix_disk_bytes = arguments->prefix_disk.bytes,
        .prefix_folder = arguments->prefix_dir,
    };
    return OK;
}

status ask_from_arguments(const struct arguments *arguments, sluice_ask *ask, struct error *error)
{
    *ask = (sluice_ask){
        .variables = arguments->template_variables,
        .reasoning = reasoning_from(arguments),
        .reasoning_budget = or_default(arguments->reasoning_budget),
        .reasoning_as_text = is_word(arguments->reasoning_format, "none"),
        .max_tokens = or_default(arguments->token_count),
        .prompt_only = arguments->token_count == 0,
        .ignore_end = arguments->ignore_eos,
        .sampling = sampling_from(arguments),
    };
    return ask->variables ? check_template_variables(ask->variables, error) : OK;
}

bool watch_progress(void *progress, uint64_t done, uint64_t total)
{
    if (progress)
        progress_update(progress, done, total);
    struct error unused;
    return interrupt_check(&unused) == OK;
}

status prepare_model(sluice_model *model, struct error *error)
{
    struct progress progress = progress_begin("Quantizing the trunk", PROGRESS_BYTES, UINT64_MAX);
    status result = API(sluice_prepare(model, &(sluice_watcher){watch_progress, &progress}, OUTER(error)));
    progress_end(&progress);
    return result;
}

status load_model(sluice_model *model, struct error *error)
{
    interrupt_hold(); /* from here on, so that a run can end with its figures */
    TRY(prepare_model(model, error));
    struct progress progress = progress_begin("Loading", PROGRESS_BYTES, 0);
    status result = API(sluice_load(model, &(sluice_watcher){watch_progress, &progress}, OUTER(error)));
    progress_end(&progress);
    return result;
}

status feed_prompt(sluice_sequence *sequence, const int32_t *tokens, size_t count, float *logits, struct error *error)
{
    struct progress progress = progress_begin("Reading the prompt", PROGRESS_TOKENS, 0);
    sluice_watcher watcher = {watch_progress, &progress};
    status result = API(sluice_sequence_feed(sequence, tokens, count, logits, &watcher, OUTER(error)));
    progress_end(&progress);
    return result;
}

status feed_token(sluice_sequence *sequence, int32_t token, float *logits, struct error *error)
{
    return API(
        sluice_sequence_feed(sequence, &token, 1, logits, &(sluice_watcher){watch_progress, NULL}, OUTER(error)));
}

/* If every line ends in CR LF, that is how the editor saves and not what the writer meant. */
static size_t undo_windows_line_ends(char *text, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (text[i] == '\n' && (i == 0 || text[i - 1] != '\r'))
            return size;
    size_t kept = 0;
    for (size_t i = 0; i < size; i++)
        if (text[i] != '\r' || text[i + 1] != '\n')
            text[kept++] = text[i];
    return kept;
}

status read_text_within_ram(const sluice_model *model, const char *path, char **text, size_t *size, struct error *error)
{
    enum { TOKENIZING_BYTES_PER_BYTE = 40 }; /* at worst: one endless word */
    sluice_stats stats = sluice_get_stats(model);
    uint64_t room_bytes = stats.ram_bytes - MIN(stats.ram_bytes, process_resident_bytes());
    uint64_t limit_bytes = MIN(room_bytes / TOKENIZING_BYTES_PER_BYTE, 64 * MIB);
    *size = 0;
    if (file_read_text(path, limit_bytes, text, size, error) == OK)
        return OK;
    if (*size > limit_bytes && limit_bytes < 64 * MIB)
        error_set(error,
                  "%s is larger than %s, the most text that can be tokenized within --ram. Shorten it, or raise --ram.",
                  path, size_text(limit_bytes).text);
    return FAILED;
}

status read_prompt_text(const sluice_model *model, const char *prompt, const char *path, char **text, size_t *size,
                        struct error *error)
{
    if (prompt) {
        *size = strlen(prompt);
        *text = strdup(prompt);
        return *text ? OK : FAIL_NO_MEMORY(error);
    }
    TRY(read_text_within_ram(model, path, text, size, error));
    size_t line = text_first_foreign_line(*text, *size);
    if (line)
        log_line("Warning: the text is not UTF-8 on line %zu. Save it as UTF-8.", line);
    *size = undo_windows_line_ends(*text, *size);
    return OK;
}

status read_prompt(const sluice_model *model, const char *prompt, const char *path, int32_t **tokens, size_t *count,
                   struct error *error)
{
    char *text;
    size_t size;
    TRY(read_prompt_text(model, prompt, path, &text, &size, error));
    status result =
        API(sluice_tokenize(model, text, size, SLUICE_ADD_BOS | SLUICE_PARSE_CONTROL, tokens, count, OUTER(error)));
    free(text);
    return result == OK && *count == 0 ? MISUSE(error, EMPTY_PROMPT) : result;
}

double hit_rate_between(sluice_stats before, sluice_stats after)
{
    uint64_t hits = after.expert_hits - before.expert_hits, misses = after.expert_misses - before.expert_misses;
    return misses ? (double)hits / (double)(hits + misses) : 1;
}
