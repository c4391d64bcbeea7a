/* The state folder goes bad under a running server, and comes right again. */
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "tests/stored/rig.h"
#include "tests/support/served.h"
#include "tests/support/stored.h"

#define FLAGS "--trunk", "q4", "-c", "512", "--batch", "64"

enum { TURN_COUNT = 3, TURN_TOKENS = 100 };

static void write_model(void)
{
    cr_assert(mkdir(scratch_path("model").text, 0777) == 0 && mkdir(scratch_path("state").text, 0777) == 0);
    smallest_model("qwen3moe", 1, "model/m.gguf", 1);
}

TestSuite(folder, .init = write_model);

struct turn {
    uint64_t hash; /* of the tokens and their probabilities */
    double cached_tokens;
};

/* Each turn's prompt starts with the one before. */
static struct turn take_turn(int turn)
{
    char digits[TURN_COUNT * TURN_TOKENS], body[2 * sizeof digits];
    for (size_t i = 0; i < sizeof digits; i++)
        digits[i] = (char)('0' + scramble(i) % 10);
    snprintf(body, sizeof body, "{\"prompt\": \"%.*s\", \"max_tokens\": 4, \"temperature\": 0, \"logprobs\": 1}",
             (turn + 1) * TURN_TOKENS, digits);
    struct answer answer = fetch("POST /v1/completions", "", body);
    ASSERT_ANSWER(answer, 200, "\"token_logprobs\"");
    json_t *reply = json_loads(answer.body, JSON_ALLOW_NUL, NULL);
    char *choices = json_dumps(json_object_get(reply, "choices"), 0);
    uint64_t hash = XXH3_64bits(choices, strlen(choices));
    free(choices);
    json_decref(reply);
    return (struct turn){hash, number_at(answer.body, "usage.prompt_tokens_details.cached_tokens")};
}

/* `complaint` is the cause that the log must give, or NULL if it must give none. */
static void outlast(void (*spoil)(void), void (*mend)(void), const char *complaint)
{
    uint64_t hashes[TURN_COUNT];
    SERVE(FLAGS, "--prefix-disk", "0");
    for (int turn = 0; turn < TURN_COUNT; turn++)
        hashes[turn] = take_turn(turn).hash;
    served_stop(SIGTERM);

    SERVE(FLAGS);
    cr_assert_eq(take_turn(0).hash, hashes[0]);
    served_stop(SIGTERM); /* so that no save is under way when the trouble comes */

    SERVE(FLAGS);
    cr_assert_eq(take_turn(0).cached_tokens, TURN_TOKENS - 1);
    spoil();
    cr_assert_eq(take_turn(1).hash, hashes[1]);
    if (complaint)
        await_log(complaint);
    mend();
    cr_assert_eq(take_turn(2).hash, hashes[2]);
    served_stop(SIGTERM);
    cr_assert_eq(count_of(served_log(), "not being saved"), complaint != NULL, "%s", served_log());

    SERVE(FLAGS);
    struct turn again = take_turn(2);
    cr_assert_eq(again.hash, hashes[2]);
    cr_assert_eq(again.cached_tokens, TURN_COUNT * TURN_TOKENS - 1, "The saving did not catch up: %s", served_log());
    spoil();
    served_stop(SIGTERM);
    cr_assert_eq(count_of(served_log(), "The census is not saved"), complaint != NULL, "%s", served_log());
    mend();
    cr_assert_gt(json_field(SLUICE("census", served_model().text, IN_STATE, "--json"), "tokens"), 0);
}

static void leave_alone(void)
{
}

static void delete_folder(void)
{
    scratch_remove("state");
}

Test(folder, a_deleted_one_costs_only_what_was_in_it)
{
    outlast(delete_folder, leave_alone, NULL);
}

static void mount_small_disk(void)
{
    if (unshare(CLONE_NEWNS) != 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0 ||
        mount("tmpfs", scratch_path("state").text, "tmpfs", 0, "size=4m") != 0)
        cr_skip_test("This user may not mount a tmpfs in a namespace of its own.");
}

static void unmount_small_disk(void)
{
    umount2(scratch_path("state").text, MNT_DETACH);
}

static void fill_disk(void)
{
    static const char block[4 * KIB];
    int fd = open(scratch_path("state/filler").text, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    while (write(fd, block, sizeof block) > 0)
        continue;
    cr_assert_eq(errno, ENOSPC);
    close(fd);
}

static void free_disk(void)
{
    scratch_remove("state/filler");
}

Test(folder, a_full_disk_costs_only_the_saving, .fini = unmount_small_disk)
{
    mount_small_disk();
    outlast(fill_disk, free_disk, "No space left");
}

static void remount_read_only(void)
{
    AWAIT(mount(NULL, scratch_path("state").text, NULL, MS_REMOUNT | MS_RDONLY, NULL) == 0);
}

static void remount_writable(void)
{
    cr_assert(mount(NULL, scratch_path("state").text, NULL, MS_REMOUNT, NULL) == 0);
}

Test(folder, a_read_only_disk_costs_only_the_saving, .fini = unmount_small_disk)
{
    mount_small_disk();
    outlast(remount_read_only, remount_writable, "Read-only file system");
}

static void set_modes(mode_t mode)
{
    cr_assert(chmod(scratch_path("state/prefixes").text, mode) == 0);
    cr_assert(chmod(scratch_path("state/census").text, mode) == 0);
}

static void forbid_writing(void)
{
    set_modes(0500);
}

static void allow_writing(void)
{
    set_modes(0700);
}

Test(folder, one_without_the_permission_costs_only_the_saving)
{
    if (prctl(PR_CAPBSET_DROP, CAP_DAC_OVERRIDE) != 0 && geteuid() == 0)
        cr_skip_test("Root cannot give up its right to write everywhere here.");
    outlast(forbid_writing, allow_writing, "Permission denied");
}

static void allow_small_files_only(void)
{
    limit_file_size(4 * KIB);
    signal(SIGXFSZ, SIG_DFL);
}

Test(folder, a_limit_on_file_sizes_is_named)
{
    struct outcome outcome = SLUICE_WITH(allow_small_files_only, ANSWER(served_model().text), "--trunk", "q4");
    cr_assert_eq(outcome.exit_status, 1);
    ASSERT_SAYS(outcome.err, "File too large");
}

static void type_digits(void)
{
    dup2(open(scratch_path("digits").text, O_RDONLY | O_CLOEXEC), STDIN_FILENO);
}

/* Its small limit has it remove the server's prefixes. */
static bool chat_beside(uint32_t times)
{
    while (times > 0 &&
           SLUICE_WITH(type_digits, "chat", served_model().text, SMALL, "--prefix-disk", "80K").exit_status == 0)
        times--;
    return times == 0;
}

static pid_t neighbour;

static void start_neighbour(void)
{
    neighbour = start_process(chat_beside, 2);
}

static void await_neighbour(void)
{
    await_process(neighbour);
}

Test(folder, one_shared_with_a_second_process_serves_both)
{
    scratch_file("digits", "31415926", 8);
    outlast(start_neighbour, await_neighbour, NULL);
}
