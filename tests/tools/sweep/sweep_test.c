/* sweep, and what plan says about drives, as a user meets them. */
#include <criterion/criterion.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/format/paths.h"
#include "io/text_file.h"
#include "tests/support/models.h"
#include "tests/support/runs.h"

static struct error error;
static struct path model, out;

static void set_up(void)
{
    cr_assert_eq(mkdir(scratch_path("own").text, 0777), 0);
    model = synth_model("qwen3moe", "Q4_K", "own/a<b>&\"c\",\xff.gguf", 1);
    out = scratch_path("new/results");
}

TestSuite(sweep, .init = set_up);

#define HERE "--gpu", "off", "-t", "1", "--state-dir", scratch_path("state").text
#define SWEEP(...) SLUICE("sweep", model.text, HERE, "--out", out.text, "-n", "6", "--time", "1000", __VA_ARGS__)

static char *written(const char *name)
{
    static char *text;
    size_t size;
    free(text);
    ASSERT_OK(file_read_all(scratch_path("new/results/%s", name).text, MIB, &text, &size, &error));
    return text;
}

/* A field of the item for that share, in a list of one series of sweep.json. */
static double field_at(size_t series, const char *list, double share, const char *field)
{
    json_t *root = json_loads(written("sweep.json"), 0, NULL);
    json_t *items = json_object_get(json_array_get(json_object_get(root, "series"), series), list);
    double number = -1;
    for (size_t i = 0; i < json_array_size(items); i++)
        if (json_number_value(json_object_get(json_array_get(items, i), "cache_share")) == share)
            number = json_number_value(json_object_get(json_array_get(items, i), field));
    json_decref(root);
    cr_assert_geq(number, 0, "There is no %s point at %g", list, share);
    return number;
}

Test(sweep, the_replay_hits_what_the_pager_hit_and_goes_beyond_the_cache)
{
    struct outcome outcome = SWEEP("--cache", "50%", "--sizes", "50%, 25%", "--policies", "layer-lru,lru", "--json");
    cr_assert_eq(json_field(outcome, "points_left_out"), 0);
    for (size_t series = 0; series < 2; series++) {
        for (int quarters = 1; quarters <= 2; quarters++)
            cr_assert_float_eq(field_at(series, "measured", quarters / 4.0, "hit_rate"),
                               field_at(series, "predicted", quarters / 4.0, "hit_rate"), 0.03);
        cr_assert_lt(field_at(series, "measured", 0.25, "hit_rate"), field_at(series, "measured", 0.5, "hit_rate"));
        cr_assert_eq(field_at(series, "predicted", 1, "hit_rate"), 1);
    }
}

Test(sweep, names_stay_text_in_the_files)
{
    struct outcome outcome = SWEEP("--sizes", "0%,100%", "--repeat", "2");
    cr_assert_eq(outcome.exit_status, 0, "%s", outcome.err);
    ASSERT_SAYS(outcome.out, "predicted");
    const char *svg = written("sweep.svg");
    ASSERT_SAYS(svg, "a&#60;b&#62;&#38;&#34;c&#34;,?.gguf");
    cr_assert_eq(count_of(svg, "class='measured'"), 2);
    const char *csv = written("sweep.csv");
    ASSERT_SAYS(csv, "a<b>&\"\"c\"\",");
}

Test(sweep, a_drive_far_slower_than_computing_gets_a_logarithmic_plot)
{
    struct outcome outcome = SWEEP("--sizes", "100%", "--drive", scratch_path("own@20M").text);
    cr_assert_eq(outcome.exit_status, 0, "%s", outcome.err);
    if (field_at(0, "predicted", 1, "ceiling_tok_s") < 21 * field_at(0, "predicted", 0, "decode_tok_s"))
        cr_skip_test("this build computes too slowly to leave the drive far behind");
    const char *svg = written("sweep.svg");
    ASSERT_SAYS(svg, "(logarithmic scale)");
    cr_assert_eq(count_of(svg, "nan") + count_of(svg, "inf"), 0);
}

Test(sweep, sets_of_capped_drives_are_compared_and_called_emulated)
{
    cr_assert_eq(mkdir(scratch_path("copy").text, 0777), 0);
    cr_assert_eq(link(model.text, scratch_path("copy/%s", strrchr(model.text, '/') + 1).text), 0);
    struct outcome outcome = SWEEP("--sizes", "25%", "--drive", scratch_path("own@300M").text, "--drive",
                                   scratch_path("copy@300M").text, "--drive-set", "1", "--drive-set", "0,1");
    ASSERT_SAYS(outcome.out, "emulated by rate caps");
    ASSERT_SAYS(outcome.out, "reuse on drives 0+1");
    cr_assert_eq(field_at(0, "measured", 0.25, "hit_rate"), field_at(1, "measured", 0.25, "hit_rate"),
                 "every point gets the same tokens");
}

Test(sweep, what_cannot_be_done_is_refused_with_a_cure)
{
    static const char *const cases[][3] = {
        {"--sizes", "10%,80%", "the largest that does is 50%"},
        {"--sizes", "10%,,5%", "such as 2%,10%,8G"},
        {"--policies", "belady", "any of reuse"},
        {"--drive-set", "0,1", "from 0 to 0"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct outcome outcome = SWEEP("--cache", "50%", cases[i][0], cases[i][1]);
        ASSERT_SAYS(outcome.err, cases[i][2]);
        cr_assert_neq(outcome.exit_status, 0);
    }
    cr_assert_neq(access(out.text, F_OK), 0);
    out = scratch_file("file", "", 0);
    struct outcome outcome = SWEEP("--json");
    ASSERT_SAYS(outcome.err, "Choose another --out");
}

Test(sweep, split_shards_are_warned_of_and_make_no_set_alone)
{
    model = synth_model("qwen3moe", "Q4_K", "own/m.gguf", 2);
    cr_assert_eq(mkdir(scratch_path("far").text, 0777), 0);
    cr_assert_eq(rename(scratch_path("own/m-00002-of-00002.gguf").text, scratch_path("far/m-00002-of-00002.gguf").text),
                 0);
    struct path far = scratch_path("far@100M");
    struct outcome outcome = SLUICE("plan", model.text, HERE, "--drive", far.text);
    ASSERT_SAYS(outcome.out, "gains little");
    outcome = SWEEP("--drive", far.text, "--drive-set", "0");
    ASSERT_SAYS(outcome.err, "does not hold all of");
}

Test(sweep, plan_predicts_for_a_known_drive_and_names_the_limit)
{
    struct outcome outcome = SLUICE("plan", model.text, HERE, "--cache", "5%");
    ASSERT_SAYS(outcome.out, "Run `sluice drives`");
    outcome = SLUICE("plan", model.text, HERE, "--cache", "5%", "--drive", scratch_path("own@1M").text, "--json");
    cr_assert_float_eq(json_field(outcome, "predicted.here.drive_bytes_s"), MIB, 10);
    ASSERT_SAYS(strstr(outcome.out, "\"here\""), "\"drive\"");
}

/* The signal follows the first point's log line. Under the cap, the points without a cache take seconds each. */
Test(sweep, ctrl_c_keeps_the_finished_points)
{
    const char *script =
        "mkfifo \"$0\"; { grep -q 'Point 1 of' && kill -INT $$; cat >/dev/null; } <\"$0\" & exec \"$@\" 2>\"$0\"";
    struct outcome outcome =
        run_program((const char *[]){"/bin/sh", "-c", script, scratch_path("log").text, build_path("sluice").text,
                                     "sweep", model.text, HERE, "--out", out.text, "-n", "40", "--sizes",
                                     "0%,0.1%,0.2%,100%", "--drive", scratch_path("own@20M").text, NULL},
                    NULL);
    cr_assert_eq(outcome.exit_status, 130);
    cr_assert_eq(field_at(0, "measured", 1, "hit_rate"), 1);
    const char *json = written("sweep.json");
    ASSERT_SAYS(json, "\"interrupted\": true");
}

Test(sweep, drafts_are_labelled_and_counted_and_leave_the_curve_alone)
{
    struct outcome outcome;
    UNTIL_CALM (field_at(0, "measured", 0.25, "drafted_tokens") > 0)
        outcome = SLUICE("sweep", model.text, HERE, "--out", out.text, "-n", "40", "--warmup", "0", "--time", "2",
                         "--sizes", "25%", "--acceptance", "1");
    ASSERT_SAYS(outcome.out, "simulated drafts, not in the curves");
    ASSERT_SAYS(outcome.out, "B    100.0% ");
    cr_assert_eq(field_at(0, "measured", 0.25, "acceptance_rate"), 1);
    cr_assert_float_eq(field_at(0, "predicted", 0.25, "decode_tok_s") / field_at(0, "predicted", 0.25, "unaided_tok_s"),
                       1, 1e-6);
    struct file_path cells = path_format(",%.0f,1,", field_at(0, "measured", 0.25, "read_bytes_per_token"));
    double replayed_hit_rate = field_at(0, "predicted", 0.25, "hit_rate");
    const char *csv = written("sweep.csv");
    ASSERT_SAYS(csv, cells.text);

    outcome = SLUICE("sweep", model.text, HERE, "--out", out.text, "-n", "40", "--warmup", "0", "--sizes", "25%");
    cr_assert_eq(outcome.exit_status, 0);
    cr_assert_eq(field_at(0, "predicted", 0.25, "hit_rate"), replayed_hit_rate, "the real tokens' routing is replayed");
}
