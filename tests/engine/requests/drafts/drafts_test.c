/* A request's events and counts are those of --spec off, while its drafts are being accepted and rejected. */
#include "tests/engine/requests/scripted.h"

/* Every field of every event, and the counts at the end. */
static char *transcript_of(sluice_ask ask, int32_t *tokens, sluice_progress *progress)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    sluice_request *request = started(ask);
    for (sluice_event event = {0}; event.kind != SLUICE_EVENT_END;) {
        ASSERT_OK((status)sluice_request_next(request, INFINITY, &event, &error));
        if (event.kind == SLUICE_EVENT_TOKEN && tokens)
            *tokens++ = event.token.token;
        fprintf(out, "\n%d %s %.*s %d %a", event.kind, event.name ? event.name : "", (int)event.text.size,
                event.text.size ? event.text.bytes : "", event.token.token, event.token.logprob);
        for (uint32_t i = 0; i < event.alternative_count; i++)
            fprintf(out, " %d %a", event.alternatives[i].token, event.alternatives[i].logprob);
    }
    *progress = sluice_request_progress(request);
    fprintf(out, "\n%d %zu %u %u %llx", progress->finish, progress->stop_index, progress->output_tokens,
            progress->reasoning_tokens, (unsigned long long)progress->logits_hash);
    fclose(out);
    sluice_request_free(request);
    return text;
}

static struct side {
    sluice_model *model;
    sluice_scheduler *scheduler;
} plain, drafting;

static int32_t known[CONTEXT_TOKENS]; /* the answer without drafts, and beyond its end what an earlier one left */
static uint32_t wrong_period;

/* Also has the controller believe that drafts cost nothing, so that nothing depends on the clock. */
static int32_t draft_from_known(void *context, uint32_t position, float *probability)
{
    struct speculation *speculation = context;
    speculation->drafting = (struct drafting){.plain_s = 1e9, .plain_count = UINT32_MAX};
    speculation->drafting.dearness[DRAFT_LIMIT].weight = 1e9;
    speculation->proposal_chance = 1;
    speculation->odds[DRAFT_KINDS - 1] = odds_of(1);
    *probability = 1;
    size_t index = position - prompt_count;
    return (known[index] + (wrong_period && index % wrong_period == 0)) % TINY_VOCABULARY;
}

static struct side open_side(const char *path, const char *spec)
{
    struct side side = {.model = loaded_model(
                            path, (sluice_options){.context_tokens = CONTEXT_TOKENS, .thread_count = 1, .spec = spec})};
    struct speculation *speculation = &side.model->speculation;
    speculation->echoes = false;
    speculation->pretence = (struct pretence){draft_from_known, speculation};
    speculation->drafting = (struct drafting){.plain_s = 1e9, .plain_count = UINT32_MAX};
    ASSERT_OK((status)sluice_scheduler_start(side.model, NULL, &side.scheduler, &error));
    return side;
}

static void turn_to(struct side side)
{
    model = side.model;
    scheduler = side.scheduler;
}

static void open_sides(void)
{
    struct path path = synth_model("llama", NULL, "model.gguf", 1);
    plain = open_side(path.text, "off");
    drafting = open_side(path.text, "ngram");
}

static void close_sides(void)
{
    turn_to(plain);
    clean_up();
    turn_to(drafting);
    clean_up();
}

TestSuite(drafts, .init = open_sides, .fini = close_sides, .timeout = 120);

/* Once with drafts that are all right, so that the request ends within a run of them, and once with some wrong. */
static sluice_progress compare(const char *lines, sluice_ask ask, unsigned finish)
{
    sluice_progress progress;
    script = lines;
    turn_to(plain);
    char *expected = transcript_of(ask, known, &progress);
    cr_assert(progress.finish == finish && progress.drafted_tokens == 0, "finish %d", progress.finish);
    turn_to(drafting);
    for (wrong_period = 0; wrong_period <= 3; wrong_period += 3) {
        char *found = transcript_of(ask, NULL, &progress);
        cr_assert_str_eq(found, expected);
        cr_assert(progress.accepted_tokens > 0 && progress.drafted_tokens > progress.accepted_tokens,
                  "%u of %u were accepted", progress.accepted_tokens, progress.drafted_tokens);
        free(found);
    }
    free(expected);
    return progress;
}

Test(drafts, change_nothing_greedy_or_sampled_with_penalties_and_logprobs)
{
    static const sluice_sampling samplings[] = {
        {0},
        {.repeat_penalty = 1.5f, .presence_penalty = 1, .frequency_penalty = 1},
        {.temperature = 1, .seed = 3},
        {.temperature = 0.8f, .top_k = 4, .seed = 4, .repeat_penalty = 2, .penalty_window = 5},
    };
    sluice_ask ask = {.max_tokens = 22, .ignore_end = true, .wants_logprobs = true, .alternative_count = 3};
    for (size_t i = 0; i < COUNT_OF(samplings); i++) {
        ask.sampling = samplings[i];
        compare(NULL, ask, SLUICE_FINISH_LIMIT);
    }
}

Test(drafts, change_nothing_within_a_schema_or_a_required_call)
{
    const char *list = "{\"type\": \"array\", \"minItems\": 12, \"maxItems\": 12, \"items\": {\"enum\": [1, 2, 3, "
                       "\"a long word\"]}}";
    for (uint64_t seed = 0; seed < 2; seed++) {
        sluice_sampling sampling = {.temperature = 2, .seed = seed};
        compare(NULL, (sluice_ask){.schema = list, .reasoning = "none", .sampling = sampling}, SLUICE_FINISH_END);
        compare("<think>1 2 3 4 5 6 7 8 9",
                (sluice_ask){.tools = TOOLS,
                             .tool_choice = SLUICE_TOOLS_REQUIRED,
                             .tool_name = "heat",
                             .reasoning_budget = 8,
                             .sampling = sampling},
                SLUICE_FINISH_CALLS);
    }
}

/* The first request of each test leaves the whole line in `known`, so that drafts go on rightly past the end. */
Test(drafts, go_no_further_than_a_stop_or_the_limit)
{
    const char *line = "0123456789 0123456789";
    compare(line, (sluice_ask){0}, SLUICE_FINISH_END);
    compare(line, (sluice_ask){.stops = (sluice_text[]){{"x", 1}, {"678", 3}}, .stop_count = 2}, SLUICE_FINISH_STOP);
    cr_assert_eq(compare(line, (sluice_ask){.max_tokens = 6}, SLUICE_FINISH_LIMIT).output_tokens, 6);
}

Test(drafts, go_no_further_than_the_budget_for_reasoning)
{
    const char *line = "<think>0123456789 0123456789";
    uint32_t unbounded = compare(line, (sluice_ask){.max_tokens = 20}, SLUICE_FINISH_LIMIT).reasoning_tokens;
    sluice_ask ask = {.reasoning_budget = 6, .max_tokens = 20, .ignore_end = true};
    cr_assert(compare(line, ask, SLUICE_FINISH_LIMIT).reasoning_tokens < 10 && unbounded == 20);
}
