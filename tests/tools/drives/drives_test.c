#include <criterion/criterion.h>
#include <errno.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "engine/format/checkpoint.h"
#include "io/profile.h"
#include "io/text_file.h"
#include "tests/support/fake_system.h"
#include "tests/support/models.h"
#include "tests/support/sandbox.h"
#include "tools/drives/survey.h"

static struct error error;
static struct path root, state, folder, model;
static struct arguments arguments;
static struct survey *survey;
static char *report;

static struct path large_file(const char *name)
{
    static uint8_t bytes[4 * MIB];
    for (size_t i = 0; i < sizeof bytes; i += 8)
        bytes[i] = (uint8_t)scramble(i);
    return scratch_file(name, bytes, sizeof bytes);
}

static void set_up(void)
{
    fake_nvme();
    root = fake_root();
    state = scratch_path("state");
    folder = fake_mount("ssd", "259:1", "ext4 /dev/nvme0n1p1 rw");
    large_file("ssd/data");
    arguments = (struct arguments){.operand = folder.text, .seconds = 0.1, .state_dir = state.text};
}

static void tear_down(void)
{
    survey_free(survey);
    free(report);
}

TestSuite(drives, .init = set_up, .fini = tear_down);

static void print_report(void)
{
    struct path out = scratch_path("out");
    size_t size;
    free(report);
    cr_assert(freopen(out.text, "w", stdout));
    survey_print(survey);
    fflush(stdout);
    ASSERT_OK(file_read_all(out.text, MIB, &report, &size, &error));
}

static void run_survey(void)
{
    ASSERT_OK(survey_run(root.text, &arguments, &survey, &error));
    print_report();
}

static void add_drive(const char *name)
{
    static struct path paths[3];
    size_t count = arguments.drives.count++;
    paths[count] = scratch_path("%s", name);
    arguments.drives.items[count] = paths[count].text;
}

Test(drives, the_profile_is_saved_and_a_slow_slot_is_named)
{
    fake_file("sys/kernel/mm/transparent_hugepage/enabled", "always madvise [never]\n");
    run_survey();
    struct drive_profile profile = profile_load(state.text, folder.text);
    const struct probe_result *best = best_result(survey->drives);
    cr_assert(profile.request_bytes == best->request_bytes && profile.depth == best->depth);
    cr_assert_float_eq(profile.bytes_per_s, best->bytes_per_s, 1);
    ASSERT_SAYS(report, "(Example 2TB), PCIe 3 x4, NUMA node 1");
    ASSERT_SAYS(report, "can do PCIe 5 x4, but its link is PCIe 3 x4: 3.9 GB/s");
    ASSERT_SAYS(report, "huge pages are off");
    ASSERT_SAYS(report, "\n  threads ");
}

Test(drives, field_case_7_a_figure_from_a_cache_is_called_that_and_not_saved)
{
    fake_file(FAKE_NVME "/stat", "100 7 2048 55\n"); /* which stands still */
    run_survey();
    ASSERT_SAYS(report, "GB/s (from a cache)");
    ASSERT_SAYS(report, "0 bytes by the device");
    cr_assert_eq(profile_load(state.text, folder.text).bytes_per_s, 0);
}

/* Three matrices for each expert of a layer, stacked. */
static uint64_t bytes_of_chosen_experts(const char *path)
{
    struct checkpoint *checkpoint;
    ASSERT_OK(checkpoint_open(path, &checkpoint, &error));
    double top_k;
    cr_assert(checkpoint_number(checkpoint, "qwen3moe.expert_used_count", &top_k));
    uint64_t bytes = 0;
    for (const struct tensor *tensor = checkpoint->tensors; tensor < checkpoint->tensors + checkpoint->tensor_count;
         tensor++)
        bytes += strstr(tensor->name, "_exps.") ? tensor->bytes / tensor->shape[0] * (uint64_t)top_k : 0;
    checkpoint_close(checkpoint);
    return bytes;
}

Test(drives, field_case_8_a_slow_drive_shows_its_rate_and_the_ceiling)
{
    model = synth_model("qwen3moe", "q4_k", "ssd/model.gguf", 2);
    arguments.operand = model.text;
    add_drive("ssd@200M");
    run_survey();
    json_t *result = survey_describe(survey);
    double rate, ceiling;
    json_int_t token_bytes;
    const char *file_system;
    cr_assert(json_unpack(result, "{s[{sf ss}!] sI sf}", "drives", "bytes_s", &rate, "file_system", &file_system,
                          "read_bytes_per_token", &token_bytes, "ceiling_tok_s", &ceiling) == 0);
    cr_assert_str_eq(file_system, "ext4");
    json_decref(result);
    cr_assert(rate > 0 && rate <= 200 * MIB);
    cr_assert_eq((uint64_t)token_bytes, bytes_of_chosen_experts(model.text));
    cr_assert_float_eq(ceiling, rate / (double)token_bytes, 1e-6);
    ASSERT_SAYS(report, "tok/s (emulated)");
    cr_assert_eq(profile_load(state.text, folder.text).bytes_per_s, 0);
}

Test(drives, a_sagging_rate_and_a_shared_link_are_warned_of)
{
    run_survey();
    struct surveyed_drive *drive = survey->drives;
    drive->first_bytes_per_s = drive->last_bytes_per_s = 6e9;
    print_report();
    cr_assert(!strstr(report, "rate fell") && !strstr(report, "share a link"));
    drive->last_bytes_per_s = 2e9;
    drive->together_bytes_per_s /= 2;
    print_report();
    ASSERT_SAYS(report, "fell from 6 to 2 GB/s");
    ASSERT_SAYS(report, "only 50% of their sum");
}

Test(drives, folders_on_one_device_are_one_drive_unless_capped)
{
    fake_mount("same", "259:2", "xfs /dev/nvme0n1p2 rw");
    fake_mount("windows", "0:60", "9p C: rw");
    fake_mount("ssd2", "259:1", "ext4 /dev/nvme0n1p1 rw");
    large_file("same/copy"), large_file("ssd2/copy"), large_file("windows/copy");
    add_drive("same"), add_drive("ssd2@100M"), add_drive("windows");
    run_survey();
    cr_assert(survey->drive_count == 3 && survey->drives[0].file_count == 2);
    cr_assert(survey->drives[1].together_bytes_per_s > 0 && survey->drives[1].together_bytes_per_s <= 100 * MIB);
    ASSERT_SAYS(report, "under WSL2");
    ASSERT_SAYS(report, "Together");
}

Test(drives, holes_are_skipped)
{
    cr_assert(truncate(scratch_path("ssd/data").text, GIB) == 0);
    run_survey();
    cr_assert_eq(probe_data_bytes(survey->drives[0].probe), 4 * MIB);
}

Test(drives, threads_and_buffered_reads_are_measured_where_nothing_else_is_allowed)
{
    refuse_system_call(SYS_io_uring_setup, EPERM);
    refuse_direct_open();
    run_survey();
    ASSERT_SAYS(report, "by threads");
    ASSERT_SAYS(report, "Direct I/O is refused");
}

Test(drives, a_folder_with_nothing_to_read_is_an_error)
{
    scratch_file("empty/note", "x", 1);
    add_drive("empty");
    cr_assert_eq(survey_run(root.text, &arguments, &survey, &error), FAILED);
    ASSERT_SAYS(error.message, "Put the model or another large file there");
}
