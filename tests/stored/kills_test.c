/* kill -9 while each kind of file is written. $KILLS says how often in all, and has the counts printed. */
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <stdio.h>
#include <unistd.h>
#include <xxhash.h>

#include "tests/stored/rig.h"
#include "tests/support/killer.h"
#include "tests/support/mock_hub.h"

enum { WORK_COUNT = 6 };

struct work {
    const char *name;
    const char *const *argv;
    void (*undo)(uint64_t seed);       /* so that there is something to write */
    struct short_text (*resume)(void); /* the next start, and its answer */
};

static struct path model;
static const struct work *work;

static void write_model(void)
{
    char digits[150];
    for (size_t i = 0; i < sizeof digits; i++)
        digits[i] = (char)('0' + scramble(i) % 10);
    scratch_file("prompt", digits, sizeof digits);
    scratch_file("hub/files/README.md", "A model\n", 8);
    model = smallest_model("qwen35moe", 2, "hub/files/m.gguf", 2);
}

TestSuite(kills, .init = write_model);

static void type_prompt(void)
{
    dup2(open(scratch_path("prompt").text, O_RDONLY | O_CLOEXEC), STDIN_FILENO);
}

/* A trunk that was killed before it had a header is the only thing that may be found damaged. */
static struct outcome start(const char *const *argv)
{
    struct outcome outcome = succeeded(run_program(argv, type_prompt));
    cr_assert_eq(count_of(outcome.err, "damaged"), count_of(outcome.err, "unfinished was dropped: its header is"), "%s",
                 outcome.err);
    return outcome;
}

static void remove_matches(const char *pattern)
{
    glob_t found;
    glob(scratch_path("%s", pattern).text, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        unlink(found.gl_pathv[i]);
    globfree(&found);
}

static struct survey {
    uint64_t hash; /* of the names */
    unsigned unfinished_count;
    char names[1 << 14];
} seen;

static int note_file(const char *path, const struct stat *facts, int kind, struct FTW *walk)
{
    (void)facts;
    const char *name = path + walk->base;
    seen.unfinished_count += strstr(name, "unfinished") || strstr(name, ".part") || strstr(name, ".tmp");
    /* Which snapshots are taken depends on those that were found. */
    if (kind == FTW_D || strstr(path, "/hub/") || strstr(name, ".prefix"))
        return 0;
    seen.hash += XXH3_64bits(path, strlen(path));
    snprintf(seen.names + strlen(seen.names), sizeof seen.names - strlen(seen.names), "%s\n", name);
    return 0;
}

static struct survey survey(void)
{
    seen = (struct survey){0};
    cr_assert(nftw(scratch_path(".").text, note_file, 16, FTW_PHYS) == 0);
    return seen;
}

/* After every kill the next start gives the answer, and leaves the files, of a folder that never saw one. */
static void survive(const struct work *chosen)
{
    if (!killer_can_trace())
        cr_skip_test("This system refuses ptrace.");
    work = chosen;
    const char *wanted = getenv("KILLS");
    uint64_t kill_count = wanted ? divide_up(strtoul(wanted, NULL, 10), WORK_COUNT) : KILL_WAY_COUNT;
    struct habits habits = {0};
    cr_assert_not(run_and_kill(work->argv, type_prompt, KILL_BEFORE_CALL, 0, &habits));
    struct short_text answer = work->resume();
    struct survey clean = survey();

    unsigned counts[KILL_WAY_COUNT] = {0}, unfinished_counts[KILL_WAY_COUNT] = {0};
    for (uint64_t done = 0, seed = 1; done < kill_count; seed++) {
        cr_assert_lt(seed, 100 + 10 * kill_count, "The kills keep coming too late.");
        enum kill_way way = done % 5 % KILL_WAY_COUNT;
        work->undo(scramble(seed << 32));
        if (done % 4 == 3) /* so that the kill that counts meets the clearing up after another */
            run_and_kill(work->argv, type_prompt, KILL_BEFORE_CALL, seed << 16, &habits);
        if (!run_and_kill(work->argv, type_prompt, way, seed, &habits))
            continue;
        done++;
        counts[way]++;
        unfinished_counts[way] += survey().unfinished_count > 0;
        cr_assert_str_eq(work->resume().text, answer.text, "Another answer after seed %d", (int)seed);
        cr_assert_eq(survey().hash, clean.hash, "After seed %d there are\n%sand not\n%s", (int)seed, seen.names,
                     clean.names);
    }
    if (wanted)
        cr_log_warn("%s: %u kills before a call, %u within one, %u by the clock; %u, %u and %u left an unfinished file",
                    work->name, counts[0], counts[1], counts[2], unfinished_counts[0], unfinished_counts[1],
                    unfinished_counts[2]);
}

static struct short_text answer_again(void)
{
    return logits_hash(start(work->argv));
}

static void undo_census(uint64_t seed)
{
    if (seed % 4 == 0)
        scratch_remove("state");
}

Test(kills, the_census_survives)
{
    survive(&(struct work){"census", WORDS(ANSWER(model.text)), undo_census, answer_again});
}

static void undo_export(uint64_t seed)
{
    if (seed % 4 == 0)
        scratch_remove("census.json");
}

static struct short_text export_again(void)
{
    struct path path = scratch_path("census.json");
    if (access(path.text, F_OK) == 0)
        start(WORDS("census", model.text, IN_STATE, "--reset", "--import", path.text));
    return word_after(start(work->argv).out, "Counted  ");
}

Test(kills, an_export_survives)
{
    start(WORDS(ANSWER(model.text)));
    survive(&(struct work){"export",
                           WORDS("census", model.text, IN_STATE, "--export", scratch_path("census.json").text),
                           undo_export, export_again});
}

static void undo_prefixes(uint64_t seed)
{
    if (seed % 4 == 0)
        scratch_remove("state");
    remove_matches("state/prefixes/*.prefix");
}

static struct short_text chat_again(void)
{
    struct outcome outcome = start(work->argv);
    cr_assert_gt(strlen(outcome.out), 8);
    struct short_text answer;
    snprintf(answer.text, sizeof answer.text, "%llx",
             (unsigned long long)XXH3_64bits(outcome.out, strlen(outcome.out)));
    return answer;
}

Test(kills, prefixes_and_snapshots_survive)
{
    survive(&(struct work){"prefixes", WORDS("chat", model.text, SMALL), undo_prefixes, chat_again});
    struct outcome last = start(WORDS("chat", model.text, SMALL));
    cr_assert_gt(strtol(word_after(last.err, "tokens (").text, NULL, 10), 128, "%s", last.err);
}

static void undo_trunk(uint64_t seed)
{
    if (seed % 2 == 0)
        scratch_remove("state");
    remove_matches("state/trunks/*.trunk");
}

Test(kills, a_trunk_survives)
{
    survive(&(struct work){"trunk", WORDS(ANSWER(model.text), "--trunk", "q4"), undo_trunk, answer_again});
}

static void undo_placement(uint64_t seed)
{
    if (seed % 4 > 0)
        scratch_remove("far");
    if (seed % 4 > 1)
        scratch_remove("state/places");
}

static struct short_text place_again(void)
{
    struct short_text before = logits_hash(start(WORDS(ANSWER(model.text), "--cache", "0")));
    start(work->argv);
    cr_assert_str_eq(logits_hash(start(WORDS(ANSWER(model.text), "--cache", "0"))).text, before.text);
    return before;
}

Test(kills, a_placement_survives)
{
    survive(&(struct work){"placement", WORDS("place", model.text, IN_STATE, "--to", scratch_path("far:1G").text),
                           undo_placement, place_again});
    ASSERT_SAYS(survey().names, ".sluice-part\n");
}

#define SECOND_SHARD "m-00002-of-00002.gguf"

static void undo_download(uint64_t seed)
{
    if (seed % 2 == 0)
        scratch_remove("pulled");
    else /* as another program leaves it */
        cr_assert(truncate(scratch_path("pulled/" SECOND_SHARD).text, 50000) == 0);
}

static struct short_text pull_again(void)
{
    start(work->argv);
    cr_assert(mock_hub_matches(SECOND_SHARD, "pulled/" SECOND_SHARD));
    return logits_hash(start(WORDS(ANSWER(scratch_path("pulled/" SECOND_SHARD).text))));
}

Test(kills, a_download_survives)
{
    mock_hub_start();
    survive(&(struct work){"download", WORDS("pull", "acme/model", "--to", scratch_path("pulled").text), undo_download,
                           pull_again});
}
