/* sluice-mpi under a real mpirun. */
#include <criterion/criterion.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/models.h"
#include "tests/support/runs.h"

/* Open MPI leaks. */
static void set_up(void)
{
    if (access(build_path("sluice-mpi").text, X_OK) != 0)
        cr_skip_test("needs Open MPI: make mpi");
    setenv("ASAN_OPTIONS", "abort_on_error=1:detect_leaks=0", 1);
    setenv("MPI", build_path("sluice-mpi").text, 1);
    setenv("HERE", scratch_path(".").text, 1);
    setenv("SLUICE", build_path("sluice").text, 1);
    synth_model("qwen3moe", "Q4_K", "m.gguf", 2);
}

TestSuite(mpi, .init = set_up);

/* Runs one of the scripts in tests/tools/mpi/jobs, on a tiny model in two shards. */
static struct outcome job(const char *name, const char *argument)
{
    return run_program((const char *[]){source_path("tests/tools/mpi/jobs").text, name, argument, NULL}, NULL);
}

static struct short_text hash_alone(void)
{
    return logits_hash(job("alone", NULL));
}

Test(mpi, two_and_three_ranks_give_the_hash_of_one_process)
{
    struct short_text expected = hash_alone();
    cr_assert_str_eq(logits_hash(job("ranks", "2")).text, expected.text);
    struct outcome three = job("ranks", "3");
    cr_assert_str_eq(logits_hash(three).text, expected.text);
    cr_assert_eq(count_of(three.err, "% of the experts"), 3, "%s", three.err);
}

static double part_bytes(const char *folder)
{
    struct stat first, second;
    cr_assert(stat(scratch_path("%s/m-00001-of-00002.gguf.sluice-part", folder).text, &first) == 0 &&
              stat(scratch_path("%s/m-00002-of-00002.gguf.sluice-part", folder).text, &second) == 0);
    return (double)(first.st_size + second.st_size);
}

Test(mpi, members_need_only_the_shares_that_place_wrote)
{
    struct short_text expected = hash_alone();
    struct outcome placed = job("place", NULL);
    cr_assert_eq(placed.exit_status, 0, "%s", placed.err);
    cr_assert(part_bytes("second") < 12 * MIB && part_bytes("third") > MIB && part_bytes("third") <= 2 * MIB);
    cr_assert_str_eq(logits_hash(job("from_shares", NULL)).text, expected.text);

    scratch_remove("state"); /* the parts then tell the shares */
    struct outcome outcome = job("from_shares", NULL);
    cr_assert_str_eq(logits_hash(outcome).text, expected.text);
    cr_assert_null(strstr(outcome.err, "has 0%"), "%s", outcome.err);
}

Test(mpi, two_members_cannot_fill_one_folder)
{
    struct outcome outcome = job("place_alike", NULL);
    cr_assert_eq(outcome.exit_status, 1);
    ASSERT_SAYS(outcome.err, "each need a --to of their own");
    cr_assert_eq(rmdir(scratch_path("share").text), 0, "It is not empty");
}

Test(mpi, a_member_without_room_is_refused)
{
    struct outcome outcome = job("place_cramped", NULL);
    cr_assert_eq(outcome.exit_status, 1);
    ASSERT_SAYS(outcome.err, "too little for one expert of each layer");
}

Test(mpi, an_interrupted_place_says_how_to_resume)
{
    struct outcome outcome = job("place_interrupted", NULL);
    cr_assert_eq(outcome.exit_status, 130, "%s", outcome.err);
    ASSERT_SAYS(outcome.err, "The same command, without --redeal, resumes");
}

Test(mpi, a_run_without_some_parts_leaves_the_shares_for_place_to_complete)
{
    struct short_text expected = hash_alone();
    cr_assert_eq(job("place", NULL).exit_status, 0);
    double placed_bytes = part_bytes("second");
    scratch_remove("second/m-00002-of-00002.gguf.sluice-part");
    struct outcome outcome = job("from_shares", NULL);
    cr_assert_str_eq(logits_hash(outcome).text, expected.text);
    cr_assert_eq(count_of(outcome.err, "lacks some of its experts"), 1, "%s", outcome.err);
    cr_assert_eq(job("place", NULL).exit_status, 0);
    cr_assert_eq(part_bytes("second"), placed_bytes);
}

Test(mpi, place_deals_by_the_flags_that_the_ranks_will_run_with)
{
    struct outcome outcome = job("place_cached", NULL);
    cr_assert_eq(outcome.exit_status, 0, "%s", outcome.err);
    ASSERT_SAYS(outcome.err, "caches 0 bytes");
    cr_assert_lt(strtod(word_after(outcome.out, "\"share\": ").text, NULL), 0.3, "%s", outcome.out);
}

Test(mpi, a_rank_that_is_alone_skips_the_flags_of_a_cluster)
{
    struct outcome outcome = job("place_alone", NULL);
    ASSERT_SAYS(outcome.err, "--redeal is skipped");
    ASSERT_SAYS(outcome.err, "--ram is skipped");
}

Test(mpi, other_commands_are_refused)
{
    struct outcome outcome = job("census", NULL);
    cr_assert_eq(outcome.exit_status, 2);
    cr_assert_eq(count_of(outcome.err, "take run, serve, bench and place"), 1, "%s", outcome.err);
}

static void check_loss(const char *how, const char *message)
{
    struct outcome outcome = job("lose", how);
    cr_assert_eq(outcome.exit_status, 0, "%s%s", outcome.out, outcome.err);
    ASSERT_SAYS(outcome.err, message);
}

Test(mpi, a_stalled_member_ends_a_server_and_leaves_its_prefixes)
{
    check_loss("STOP 1", "has been silent for 4 s");
}

Test(mpi, a_killed_member_ends_a_server_and_leaves_its_prefixes)
{
    check_loss("KILL 1", "rank 1");
}

Test(mpi, a_stalled_rank_0_is_ended_by_a_member)
{
    check_loss("STOP 0", "Rank 0 has been silent for 4 s");
}
