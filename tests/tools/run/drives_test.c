/* Several drives, the census, prefetch and the tools that watch them: none changes a bit. */
#include <criterion/criterion.h>
#include <jansson.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/text_file.h"
#include "tests/support/models.h"
#include "tests/support/runs.h"

static struct error error;
static struct path model, state;
static struct short_text expected;

#define RUN_HERE(...) RUN(model.text, "--gpu", "off", "--state-dir", state.text, __VA_ARGS__)

static void write_model(void)
{
    cr_assert(mkdir(scratch_path("own").text, 0777) == 0 && mkdir(scratch_path("other").text, 0777) == 0);
    model = synth_model("qwen3moe", "Q4_K", "own/m.gguf", 2);
    state = scratch_path("state");
    expected =
        logits_hash(RUN(model.text, "--gpu", "off", "--state-dir", scratch_path("unused").text, "--prefetch", "off"));
}

TestSuite(paging, .init = write_model);

static struct outcome same_bits_in(struct outcome outcome)
{
    struct short_text hash = logits_hash(outcome);
    cr_assert_str_eq(hash.text, expected.text);
    return outcome;
}

static struct path shard(const char *folder, int number)
{
    return scratch_path("%s/m-%05d-of-00002.gguf", folder, number);
}

Test(paging, no_policy_pin_or_prefetch_changes_a_bit)
{
    static const char *const policies[] = {"reuse", "layer-lru", "lru"};
    ASSERT_SAYS(same_bits_in(RUN_HERE("--cache", "20%", "--pin", "5%")).err, "--pin is skipped");
    for (size_t i = 0; i < COUNT_OF(policies); i++) {
        same_bits_in(RUN_HERE("--cache", "20%", "--policy", policies[i], "--prefetch", "off"));
        struct outcome pinned = same_bits_in(RUN_HERE("--cache", "20%", "--policy", policies[i], "--pin", "5%"));
        cr_assert_eq(count_of(pinned.err, "skipped"), 0, "the earlier runs have left a census");
    }
    ASSERT_SAYS(RUN_HERE("--cache", "20%", "--pin", "30%").err, "--pin asks for");
}

Test(paging, a_capped_copy_shares_the_reads)
{
    for (int number = 1; number <= 2; number++)
        cr_assert(link(shard("own", number).text, shard("other", number).text) == 0);
    struct outcome outcome = same_bits_in(RUN_HERE("--cache", "5%", "--stats", "--drive", scratch_path("own@400M").text,
                                                   "--drive", scratch_path("other@400M").text));
    ASSERT_SAYS(outcome.err, "drive 1 (");
    cr_assert_eq(count_of(outcome.err, "MiB read; "), 2, "%s", outcome.err);

    outcome = same_bits_in(RUN_HERE("--stats", "--drive", scratch_path("other").text));
    ASSERT_SAYS(outcome.err, "count as one drive");
    cr_assert_eq(count_of(outcome.err, "drive 1 ("), 0);
}

Test(paging, shards_may_lie_on_different_drives)
{
    cr_assert(rename(shard("own", 2).text, shard("other", 2).text) == 0);
    cr_assert_eq(RUN_HERE("--cache", "5%").exit_status, 1);
    same_bits_in(RUN_HERE("--cache", "5%", "--drive", scratch_path("other@1G").text));
}

Test(paging, drives_finds_shards_on_different_drives)
{
    cr_assert(rename(shard("own", 2).text, shard("other", 2).text) == 0);
    cr_assert(truncate(scratch_file("other/large", "", 0).text, (off_t)MIB) == 0);
    struct outcome survey = SLUICE("drives", model.text, "--drive", scratch_path("other@1G").text, "--time", "0.1",
                                   "--state-dir", state.text, "--json");
    cr_assert_gt(json_field(survey, "read_bytes_per_token"), 0);
}

Test(paging, a_folder_without_this_model_is_refused)
{
    ASSERT_SAYS(RUN_HERE("--drive", scratch_path("other@1G").text).err, "holds none of the model's files");
    struct outcome twin =
        SLUICE("synth", "qwen3moe", "--seed", "2", "--shards", "2", "--out", scratch_path("other/m.gguf").text);
    cr_assert_eq(twin.exit_status, 0, "%s", twin.err);
    ASSERT_SAYS(RUN_HERE("--drive", scratch_path("other@1G").text).err, "their contents differ");
    cr_assert(truncate(shard("other", 1).text, (off_t)MIB) == 0);
    ASSERT_SAYS(RUN_HERE("--drive", scratch_path("other@1G").text).err, "the copy did not finish");
}

Test(paging, runs_feed_the_census_and_benchmarks_leave_it)
{
    const char *show[] = {NULL, "census", model.text, "--state-dir", state.text, "--json", NULL};
    struct path sluice = build_path("sluice");
    show[0] = sluice.text;
    same_bits_in(RUN_HERE("--cache", "5%"));
    struct outcome before = run_program(show, NULL);
    cr_assert_gt(json_field(before, "tokens"), 80);
    struct outcome bench = SLUICE("bench", model.text, "--gpu", "off", "--state-dir", state.text, "--census", "warm",
                                  "-n", "5", "--warmup", "0", "--prefill", "0");
    cr_assert_eq(bench.exit_status, 0, "%s", bench.err);
    struct outcome after = run_program(show, NULL);
    cr_assert_str_eq(before.out, after.out);
}

Test(paging, a_recording_replays_and_drives_a_benchmark)
{
    struct path trace = scratch_path("routing.trace.gz");
    same_bits_in(RUN_HERE("--record", trace.text));
    struct outcome replayed = SLUICE("replay", trace.text, "--cache", "100%", "--json");
    cr_assert_eq(json_field(replayed, "scored_tokens"), 7);

#define BENCH(...)                                                                                               \
    SLUICE("bench", model.text, "--gpu", "off", "--json", "--cache", "10%", "--routing", trace.text, "-n", "60", \
           "--warmup", "20", "--prefill", "0", __VA_ARGS__)
    struct outcome blind = BENCH("--precision", "0"), guessing = BENCH("--precision", "0.9", "--seed", "2");
    cr_assert_eq(json_field(blind, "hit_rate"), json_field(guessing, "hit_rate"), "other tokens, the same routing");
    cr_assert_eq(json_field(blind, "wasted_bytes_per_token"), 0);
    cr_assert_eq(RUN_HERE("--record", model.text).exit_status, 2);
    same_bits_in(RUN_HERE("--cache", "5%"));
}

Test(paging, a_timeline_is_json_with_computing_and_reads)
{
    struct path path = scratch_path("timeline.json");
    same_bits_in(RUN_HERE("--cache", "5%", "--timeline", path.text));
    char *text;
    size_t size;
    ASSERT_OK(file_read_all(path.text, 64 * MIB, &text, &size, &error));
    json_t *events = json_loads(text, 0, NULL);
    cr_assert(json_is_array(events));
    cr_assert_eq(count_of(text, "\"name\":\"layer\""), 8 * 4);
    cr_assert(count_of(text, "\"ph\":\"b\"") > 100 && count_of(text, "\"ph\":\"b\"") == count_of(text, "\"ph\":\"e\""));
    json_decref(events);
    free(text);
}
