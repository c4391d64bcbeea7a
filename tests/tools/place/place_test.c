#include <criterion/criterion.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/part.h"
#include "tests/support/models.h"
#include "tests/support/runs.h"

#define PART "far/model.gguf.sluice-part"
#define UNFINISHED PART ".unfinished"
#define PLACE(...) SLUICE("place", model.text, "--state-dir", "state", __VA_ARGS__)
#define STREAM(...) RUN(model.text, "--gpu", "off", "--cache", "0", "--state-dir", "state", __VA_ARGS__)
#define ASSERT_ENDS(call, status, part)                                 \
    do {                                                                \
        struct outcome outcome_ = call;                                 \
        cr_assert_eq(outcome_.exit_status, status, "%s", outcome_.err); \
        ASSERT_SAYS(outcome_.err, part);                                \
    } while (0)

static struct path model;

static void use_model(const char *name, uint32_t shard_count)
{
    model = synth_model("mixtral", "Q4_0", name, shard_count);
    cr_assert(chdir(scratch_path(".").text) == 0);
}

static void place_model(void)
{
    use_model("model.gguf", 1);
    ASSERT_ENDS(PLACE("--to", "far:4M"), 0, "same disk");
}

static off_t size_of(const char *path)
{
    struct stat facts;
    cr_assert(stat(path, &facts) == 0, "%s is missing", path);
    return facts.st_size;
}

static void flip_byte(const char *path, off_t offset)
{
    int fd = open(path, O_RDWR);
    uint8_t byte = 0;
    cr_assert(pread(fd, &byte, 1, offset) == 1);
    byte ^= 1;
    cr_assert(pwrite(fd, &byte, 1, offset) == 1);
    close(fd);
}

/* With its own folder capped, the model counts as lying on another drive than the noted folder. */
static void assert_parts_serve(const char *own_drive)
{
    struct short_text hash = logits_hash(STREAM("--stats"));
    ASSERT_ENDS(PLACE("--to", "far:4M"), 0, "Filled and verified");
    struct outcome spread = STREAM("--stats", "--drive", own_drive);
    cr_assert_str_eq(logits_hash(spread).text, hash.text);
    cr_assert_str_neq(word_after(spread.err, "/far): ").text, "0");
}

Test(place, later_runs_read_from_the_part_and_give_the_same_logits)
{
    use_model("model.gguf", 1);
    assert_parts_serve(".@200M");
    cr_assert(size_of(PART) > 3 * (off_t)MIB && size_of(PART) <= 4 * (off_t)MIB);
}

Test(place, shards_get_a_part_each)
{
    use_model("split.gguf", 3);
    assert_parts_serve(".@200M");
}

Test(place, every_shard_s_part_serves_on_the_last_drive_allowed)
{
    use_model("split.gguf", 3);
    ASSERT_ENDS(PLACE("--to", "far:4M", "--to", "a:2M", "--to", "b:2M", "--to", "c:2M", "--to", "d:2M", "--to", "e:2M",
                      "--to", "f:2M"),
                0, "Filled and verified");
    struct outcome outcome = STREAM("--stats", "--drive=.@1G", "--drive=a@1G", "--drive=b@1G", "--drive=c@1G",
                                    "--drive=d@1G", "--drive=e@1G", "--drive=f@1G");
    ASSERT_SAYS(outcome.err, "drive 7");
    cr_assert_eq(count_of(outcome.err, "too many"), 0, "%s", outcome.err);
}

Test(place, renamed_model_is_told_why_its_parts_are_not_found)
{
    place_model();
    cr_assert(rename("model.gguf", "renamed.gguf") == 0);
    model = scratch_path("renamed.gguf");
    ASSERT_ENDS(STREAM("--stats"), 0, "had other names");
}

Test(place, whole_copy_of_another_length_is_refused_with_the_difference)
{
    use_model("model.gguf", 1);
    cr_assert(mkdir("far", 0777) == 0);
    struct path copy = scratch_file("far/model.gguf", "", 0);
    cr_assert(truncate(copy.text, size_of(model.text) - 5) == 0);
    ASSERT_ENDS(STREAM("--drive", "far"), 1, "5 bytes shorter");
    cr_assert(truncate(copy.text, size_of(model.text) + 7) == 0);
    ASSERT_ENDS(STREAM("--drive", "far"), 1, "7 bytes longer");
}

Test(place, dry_run_predicts_and_writes_nothing)
{
    use_model("model.gguf", 1);
    struct outcome outcome = PLACE("--to", "far:1G", "--drive", ".@1G", "--dry-run", "--json");
    cr_assert_float_eq(json_field(outcome, "predicted_gain"), 2, 0.05);
    cr_assert(!path_exists("far") && !path_exists("state/places"));
}

Test(place, killed_copy_is_resumed_and_mended)
{
    place_model();
    off_t size = size_of(PART);
    cr_assert(rename(PART, UNFINISHED) == 0 && truncate(UNFINISHED, size / 2 + 1) == 0);
    flip_byte(UNFINISHED, size / 3);
    struct outcome outcome = PLACE("--to", "far:4M");
    ASSERT_SAYS(outcome.err, "Resuming");
    ASSERT_SAYS(outcome.err, "Mended");
    cr_assert(size_of(PART) == size && !path_exists(UNFINISHED));
    cr_assert_eq(count_of(PLACE("--to", "far:4M").err, "Mended"), 0);
}

Test(place, damaged_part_is_refused_if_named_and_passed_over_if_noted)
{
    place_model();
    flip_byte(PART, size_of(PART) - 1);
    ASSERT_ENDS(STREAM("--drive", "far@2G"), 1, "contents differ. Run `sluice place` again");
    cr_assert(truncate(PART, size_of(PART) - 4096) == 0);
    ASSERT_ENDS(STREAM("--drive", "far@2G"), 1, "4.0 KiB short");
    flip_byte(PART, 17);
    ASSERT_ENDS(STREAM("--drive", "far@2G"), 1, "is damaged");
    ASSERT_ENDS(STREAM("--stats"), 0, "Going on without it");
    cr_assert(rename("far", "unplugged") == 0);
    ASSERT_ENDS(STREAM("--stats"), 0, "are gone");
}

Test(place, part_of_another_model_is_refused)
{
    place_model();
    model = synth_model("mixtral", "Q8_0", "other.gguf", 1);
    cr_assert(rename(PART, "far/other.gguf.sluice-part") == 0);
    ASSERT_ENDS(STREAM("--drive", "far@2G"), 1, "another model");
}

Test(place, replaces_only_its_own_files)
{
    place_model();
    ASSERT_ENDS(PLACE("--to", "far:2M"), 0, "Removing");
    cr_assert_leq(size_of(PART), 2 * (off_t)MIB);
    scratch_file(PART, "my notes", 8);
    ASSERT_ENDS(PLACE("--to", "far:2M"), 1, "in the way");
    cr_assert_eq(size_of(PART), 8);
}

Test(place, senseless_targets_are_refused)
{
    use_model("model.gguf", 1);
    ASSERT_ENDS(PLACE("--to", "."), 2, "own folder");
    ASSERT_ENDS(PLACE("--to", "far:lots"), 2, "no size");
    ASSERT_ENDS(PLACE("--to", "far:1K"), 1, "too little");
    ASSERT_ENDS(PLACE("--to", "far", "--to", "./far/"), 2, "twice");
}
