/* The quantized trunk as stored state. */
#include <criterion/criterion.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xxhash.h>

#include "engine/prefixes/provenance.h"
#include "engine/trunk/folder.h"
#include "engine/trunk/making.h"
#include "io/little_endian.h"
#include "io/log.h"
#include "io/text_file.h"
#include "tests/support/models.h"

static struct path model_path;
static struct file_path whole, unfinished;
static sluice_error error;
static char logged[1 << 14];
static uint64_t good_hash;

static void keep_line(void *context, const char *line)
{
    (void)context;
    snprintf(logged + strlen(logged), sizeof logged - strlen(logged), "%s\n", line);
}

static sluice_model *open_with(const char *trunk, uint32_t thread_count)
{
    struct path state = scratch_path("state");
    sluice_options options = {
        .gpu = "off", .thread_count = thread_count, .context_tokens = 64, .trunk = trunk, .state_folder = state.text};
    sluice_model *model;
    logged[0] = '\0';
    cr_assert_eq(sluice_open(model_path.text, &options, &model, &error), SLUICE_OK, "%s", error.message);
    return model;
}

static sluice_status load_with(uint32_t thread_count, bool (*progress)(void *, uint64_t, uint64_t), void *context)
{
    sluice_model *model = open_with("q4", thread_count);
    whole = trunk_path(model, GRADE_Q4);
    unfinished = trunk_unfinished_path(model, GRADE_Q4);
    sluice_status result = sluice_load(model, &(sluice_watcher){progress, context}, &error);
    sluice_close(model);
    return result;
}

#define ASSERT_LOADS() cr_assert_eq(load_with(1, NULL, NULL), SLUICE_OK, "%s", error.message)

static uint64_t hash_of_whole(void)
{
    char *bytes;
    size_t size;
    cr_assert_eq(file_read_all(whole.text, GIB, &bytes, &size, inner_error(&error)), OK, "%s", error.message);
    uint64_t hash = XXH3_64bits(bytes, size);
    free(bytes);
    return hash;
}

static void make_good_file(void)
{
    log_redirect(keep_line, NULL);
    model_path = synth_model("llama", "BF16", "model.gguf", 1);
    cr_assert_eq(load_with(3, NULL, NULL), SLUICE_OK, "%s", error.message);
    good_hash = hash_of_whole();
}

TestSuite(file, .init = make_good_file);

static void overwrite(const char *path, uint64_t offset, const void *bytes, size_t size)
{
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    cr_assert(fd >= 0 && pwrite(fd, bytes, size, (off_t)offset) == (ssize_t)size);
    close(fd);
}

Test(file, it_is_made_once_and_the_same_by_any_number_of_threads)
{
    ASSERT_LOADS();
    cr_assert_null(strstr(logged, "Quantizing"));
    unlink(whole.text);
    ASSERT_LOADS();
    ASSERT_SAYS(logged, "Quantizing");
    cr_assert(hash_of_whole() == good_hash && !path_exists(unfinished.text));
}

static bool stop_at_a_third(void *context, uint64_t done, uint64_t total)
{
    (void)context;
    return done < total / 3;
}

static bool die_at_two_thirds(void *context, uint64_t done, uint64_t total)
{
    (void)context;
    return done < total / 3 * 2 || raise(SIGKILL) != 0;
}

Test(file, work_that_is_cancelled_and_then_killed_resumes_to_the_same_bytes)
{
    unlink(whole.text);
    cr_assert_eq(load_with(1, stop_at_a_third, NULL), SLUICE_CANCELLED);
    pid_t child = fork();
    if (child == 0)
        _exit(load_with(1, die_at_two_thirds, NULL));
    int how;
    cr_assert(waitpid(child, &how, 0) == child && WIFSIGNALED(how));
    cr_assert(!path_exists(whole.text) && path_exists(unfinished.text));
    ASSERT_LOADS();
    ASSERT_SAYS(logged, "Going on with quantizing");
    cr_assert_eq(hash_of_whole(), good_hash);
}

Test(file, a_kill_just_before_the_renaming_loses_nothing)
{
    cr_assert(rename(whole.text, unfinished.text) == 0);
    ASSERT_LOADS();
    ASSERT_SAYS(logged, "Going on with quantizing");
    cr_assert_eq(hash_of_whole(), good_hash);
}

static bool finish_as_another_process(void *lock, uint64_t done, uint64_t total)
{
    (void)done, (void)total;
    if (*(int *)lock >= 0)
        cr_assert(rename(unfinished.text, whole.text) == 0 && close(*(int *)lock) == 0);
    *(int *)lock = -1;
    return true;
}

Test(file, a_second_maker_waits_and_takes_the_first_ones_file)
{
    sluice_model *first = open_with("q4", 1);
    int lock;
    cr_assert_eq(trunk_lock(first, (sluice_watcher){0}, &lock, inner_error(&error)), OK);
    cr_assert(rename(whole.text, unfinished.text) == 0);
    cr_assert_eq(load_with(1, stop_at_a_third, NULL), SLUICE_CANCELLED);
    cr_assert_eq(load_with(1, finish_as_another_process, &lock), SLUICE_OK, "%s", error.message);
    cr_assert(strstr(logged, "Waiting for it") && !strstr(logged, "This is done once"), "%s", logged);
    sluice_close(first);
}

Test(file, a_short_file_or_a_damaged_header_is_dropped_and_made_anew)
{
    cr_assert(truncate(whole.text, 100000) == 0);
    ASSERT_LOADS();
    ASSERT_SAYS(logged, "was dropped: it is cut short");
    overwrite(whole.text, 50, "?", 1);
    ASSERT_LOADS();
    ASSERT_SAYS(logged, "was dropped: its header is damaged");
    cr_assert_eq(hash_of_whole(), good_hash);
}

Test(file, a_damaged_weight_fails_the_load_and_the_next_one_mends_it)
{
    overwrite(whole.text, 100000, "damage", 6);
    cr_assert_eq(load_with(2, NULL, NULL), SLUICE_FAILED);
    ASSERT_SAYS(error.message, "is damaged and was dropped");
    ASSERT_LOADS();
    cr_assert_eq(hash_of_whole(), good_hash);
}

Test(file, a_later_version_is_left_alone)
{
    uint8_t header[72] = "sluicetr\2";
    little_store(header + 64, 8, XXH3_64bits(header, 64));
    overwrite(whole.text, 0, header, sizeof header);
    uint64_t hash = hash_of_whole();
    cr_assert_eq(load_with(1, NULL, NULL), SLUICE_FAILED);
    ASSERT_SAYS(error.message, "Upgrade sluice");
    cr_assert_eq(hash_of_whole(), hash);
}

Test(file, a_choice_that_cannot_be_read_is_not_taken_for_none)
{
    sluice_model *model = open_with(NULL, 1);
    cr_assert_eq(trunk_grade(&model->trunk), GRADE_Q4);
    struct path state = scratch_path("state"), choice = scratch_path("state/choice/%016" PRIx64, model->identity);
    sluice_close(model);
    cr_assert(unlink(choice.text) == 0 && mkdir(choice.text, 0700) == 0);
    sluice_options options = {.gpu = "off", .state_folder = state.text};
    cr_assert_eq(sluice_open(model_path.text, &options, &model, &error), SLUICE_FAILED);
    ASSERT_SAYS(error.message, "give --trunk");
    ASSERT_LOADS();
}

Test(file, a_change_that_the_identity_misses_is_noticed_and_a_nan_is_named)
{
    sluice_model *model = open_with("exact", 1);
    overwrite(model_path.text, blueprint_matrix(&model->blueprint, ROLE_KEY, 1, 0)->offset, "\xff\x7f", 2);
    sluice_close(model);
    cr_assert(utimensat(AT_FDCWD, model_path.text, (struct timespec[]){{1, 0}, {1, 0}}, 0) == 0);
    cr_assert_eq(load_with(2, NULL, NULL), SLUICE_FAILED);
    ASSERT_SAYS(logged, "the model's files have changed");
    ASSERT_SAYS(error.message, "model.gguf has a weight that is not finite");
    cr_assert_not(path_exists(whole.text));
}

Test(file, a_drive_without_the_room_is_refused_before_any_work)
{
    sluice_model *model = open_with("q6", 1);
    model->trunk.layout.file_bytes = UINT64_C(1) << 60;
    cr_assert_eq(sluice_prepare(model, NULL, &error), SLUICE_FAILED);
    ASSERT_SAYS(error.message, "Make room, name another folder with --trunk-dir");
    cr_assert_not(path_exists(trunk_unfinished_path(model, GRADE_Q6).text));
    sluice_close(model);
    model = open_with(NULL, 1);
    cr_assert_str_eq(sluice_get_layout(model).trunk, "q4", "a choice that was refused is not remembered");
    sluice_close(model);
}

Test(file, each_choice_has_its_own_prefixes_and_all_share_a_census)
{
    struct provenance seen[GRADE_COUNT];
    for (enum grade grade = 0; grade < GRADE_COUNT; grade++) {
        sluice_model *model = open_with(grade_names[grade], 1);
        seen[grade] = provenance_of(model);
        for (enum grade other = 0; other < grade; other++)
            cr_assert(seen[other].settings != seen[grade].settings && seen[other].model == model->identity);
        sluice_close(model);
    }
}
