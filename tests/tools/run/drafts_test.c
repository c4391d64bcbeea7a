/* Drafts in run and bench, as a user meets them. */
#include <criterion/criterion.h>

#include "engine/format/paths.h"
#include "tests/support/models.h"
#include "tests/support/runs.h"

static struct path model;

static void write_model(void)
{
    model = synth_model("qwen3moe", "Q4_K", "m.gguf", 1);
}

TestSuite(drafts, .init = write_model);

#define STEADY "--gpu", "off", "-t", "1", "--drive", scratch_path(".@300M").text
#define UNCACHED "--cache", "0", "--prefetch", "off"
#define BENCH(...) SLUICE("bench", model.text, STEADY, "--warmup", "0", "-n", "40", "--prefill", "0", __VA_ARGS__)

/* Negative penalties make the model echo itself. */
static struct outcome run_echoing(const char *spec)
{
    return SLUICE("run", model.text, "--raw", "--json", "--stats", STEADY, "--temp", "0", "--ignore-eos", "-n", "40",
                  "-p", "a", "--presence-penalty", "-2", "--frequency-penalty", "-2", UNCACHED, "--spec", spec);
}

Test(drafts, run_reports_them_and_counts_its_figures_by_tokens)
{
    struct outcome runs[2] = {run_echoing("off")};
    UNTIL_CALM (json_field(runs[1], "accepted_tokens") > 10)
        runs[1] = run_echoing("ngram");
    cr_assert_str_eq(logits_hash(runs[0]).text, logits_hash(runs[1]).text);
    cr_assert(json_field(runs[0], "drafted_tokens") == 0 && !strstr(runs[0].err, "drafts:"));
    double accepted = json_field(runs[1], "accepted_tokens"), drafted = json_field(runs[1], "drafted_tokens");
    cr_assert_gt(accepted, 0);
    cr_assert_float_eq(json_field(runs[1], "acceptance_rate"), accepted / drafted, 1e-5);
    ASSERT_SAYS(runs[1].err, path_format("drafts: ngram; %.0f of %.0f accepted", accepted, drafted).text);
    double bytes = json_field(runs[1], "read_bytes_per_token");
    cr_assert_lt(bytes, json_field(runs[0], "read_bytes_per_token"));
    ASSERT_SAYS(runs[1].err, path_format("waiting; %s read", size_text((uint64_t)bytes).text).text);
}

Test(drafts, bench_has_none_unless_asked_and_then_no_bounds)
{
    struct outcome outcome = BENCH("--json", "--draft-max", "3");
    ASSERT_SAYS(outcome.out, "\"drafts\": \"none\"");
    ASSERT_SAYS(outcome.err, "Skipped --draft-max");
    outcome = BENCH("--acceptance", "0");
    ASSERT_SAYS(outcome.out, "over 40 tokens");
    ASSERT_SAYS(outcome.out, "Drafts    simulated; 0 of ");
    ASSERT_SAYS(outcome.out, "Bounds    left out");
    struct path ids = scratch_file("ids.txt", "1 2 3", 5);
    UNTIL_CALM (json_field(outcome, "drafted_tokens") > 0)
        outcome = BENCH("--json", "--spec", "ngram", "--token-file", ids.text);
    cr_assert(json_field(outcome, "acceptance_rate") == 1 && json_field(outcome, "decode_tokens") == 40);
    ASSERT_SAYS(outcome.out, "\"ceiling_tok_s\": null");
}

Test(drafts, right_ones_share_their_reads_and_wrong_ones_are_given_up)
{
    struct path trace = scratch_path("routing.trace");
    cr_assert_eq(json_field(BENCH("--json", "--record", trace.text, "--spec", "off"), "drafted_tokens"), 0);
    struct outcome off = BENCH("--json", "--routing", trace.text, UNCACHED), right;
    struct outcome wrong = BENCH("--json", "--routing", trace.text, UNCACHED, "--acceptance", "0");
    UNTIL_CALM (json_field(right, "accepted_tokens") > 20)
        right = BENCH("--json", "--routing", trace.text, UNCACHED, "--acceptance", "1");
    cr_assert_lt(json_field(right, "read_bytes_per_token"), json_field(off, "read_bytes_per_token"));
    cr_assert_geq(json_field(wrong, "read_bytes_per_token"), json_field(off, "read_bytes_per_token"));
    cr_assert(json_field(wrong, "drafted_tokens") < 10 && json_field(wrong, "accepted_tokens") == 0, "%s", wrong.out);
    cr_assert(json_field(right, "hit_rate") > 0 && json_field(wrong, "hit_rate") == 0);
}

Test(drafts, bench_takes_recurrent_and_windowed_state_back_at_a_depth)
{
    for (const char *const *family = (const char *[]){"qwen35moe", "gpt-oss", NULL}; *family; family++) {
        model = synth_model(*family, NULL, path_format("%s.gguf", *family).text, 1);
        struct outcome outcome;
        UNTIL_CALM (json_field(outcome, "accepted_tokens") > 0)
            outcome = BENCH("--json", "--acceptance", "0.8", "--depth", "50", "--repeat", "2");
        cr_assert(json_field(outcome, "decode_tokens") == 40 && json_field(outcome, "accepted_tokens") > 0, "%s",
                  *family);
    }
}

Test(drafts, a_recording_has_none_and_refuses_to_be_given_any)
{
    struct path trace = scratch_path("routing.trace");
    struct outcome outcome = RUN(model.text, "--gpu", "off", "--record", trace.text);
    ASSERT_SAYS(outcome.out, "\"drafts\": \"none\"");
    static const char *const flags[][2] = {{"--spec", "auto"}, {"--draft", "small.gguf"}, {"--acceptance", "0"}};
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        outcome = i == 2 ? BENCH("--record", trace.text, flags[i][0], flags[i][1])
                         : RUN(model.text, "--record", trace.text, flags[i][0], flags[i][1]);
        cr_assert_eq(outcome.exit_status, 2);
        ASSERT_SAYS(outcome.err, path_format("turns drafts off. Leave out %s.", flags[i][0]).text);
    }
    outcome = BENCH("--acceptance", "0.5", "--spec", "mtp");
    ASSERT_SAYS(outcome.err, "in place of any others. Leave out --spec.");
}
