/* --trunk on the command line. */
#include <criterion/criterion.h>
#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/models.h"
#include "tests/support/runs.h"
#include "tests/support/served.h"
#include "tests/support/terminal.h"

static struct path model, state;

#define FLAGS "--gpu", "off", "-t", "2", "--state-dir", state.text
#define TIGHT FLAGS, "-c", "128", "--ram", "60M"

static void write_small_model(void)
{
    model = synth_model("deepseek2", "FP8", "model", 2);
    state = scratch_path("state");
}

/* A trunk of 56 MiB. */
static void write_large_model(void)
{
    skip_if_sanitized("the sanitizer's own memory is outside any plan");
    model = scratch_path("model.gguf");
    state = scratch_path("state");
    struct outcome outcome =
        SLUICE("synth", "granitemoe", "--preset", "granite-3.1-1b-a400m", "--layers", "4", "--experts", "8", "--vocab",
               "16384", "--type", "F16", "--expert-type", "Q4_K", "--out", model.text);
    cr_assert_eq(outcome.exit_status, 0, "%s", outcome.err);
}

TestSuite(choosing, .init = write_small_model);
TestSuite(paging, .init = write_large_model);

/* The only one in that folder, or an empty path. */
static struct path trunk_in(const char *folder)
{
    glob_t found;
    struct path path = {""};
    if (glob(scratch_path("%s/*.trunk", folder).text, 0, NULL, &found) == 0 && found.gl_pathc == 1)
        snprintf(path.text, sizeof path.text, "%s", found.gl_pathv[0]);
    globfree(&found);
    return path;
}

static bool agree(struct outcome a, struct outcome b)
{
    return strcmp(logits_hash(a).text, logits_hash(b).text) == 0;
}

Test(choosing, a_choice_is_remembered_and_named_and_can_be_taken_back)
{
    struct outcome exact = RUN(model.text, FLAGS), lossy = RUN(model.text, FLAGS, "--trunk", "q6");
    cr_assert(!agree(exact, lossy) && !strstr(exact.err, "--trunk"));
    struct outcome again = RUN(model.text, FLAGS, "--cache", "0", "--batch", "5");
    ASSERT_SAYS(again.err,
                "--trunk q6, as chosen earlier for this model, quantizes the trunk, which changes the output");
    cr_assert(agree(again, lossy) && !strstr(again.err, "Quantizing"));
    cr_assert(agree(RUN(model.text, FLAGS, "--trunk", "exact"), exact));
    cr_assert(agree(RUN(model.text, FLAGS), exact));
}

Test(choosing, a_benchmark_follows_a_choice_but_does_not_make_one)
{
    struct outcome bench =
        SLUICE("bench", model.text, FLAGS, "--trunk", "q4", "-n", "1", "--prefill", "0", "--warmup", "0");
    cr_assert(bench.exit_status == 0 && *trunk_in("state/trunks").text, "%s", bench.err);
    struct outcome plan = SLUICE("plan", model.text, FLAGS, "--json");
    ASSERT_SAYS(plan.out, "\"trunk\": \"exact\"");
    ASSERT_SAYS(plan.out, "\"recommended_trunk\": \"exact\"");
}

Test(choosing, a_named_folder_is_remembered_and_missed_when_it_is_gone)
{
    struct path folder = scratch_path("other drive/trunks");
    struct outcome first = RUN(model.text, FLAGS, "--trunk", "q4", "--trunk-dir", folder.text);
    cr_assert(agree(first, RUN(model.text, FLAGS)));
    cr_assert(*trunk_in("other drive/trunks").text && !*trunk_in("state/trunks").text);
    cr_assert(rename(folder.text, scratch_path("moved").text) == 0);
    struct outcome gone = RUN(model.text, FLAGS);
    cr_assert(gone.exit_status == 1 && strstr(gone.err, "is gone. Mount that drive"), "%s", gone.err);
    struct outcome found = RUN(model.text, FLAGS, "--trunk-dir", scratch_path("moved").text);
    cr_assert(agree(first, found) && !strstr(found.err, "Quantizing"));
    struct outcome refused = RUN(model.text, FLAGS, "--trunk-dir", scratch_file("file", "", 0).text);
    cr_assert(refused.exit_status == 1 && strstr(refused.err, "Name a folder that is writable"), "%s", refused.err);
}

Test(choosing, copies_that_place_made_still_serve)
{
    struct outcome before = RUN(model.text, FLAGS, "--trunk", "q4");
    struct path copies = scratch_path("copies@2G");
    struct outcome placed = SLUICE("place", model.text, "--state-dir", state.text, "--to",
                                   scratch_path("copies:4M").text, "--drive", copies.text);
    cr_assert_eq(placed.exit_status, 0, "%s", placed.err);
    cr_assert(agree(before, RUN(model.text, FLAGS, "--cache", "0", "--drive", copies.text)));
}

Test(serving, props_names_the_choice)
{
    cr_assert(mkdir(scratch_path("model").text, 0777) == 0);
    synth_model("llama", "BF16", "model/m.gguf", 1); /* in place of the usual one, whose trunk has four bits already */
    SERVE("--trunk", "q4");
    ASSERT_ANSWER(fetch("GET /props", "", NULL), 200, "\"trunk\":\"q4\"");
    served_stop(SIGTERM);
}

Test(paging, plan_compares_the_choices_and_writes_nothing)
{
    struct outcome plan = SLUICE("plan", model.text, TIGHT, "--trunk", "q8", "--json");
    ASSERT_SAYS(plan.out, "\"trunk\": \"q8\"");
    cr_assert_null(strstr(plan.out, "\"recommended_trunk\": \"exact\""));
    cr_assert_eq(json_field(plan, "trunk_bytes"), json_field(plan, "predicted.trunks.q8.trunk_bytes"));
    cr_assert_gt(json_field(plan, "predicted.trunks.exact.streamed_trunk_bytes"), 30 * MIB);
    cr_assert_gt(json_field(plan, "predicted.trunks.q4.decode_tok_s"),
                 json_field(plan, "predicted.trunks.exact.decode_tok_s"));
    plan = SLUICE("plan", model.text, TIGHT);
    ASSERT_SAYS(plan.out, "  recommended\n");
    cr_assert(access(state.text, F_OK) != 0);
}

Test(paging, run_advises_and_quantizes_within_ram_and_checks_what_stays_paged)
{
    struct outcome exact = RUN(model.text, TIGHT);
    ASSERT_SAYS(exact.err, "  recommended\n");
    ASSERT_SAYS(exact.err, "Going on with the exact trunk");
    struct outcome lossy = RUN(model.text, TIGHT, "--trunk", "q8", "--batch", "64");
    cr_assert(!strstr(lossy.err, "recommended") && !agree(exact, lossy) && agree(lossy, RUN(model.text, FLAGS)));
    cr_assert_leq(MAX(exact.peak_rss_bytes, lossy.peak_rss_bytes), 60 * MIB);
    cr_assert_gt(json_field(SLUICE("plan", model.text, TIGHT, "--json"), "ram.streamed_trunk_bytes"), 0);

    int fd = open(trunk_in("state/trunks").text, O_WRONLY | O_CLOEXEC);
    cr_assert(fd >= 0 && pwrite(fd, "damage", 6, 20 * MIB) == 6 && close(fd) == 0);
    struct outcome damaged = RUN(model.text, TIGHT);
    cr_assert(damaged.exit_status == 1 && !*damaged.out && strstr(damaged.err, "was dropped"), "%s", damaged.err);
}

Test(paging, a_terminal_is_asked_until_it_has_chosen)
{
    static struct terminal terminal;
    TERMINAL_START(&terminal, "run", model.text, TIGHT, "--raw", "-p", "1", "-n", "1");
    terminal_await(&terminal, "is recommended)? ");
    terminal_type(&terminal, "\n");
    cr_assert(terminal_finish(&terminal) == 0 && !strstr(terminal.screen, "Quantizing"), "%s", terminal.screen);

    TERMINAL_START(&terminal, "run", model.text, TIGHT, "--raw", "-p", "1", "-n", "1");
    terminal_await(&terminal, "is recommended)? ");
    terminal_type(&terminal, "q5\n");
    terminal_await(&terminal, "is recommended)? ");
    terminal_type(&terminal, " Q8  ");
    terminal_type(&terminal, scratch_path("typed folder \n").text);
    cr_assert(terminal_finish(&terminal) == 0 && *trunk_in("typed folder").text, "%s", terminal.screen);

    TERMINAL_START(&terminal, "run", model.text, TIGHT, "--raw", "-p", "1", "-n", "1");
    terminal_await(&terminal, "--trunk q8, as chosen earlier");
    cr_assert_eq(terminal_finish(&terminal), 0, "%s", terminal.screen);
}

Test(paging, ctrl_c_ends_a_servers_question)
{
    static struct terminal terminal;
    TERMINAL_START(&terminal, "serve", model.text, FLAGS, "--port", "0", "--parallel", "1", "-c", "128", "--ram",
                   "110M");
    terminal_await(&terminal, "is recommended)? ");
    terminal_type(&terminal, "\3");
    cr_assert_eq(terminal_finish(&terminal), 0, "%s", terminal.screen);
    ASSERT_SAYS(terminal.screen, "Stopping.");
}
