#include <fcntl.h>
#include <glob.h>
#include <linux/magic.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "engine/prefixes/shelf.h"
#include "io/text_file.h"
#include "io/whole_file.h"
#include "tests/support/models.h"
#include "tests/support/prefixes.h"

static glob_t files;

static void start(void)
{
    keeper_load((sluice_options){.context_tokens = 8 * BLOCK});
}

static void stop(void)
{
    globfree(&files);
    keeper_unload();
}

TestSuite(disk, .init = start, .fini = stop);

static size_t list_files(void)
{
    globfree(&files);
    files = (glob_t){0};
    glob(scratch_path("state/prefixes/*").text, 0, NULL, &files);
    return files.gl_pathc;
}

static struct stat facts_of(const char *path)
{
    struct stat facts;
    cr_assert(stat(path, &facts) == 0, "%s is gone", path);
    return facts;
}

Test(disk, prefixes_outlive_a_restart_and_match_to_the_token)
{
    keeper_open(AMPLE_BLOCKS, AMPLE_BLOCKS);
    serve_prompt_hastily(PROMPT(1, 330));
    keeper_load((sluice_options){.thread_count = 2, .batch_rows = 50});
    keeper_open(0, AMPLE_BLOCKS);
    cr_assert_eq(prefixes_usage(keeper.prefixes).disk_bytes, 6 * keeper.file_bytes);
    cr_assert_eq(matched(PROMPT(1, 400)), 330);
    cr_assert_eq(serve_prompt(PROMPT(1, 330)), 329);
    cr_assert_eq(serve_prompt(continued(PROMPT(1, 70), 2, 5)), 70);
    cr_assert_eq(serve_prompt(continued(PROMPT(1, 64), 2, 5)), 64);
    cr_assert_eq(logged(""), 0);
}

Test(disk, what_ram_has_lost_of_a_prefix_comes_from_disk)
{
    keeper_open(1, AMPLE_BLOCKS);
    serve_prompt(PROMPT(1, 150));
    cr_assert_eq(prefixes_usage(keeper.prefixes).ram_bytes, keeper.block_bytes);
    cr_assert_eq(serve_prompt(PROMPT(1, 160)), 150);
}

Test(disk, room_in_the_context_is_made_by_saving_first)
{
    keeper_load((sluice_options){.context_tokens = 2 * BLOCK});
    keeper_open(AMPLE_BLOCKS, AMPLE_BLOCKS);
    serve_prompt_hastily(PROMPT(1, 100));
    serve_prompt_hastily(PROMPT(2, 100));
    cr_assert_eq(serve_prompt_hastily(PROMPT(1, 128)), 100);

    sluice_sequence *running = new_sequence(keeper.model), *squeezed = new_sequence(keeper.model);
    while (prefixes_make_room(keeper.prefixes))
        continue;
    feed_text(running, 1, 1);
    size_t shared_count;
    cr_assert_not(prefixes_restore(keeper.prefixes, PROMPT(2, 100).tokens, 100, squeezed, &shared_count));
    cr_assert_eq(sluice_sequence_length(squeezed), 0);
    sluice_sequence_free(running);
    sluice_sequence_free(squeezed);
    cr_assert_eq(serve_prompt(PROMPT(2, 101)), 100);
}

Test(disk, a_shared_start_is_stored_once_and_a_new_turn_writes_only_its_own)
{
    keeper_open(0, AMPLE_BLOCKS);
    serve_prompt(PROMPT(1, 128));
    cr_assert_eq(list_files(), 2);
    int first = open(files.gl_pathv[0], O_RDONLY), second = open(files.gl_pathv[1], O_RDONLY);
    serve_prompt(PROMPT(1, 140));
    serve_prompt(PROMPT(1, 150));
    serve_prompt(PROMPT(1, 145));
    cr_assert_eq(list_files(), 3);
    serve_prompt(continued(PROMPT(1, 128), 2, 9));
    cr_assert_eq(list_files(), 4);
    struct stat facts[2];
    cr_assert(fstat(first, &facts[0]) == 0 && fstat(second, &facts[1]) == 0);
    cr_assert(facts[0].st_nlink == 1 && facts[1].st_nlink == 1, "they were not replaced");
}

static void assert_private_and_uncached(const char *path)
{
    cr_assert_eq(facts_of(path).st_mode & 0777, 0600);
    struct statfs system;
    if (statfs(path, &system) == 0 && system.f_type == TMPFS_MAGIC)
        cr_skip_test("files on tmpfs are nowhere but in the page cache");
    int fd = open(path, O_RDONLY);
    uint8_t *mapped = mmap(NULL, keeper.file_bytes, PROT_READ, MAP_SHARED, fd, 0), is_cached[256] = {0};
    cr_assert(mapped != MAP_FAILED && mincore(mapped, keeper.file_bytes, is_cached) == 0);
    for (size_t page = 1; page < COUNT_OF(is_cached); page++)
        cr_assert_eq(is_cached[page] & 1, 0);
    munmap(mapped, keeper.file_bytes);
    close(fd);
}

Test(disk, files_are_the_owners_alone_and_stay_out_of_the_page_cache)
{
    umask(0);
    keeper_open(0, AMPLE_BLOCKS);
    serve_prompt(PROMPT(1, 10));
    cr_assert_eq(serve_prompt(PROMPT(1, 10)), 9);
    cr_assert_eq(list_files(), 1);
    cr_assert_eq(facts_of(keeper.folder.text).st_mode & 0777, 0700);
    assert_private_and_uncached(files.gl_pathv[0]);
}

/* Field case 15. */
Test(disk, a_full_folder_drops_neither_the_shared_start_nor_what_is_about_to_be_used)
{
    keeper_open(0, 6);
    struct prompt system = PROMPT(1, 128), conversation = continued(system, 2, 100);
    serve_prompt(conversation);
    serve_prompt(continued(system, 3, 10));
    serve_prompt(continued(system, 4, 10));
    keeper_open(0, 6);
    cr_assert_eq(matched(continued(conversation, 9, 5)), 228, "the oldest is queued");
    for (uint32_t seed = 5; seed < 8; seed++) {
        cr_assert_eq(serve_prompt(continued(system, seed, 10)), 128);
        cr_assert_eq(list_files(), 6);
    }
    cr_assert_eq(serve_prompt(continued(conversation, 9, 5)), 228);
    cr_assert_eq(matched(continued(system, 3, 10)), 128);
    cr_assert_eq(matched(continued(system, 7, 10)), 138);
}

Test(disk, a_prefix_beyond_the_limit_keeps_its_start)
{
    keeper_open(0, 3);
    serve_prompt(PROMPT(1, 300));
    cr_assert_eq(matched(PROMPT(1, 300)), 3 * BLOCK);
    keeper_open(0, 2);
    keeper_open(0, 2);
    cr_assert(list_files() == 2 && matched(PROMPT(1, 300)) == 2 * BLOCK && logged("") == 0);
}

Test(disk, another_file_time_setting_or_instruction_set_shares_nothing)
{
    keeper_open(0, AMPLE_BLOCKS);
    serve_prompt(PROMPT(1, 10));
    keeper.model->blueprint.shape.rope.theta *= 2;
    keeper_open(0, AMPLE_BLOCKS);
    cr_assert_eq(matched(PROMPT(1, 10)), 0);
    start();
    keeper.model->backend->name[0]++;
    keeper_open(0, AMPLE_BLOCKS);
    cr_assert_eq(matched(PROMPT(1, 10)), 0);
    start();
    keeper_open(0, AMPLE_BLOCKS);
    cr_assert_eq(matched(PROMPT(1, 10)), 10);
    folder_note_use(keeper.model_path.text, 1);
    start();
    keeper_open(0, AMPLE_BLOCKS);
    cr_assert(matched(PROMPT(1, 10)) == 0 && list_files() == 1);
}

/* By a copy with another time, as a patch that the identity misses would be. */
static void replace_model(void)
{
    struct path newer = scratch_path("newer.gguf");
    char *bytes;
    size_t size;
    struct error error;
    ASSERT_OK(file_read_all(keeper.model_path.text, GIB, &bytes, &size, &error));
    ASSERT_OK(file_write_all(newer.text, bytes, size, &error));
    free(bytes);
    folder_note_use(newer.text, 1);
    cr_assert_eq(rename(newer.text, keeper.model_path.text), 0);
}

Test(disk, a_file_that_replaces_the_open_one_does_not_inherit_its_prefixes)
{
    replace_model();
    keeper_open(0, AMPLE_BLOCKS);
    serve_prompt(PROMPT(1, 10));
    start();
    keeper_open(0, AMPLE_BLOCKS);
    cr_assert(matched(PROMPT(1, 10)) == 0 && list_files() == 1);
}

/* The trunk's choice is logged once the identity is known, and before the files are opened for good. */
static void replace_at_trunk(void *context, const char *line)
{
    (void)context;
    if (strstr(line, "--trunk"))
        replace_model();
}

Test(disk, a_file_that_is_replaced_while_it_is_opened_is_refused)
{
    sluice_model *model;
    sluice_error error;
    sluice_set_log(replace_at_trunk, NULL);
    cr_assert_eq(sluice_open(keeper.model_path.text, &(sluice_options){.trunk = "q8"}, &model, &error), SLUICE_FAILED);
    ASSERT_SAYS(error.message, "changed while it was being opened");
}

Test(disk, each_kv_type_restores_its_own_prefixes_and_no_others)
{
    static const char *const types[] = {"f16", "q8", "q4"};
    for (size_t i = 0; i < 2 * COUNT_OF(types); i++) {
        keeper_load((sluice_options){.context_tokens = 8 * BLOCK, .kv = types[i % COUNT_OF(types)]});
        keeper_open(0, AMPLE_BLOCKS);
        cr_assert_eq(serve_prompt(PROMPT(1, 70)), i < COUNT_OF(types) ? 0 : 69);
    }
    keeper.model->kv_type = KV_Q8; /* padding can make the blocks of two types equally large */
    keeper_open(0, AMPLE_BLOCKS);
    cr_assert_eq(matched(PROMPT(1, 70)), 0);
}

Test(disk, a_prefix_serves_only_the_lossy_setting_that_saved_it)
{
    const struct lossy settings[] = {{0, 0}, {0.5, 0}, {0.6, 0}, {0, 0.5}, {0.5, 0.5}};
    for (size_t i = 0; i < 2 * COUNT_OF(settings); i++) {
        struct lossy lossy = settings[i % COUNT_OF(settings)];
        keeper_load(
            (sluice_options){.context_tokens = 8 * BLOCK, .expert_top_p = lossy.top_p, .prefer_cached = lossy.margin});
        keeper_open(0, AMPLE_BLOCKS);
        cr_assert_eq(matched(PROMPT(1, 10)), i < COUNT_OF(settings) ? 0 : 10);
        if (i < COUNT_OF(settings))
            serve_prompt(PROMPT(1, 10));
    }
}

static void age_files(uint64_t days)
{
    for (size_t f = list_files(); f-- > 0;) {
        uint64_t seconds = (uint64_t)facts_of(files.gl_pathv[f]).st_mtime - days * 24 * 3600;
        folder_note_use(files.gl_pathv[f], seconds * 1000000000);
    }
}

Test(disk, old_files_of_other_models_count_and_go_first)
{
    keeper_open(0, 2);
    serve_prompt(PROMPT(1, 10));
    age_files(5);
    keeper.model->identity++;
    keeper_open(0, 2);
    serve_prompt(PROMPT(1, 10));
    age_files(2);
    struct path notes = scratch_file("state/prefixes/notes.prefix", "mine", 4);
    keeper.model->identity--;
    keeper_open(0, 2);
    serve_prompt(PROMPT(2, 10));
    cr_assert(matched(PROMPT(1, 10)) == 10 && matched(PROMPT(2, 10)) == 10);
    cr_assert(list_files() == 3 && facts_of(notes.text).st_size == 4);
}

/* Of the second block of three. */
static struct path middle_file(void)
{
    serve_prompt(PROMPT(1, 150));
    struct series series = {provenance_of(keeper.model), keeper.block_bytes, KV_F16, CONTENT_BLOCK};
    struct prompt prompt = PROMPT(1, 150);
    struct key root = series_root(&series), first = key_after(root, prompt.tokens, BLOCK);
    struct filed filed = {{first, key_after(first, prompt.tokens + BLOCK, BLOCK), 0}, root.high, 0};
    struct path path;
    memcpy(path.text, folder_path(keeper.folder.text, &filed).text, sizeof path.text);
    return path;
}

Test(disk, a_damaged_file_is_dropped_and_written_again)
{
    keeper_open(0, AMPLE_BLOCKS);
    struct path path = middle_file();
    const off_t places[] = {0, 8, 100, 3000, 4096, (off_t)keeper.file_bytes - 1, -5000, -1};
    for (unsigned i = 0; i < COUNT_OF(places); i++) {
        int fd = open(path.text, O_RDWR);
        uint8_t byte = 0;
        if (places[i] < 0)
            cr_assert(ftruncate(fd, -places[i] - 1) == 0);
        else
            cr_assert(pread(fd, &byte, 1, places[i]) == 1 && pwrite(fd, &(uint8_t){byte ^ 1}, 1, places[i]) == 1);
        close(fd);
        cr_assert_eq(serve_prompt(PROMPT(1, 150)), BLOCK);
        cr_assert(logged("is damaged and was dropped") == i + 1 && list_files() == 3);
    }
    cr_assert_eq(serve_prompt(PROMPT(1, 150)), 149);
}

Test(disk, a_file_under_the_name_of_another_is_not_believed)
{
    keeper_open(0, AMPLE_BLOCKS);
    struct path path = middle_file();
    list_files();
    cr_assert(unlink(path.text) == 0 &&
              link(files.gl_pathv[strcmp(files.gl_pathv[0], path.text) == 0], path.text) == 0);
    cr_assert_eq(serve_prompt(continued(PROMPT(1, 100), 2, 5)), BLOCK);
    cr_assert_eq(logged("not what its name says"), 1);
}

Test(disk, a_full_disk_costs_only_the_saving)
{
    keeper_open(AMPLE_BLOCKS, AMPLE_BLOCKS);
    limit_file_size(keeper.file_bytes / 2);
    serve_prompt(PROMPT(1, 100));
    cr_assert_eq(serve_prompt(PROMPT(1, 110)), 100);
    cr_assert(logged("are not being saved") == 1 && list_files() == 0);
    limit_file_size(UINT64_MAX);
    serve_prompt(PROMPT(1, 120));
    cr_assert_eq(list_files(), 2);
}

Test(disk, a_read_only_folder_still_gives_what_it_has)
{
    keeper_open(0, AMPLE_BLOCKS);
    serve_prompt(PROMPT(1, 70));
    obey_permissions();
    cr_assert(chmod(keeper.folder.text, 0500) == 0);
    keeper_open(0, AMPLE_BLOCKS);
    size_t restored_count = serve_prompt(PROMPT(1, 140));
    chmod(keeper.folder.text, 0700);
    cr_assert(restored_count == 70 && logged("Permission denied") == 1 && logged("") == 1);
}

Test(disk, the_last_of_the_free_space_is_left)
{
    cr_assert(mkdir(scratch_path("state").text, 0700) == 0 && mkdir(keeper.folder.text, 0700) == 0);
    struct statvfs disk;
    cr_assert(statvfs(keeper.folder.text, &disk) == 0);
    /* A block that would fit in what is free, but for the reserve. */
    uint64_t bytes = align_down(left_after(disk.f_bavail, disk.f_blocks / 40) * disk.f_frsize, BLOCK_BYTES);
    struct shelf shelf = {
        state_folder(keeper.folder.text), {{.block_bytes = bytes}}, UINT64_MAX, .reserve_bytes = UINT64_MAX};
    shelf_open(&shelf);
    shelf_save(&shelf, CONTENT_BLOCK, &(struct record){shelf.tree.root, 0, {.count = 1}}, NULL, 1, (struct passage){0});
    shelf_close(&shelf);
    cr_assert(logged("No space left") == 1 && list_files() == 0);
}

Test(disk, two_users_of_a_folder_see_each_others_files_and_share_its_limit)
{
    keeper_open(0, 3);
    struct prefixes *first = keeper.prefixes;
    keeper.prefixes = NULL;
    keeper_open(0, 3);
    serve_prompt(PROMPT(1, 100));
    struct prefixes *second = keeper.prefixes;
    keeper.prefixes = first;
    cr_assert_eq(serve_prompt(PROMPT(1, 110)), 100);
    serve_prompt(PROMPT(2, 100));
    cr_assert_eq(list_files(), 3);
    keeper_close();
    keeper.prefixes = second;
    cr_assert_eq(serve_prompt(PROMPT(1, 120)), BLOCK);
    cr_assert_eq(logged(""), 0);
}

Test(disk, what_a_killed_writer_left_is_removed_but_not_while_it_lives)
{
    keeper_open(0, AMPLE_BLOCKS);
    serve_prompt(PROMPT(1, 10));
    keeper_close();
    struct state_path unfinished;
    int fd = folder_begin_file(keeper.folder.text, &unfinished);
    pid_t writer = fork();
    if (writer == 0)
        _exit(pause());
    close(fd);
    keeper_open(0, AMPLE_BLOCKS);
    size_t while_alive = list_files();
    cr_assert(writer > 0 && kill(writer, SIGKILL) == 0 && waitpid(writer, NULL, 0) == writer);
    keeper_open(0, AMPLE_BLOCKS);
    cr_assert(while_alive == 2 && list_files() == 1 && matched(PROMPT(1, 10)) == 10);
}

static const struct backend_ops *cpu_ops;
static pthread_t leader;
static unsigned download_count, upload_count, stray_count;
static bool card_is_broken;

static status download(struct backend *backend, void *host, const void *from, size_t bytes, struct error *error)
{
    stray_count += !pthread_equal(pthread_self(), leader);
    download_count += bytes == keeper.block_bytes;
    return card_is_broken ? FAIL(error, "The card is broken.") : cpu_ops->download(backend, host, from, bytes, error);
}

static void upload(struct backend *backend, void *to, const void *host, size_t bytes)
{
    stray_count += !pthread_equal(pthread_self(), leader);
    upload_count += bytes == keeper.block_bytes;
    cpu_ops->upload(backend, to, host, bytes);
}

Test(disk, a_cards_memory_is_reached_by_the_leader_alone)
{
    static struct backend_ops card_ops;
    cpu_ops = keeper.model->backend->ops;
    card_ops = *cpu_ops;
    card_ops.download = download;
    card_ops.upload = upload;
    keeper.model->backend->ops = &card_ops;
    keeper.model->backend->device_bytes = 1;
    leader = pthread_self();

    keeper_open(0, AMPLE_BLOCKS);
    serve_prompt_hastily(PROMPT(1, 300));
    cr_assert(prefixes_tend(keeper.prefixes), "it takes one piece at a time");
    keeper_open(0, AMPLE_BLOCKS);
    cr_assert_eq(serve_prompt(PROMPT(1, 300)), 299);
    cr_assert(download_count == 5 && upload_count == 5 && stray_count == 0);

    serve_prompt_hastily(PROMPT(2, 10));
    card_is_broken = true;
    keeper_settle();
    cr_assert(logged("The card is broken.") == 1 && list_files() == 5);
}

static void check_unsaved_prefix(const char *family)
{
    keeper.model_path = synth_model(family, NULL, family, 1);
    start();
    keeper.model->backend->device_bytes = 1; /* as on a card, each call to tend then saves one piece at most */
    keeper_open(0, AMPLE_BLOCKS);
    struct prompt prompt = PROMPT(1, 300);
    sluice_sequence *sequence = new_sequence(keeper.model);
    sluice_error error;
    cr_assert_eq(sluice_sequence_feed(sequence, prompt.tokens, prompt.count, NULL, NULL, &error), SLUICE_OK);
    prefixes_keep(keeper.prefixes, sequence, prompt.count);
    prefixes_keep_snapshot(keeper.prefixes, sequence, sequence->table.trail.now, false);
    sluice_sequence_free(sequence);
    do
        cr_assert_eq(matched(prompt), 300);
    while (prefixes_tend(keeper.prefixes) && usleep(200) == 0);
    cr_assert(matched(prompt) == 300 && prefixes_usage(keeper.prefixes).ram_bytes == 0);
}

Test(disk, what_is_over_the_ram_limit_is_of_use_while_it_is_being_saved)
{
    check_unsaved_prefix("qwen3moe");
    check_unsaved_prefix("qwen35moe");
}
