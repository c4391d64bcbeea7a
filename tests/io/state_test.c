#include <criterion/criterion.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "io/state.h"
#include "io/text_file.h"
#include "io/whole_file.h"
#include "tests/support/scratch.h"
#include "tests/support/stored.h"

#define FILE_NAME "deep/state/counter/0000000000000abc"

static struct error error;
static struct path folder;
static struct state_key key;

static void *increment(void *context, const void *stored, size_t stored_size, size_t *size)
{
    (void)context;
    uint64_t *counter = calloc(1, *size = sizeof *counter);
    if (counter && stored)
        memcpy(counter, stored, stored_size);
    if (counter)
        ++*counter;
    return counter;
}

static bool count_up(uint32_t times)
{
    while (times > 0 && state_update(&key, increment, NULL, &error) == OK)
        times--;
    return times == 0;
}

/* 0 if there is none. */
static uint64_t counter(void)
{
    size_t size;
    uint64_t *stored = state_load(&key, &size), value = stored ? *stored : 0;
    cr_assert(size == (stored ? sizeof value : 0));
    free(stored);
    return value;
}

static bool exists(const char *name)
{
    return access(scratch_path("%s", name).text, F_OK) == 0;
}

static unsigned mode_of(const char *name)
{
    struct stat facts;
    cr_assert(stat(scratch_path("%s", name).text, &facts) == 0);
    return facts.st_mode & 0777;
}

static void store_one(void)
{
    folder = scratch_path("deep/state");
    key = (struct state_key){.folder = folder.text, .kind = "counter", .version = 1, .identity = 0xabc};
    listen_to_log();
    umask(0);
    cr_assert(counter() == 0 && !exists("deep"));
    cr_assert(count_up(1), "%s", error.message);
}

TestSuite(state, .init = store_one);

Test(state, is_kept_for_each_identity_until_removed)
{
    key.identity++;
    cr_assert(count_up(3) && counter() == 3);
    ASSERT_OK(state_remove(&key, &error));
    ASSERT_OK(state_remove(&key, &error));
    cr_assert(counter() == 0);
    key.identity--;
    cr_assert(counter() == 1 && logged("") == 0);
}

Test(state, is_private_to_its_owner)
{
    cr_assert(mode_of(FILE_NAME) == 0600 && mode_of("deep/state/counter") == 0700 && mode_of("deep") == 0700);
}

Test(state, folder_is_the_chosen_one_or_in_the_cache)
{
    setenv("HOME", "/home/user", 1);
    setenv("XDG_CACHE_HOME", "/cache", 1);
    cr_assert_str_eq(state_folder("here").text, "here");
    cr_assert_str_eq(state_folder(NULL).text, "/cache/sluice");
    setenv("XDG_CACHE_HOME", "", 1);
    cr_assert_str_eq(state_folder(NULL).text, "/home/user/.cache/sluice");
    unsetenv("HOME");
    cr_assert_str_eq(state_folder(NULL).text, "");
    key.folder = "";
    cr_assert(counter() == 0 && !count_up(1));
    ASSERT_SAYS(error.message, "--state-dir");
}

static void assert_dropped(const char *bytes, size_t size)
{
    scratch_file(FILE_NAME, bytes, size);
    listen_to_log();
    cr_assert(counter() == 0 && !exists(FILE_NAME));
    cr_assert(counter() == 0 && logged("") == 1 && logged("dropped") == 1);
}

Test(state, every_truncation_and_every_flipped_bit_is_dropped_with_one_line)
{
    char *good;
    size_t size;
    ASSERT_OK(file_read_all(state_file(&key).text, KIB, &good, &size, &error));
    for (size_t kept = 0; kept < size; kept++)
        assert_dropped(good, kept);
    assert_dropped(good, size + 1);
    for (size_t bit = 0; bit < 8 * size; bit++) {
        good[bit / 8] ^= 1 << bit % 8;
        assert_dropped(good, size);
        good[bit / 8] ^= 1 << bit % 8;
    }
    free(good);
}

Test(state, file_under_another_name_is_dropped)
{
    key.identity++;
    cr_assert(link(scratch_path(FILE_NAME).text, state_file(&key).text) == 0);
    cr_assert(count_up(1) && counter() == 1 && logged("about something else") == 1);
}

Test(state, later_version_is_neither_dropped_nor_overwritten)
{
    key.identity++;
    key.version = 2;
    cr_assert(count_up(2));
    key.version = 1;
    cr_assert(counter() == 0 && logged("Upgrade sluice") == 1);
    cr_assert(!count_up(1));
    ASSERT_SAYS(error.message, "format version 2");
    key.version = 2;
    cr_assert(counter() == 2);
}

Test(state, processes_lose_none_of_each_others_updates)
{
    pid_t first = start_process(count_up, 20), second = start_process(count_up, 20);
    await_process(first);
    await_process(second);
    cr_assert(counter() == 41);
}

static void die(int signal)
{
    (void)signal;
    raise(SIGKILL);
}

static bool die_while_writing(uint32_t bytes)
{
    signal(SIGXFSZ, die);
    return setrlimit(RLIMIT_FSIZE, &(struct rlimit){bytes, bytes}) == 0 && count_up(1);
}

Test(state, writer_killed_halfway_leaves_the_old_file_and_no_lock)
{
#ifdef __SANITIZE_THREAD__
    cr_skip_test("ThreadSanitizer holds the signal back until the write has failed");
#endif
    int how;
    cr_assert(waitpid(start_process(die_while_writing, 20), &how, 0) > 0 && WTERMSIG(how) == SIGKILL);
    cr_assert(exists("deep/state/counter/unfinished") && counter() == 1);
    cr_assert(count_up(1) && counter() == 2);
    cr_assert(!exists("deep/state/counter/unfinished") && logged("") == 0);
}

Test(state, full_disk_costs_only_the_saving)
{
    limit_file_size(20);
    bool saved = count_up(1);
    limit_file_size(UINT64_MAX);
    cr_assert(!saved && counter() == 1 && !exists("deep/state/counter/unfinished"));
    ASSERT_SAYS(error.message, "has room");
}

Test(state, read_only_folder_costs_only_the_saving)
{
    obey_permissions();
    cr_assert(chmod(scratch_path("deep/state/counter").text, 0500) == 0);
    cr_expect(!count_up(1) && state_remove(&key, &error) == FAILED && counter() == 1);
    cr_assert(chmod(scratch_path("deep/state/counter").text, 0700) == 0);
    ASSERT_SAYS(error.message, "Permission denied");
}

Test(whole_file, follows_a_link_and_keeps_the_old_content_on_failure)
{
    struct path target = scratch_file("target", "old", 3), alias = scratch_path("alias");
    cr_assert(symlink("target", alias.text) == 0 && chmod(target.text, 0600) == 0);
    ASSERT_OK(file_write_all(alias.text, "new", 3, &error));
    limit_file_size(4);
    status result = file_write_all(alias.text, "too long", 8, &error);
    limit_file_size(UINT64_MAX);
    cr_assert(result == FAILED);
    char *text;
    size_t size;
    ASSERT_OK(file_read_all(target.text, KIB, &text, &size, &error));
    cr_assert(strcmp(text, "new") == 0 && mode_of("target") == 0600);
    free(text);
}

static bool die_while_drafting(uint32_t unused)
{
    (void)unused;
    struct draft draft;
    return draft_begin(&draft, scratch_path("target").text) == 0; /* and the process ends with no clearing up */
}

Test(whole_file, removes_the_draft_of_a_dead_writer_but_not_that_of_a_living_one)
{
    struct path target = scratch_path("target");
    for (int i = 0; i < 2; i++)
        await_process(start_process(die_while_drafting, 0));
    cr_assert(exists("target.sluice-1.tmp") && !exists("target.sluice-2.tmp"));
    struct draft living;
    cr_assert(draft_begin(&living, target.text) == 0 && fputs("slow", living.file) >= 0);
    ASSERT_OK(file_write_all(target.text, "quick", 5, &error));
    cr_assert_eq(draft_finish(&living), 0);
    struct stat facts;
    cr_assert(stat(target.text, &facts) == 0 && facts.st_size == 4);
    cr_assert(!exists("target.sluice-1.tmp") && !exists("target.sluice-2.tmp"));
}

Test(whole_file, writes_into_a_pipe)
{
    int ends[2];
    char name[32], text[8] = "";
    cr_assert(pipe(ends) == 0);
    snprintf(name, sizeof name, "/dev/fd/%d", ends[1]);
    ASSERT_OK(file_write_all(name, "piped", 5, &error));
    cr_assert(read(ends[0], text, sizeof text) == 5 && strcmp(text, "piped") == 0);
}
