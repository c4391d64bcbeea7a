#include "tools/pull/placing.h"

#include <criterion/criterion.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/text_file.h"
#include "tests/support/mock_hub.h"

#define ONE "m-00001-of-00003.gguf"
#define TWO "m-00002-of-00003.gguf"
#define THREE "m-00003-of-00003.gguf"

enum { SIZE = 5000 };

static void serve_shards(void)
{
    mock_hub_start();
    mock_hub_add("Q4/" ONE, SIZE);
    mock_hub_add("Q4/" TWO, SIZE);
    mock_hub_add("Q4/" THREE, SIZE);
}

TestSuite(placing, .init = serve_shards);

static struct pulled assert_pulls_whole(struct pulled pulled, const char *folder)
{
    static const char *const shards[] = {ONE, TWO, THREE};
    ASSERT_PULLED(pulled);
    for (size_t i = 0; i < COUNT_OF(shards); i++)
        cr_assert(mock_hub_matches(path_join("Q4", shards[i]).text, path_join(folder, shards[i]).text), "%s",
                  shards[i]);
    cr_assert_str_eq(pulled.out, scratch_path("%s/" ONE "\n", folder).text);
    return pulled;
}

static bool is_link(const char *name)
{
    struct stat info;
    return lstat(scratch_path("%s", name).text, &info) == 0 && S_ISLNK(info.st_mode);
}

static void make_link(const char *target, const char *name)
{
    struct path link = scratch_file(name, "", 0);
    cr_assert(unlink(link.text) == 0 && symlink(target, link.text) == 0);
}

Test(placing, first_folder_ends_up_with_the_whole_model)
{
    mock_hub_copy("Q4/" ONE, SIZE, "b/Q4/" ONE);
    mock_hub_copy("Q4/" TWO, 3000, "c/" TWO);
    struct pulled pulled = assert_pulls_whole(PULL("acme/model", "a", "b", "c"), "a/Q4");
    cr_assert(is_link("a/Q4/" ONE) && is_link("a/Q4/" TWO) && !is_link("a/Q4/" THREE));
    cr_assert(mock_hub_matches("Q4/" TWO, "c/" TWO));
    cr_assert_null(strstr(pulled.requests, ONE));
    ASSERT_SAYS(pulled.requests, TWO " bytes=3000-");
    cr_assert(scratch_size("c/" TWO ".old") < 0 && scratch_size("c/" TWO ".part.adopted") < 0);

    unlink(scratch_path("b/Q4/" ONE).text);
    pulled = assert_pulls_whole(PULL("acme/model", "a"), "a/Q4");
    cr_assert_null(strstr(pulled.requests, TWO));
}

Test(placing, missing_shard_joins_those_kept_without_their_subfolder)
{
    mock_hub_copy("Q4/" TWO, SIZE, "a/" TWO);
    assert_pulls_whole(PULL("acme/model:" TWO, "a"), "a");
    cr_assert_eq(scratch_size("a/Q4"), -1);
}

Test(placing, pointers_and_error_pages_are_replaced)
{
    static const char pointer[] = "version https://git-lfs.github.com/spec/v1\n", page[2 * SIZE] = "\n<!DOCTYPE html>";
    scratch_file("a/Q4/" ONE, pointer, strlen(pointer));
    scratch_file("a/Q4/" TWO, page, sizeof page);
    scratch_file("a/Q4/" THREE, "", 0);
    struct pulled pulled = assert_pulls_whole(PULL("acme/model", "a"), "a/Q4");
    cr_assert_null(strstr(pulled.requests, "bytes="));
    cr_assert_null(strstr(pulled.log, ".old"));
}

Test(placing, cache_snapshot_gets_its_blobs_back)
{
    struct path gone = mock_hub_blob_name("Q4/" ONE), cut = mock_hub_blob_name("Q4/" TWO);
    mock_hub_copy("Q4/" TWO, 100, cut.text);
    make_link(path_join("../../..", gone.text).text, "snapshots/1/Q4/" ONE);
    make_link(path_join("../../..", cut.text).text, "snapshots/1/Q4/" TWO);
    struct pulled pulled = assert_pulls_whole(PULL("acme/model", "snapshots/1"), "snapshots/1/Q4");
    cr_assert(mock_hub_matches("Q4/" ONE, gone.text) && mock_hub_matches("Q4/" TWO, cut.text));
    cr_assert(is_link("snapshots/1/Q4/" ONE) && is_link("snapshots/1/Q4/" TWO));
    ASSERT_SAYS(pulled.requests, TWO " bytes=100-");
}

Test(placing, blob_of_another_revision_is_left_alone)
{
    struct path other = mock_hub_blob_name("Q4/" TWO);
    mock_hub_copy("older", 100, other.text);
    make_link(path_join("../..", other.text).text, "a/Q4/" ONE);
    struct pulled pulled = PULL("acme/model", "a");
    ASSERT_REFUSED(pulled, "another version");
    cr_assert_eq(scratch_size(other.text), 100);
}

Test(placing, larger_or_different_weights_stop_the_pull)
{
    for (size_t size = SIZE; size <= SIZE + 1; size++) {
        mock_hub_copy("mine", size, "a/Q4/" TWO);
        struct pulled pulled = PULL("acme/model", "a");
        ASSERT_REFUSED(pulled, "is not the repository's Q4/" TWO);
        cr_assert_eq(scratch_size("a/Q4/" TWO), (int64_t)size);
        cr_assert_null(strstr(pulled.requests, "resolve"));
    }
}

Test(placing, preallocated_file_is_not_taken_for_whole)
{
    mock_hub_add("large.gguf", 33 * MIB);
    cr_assert(truncate(mock_hub_copy("large.gguf", MIB, "a/large.gguf").text, 33 * MIB) == 0);
    struct pulled pulled = PULL("acme/model:large.gguf", "a");
    ASSERT_REFUSED(pulled, "damaged");
}

Test(placing, shorter_file_of_the_users_is_given_back_even_after_a_break)
{
    mock_hub_add("mine", 700);
    mock_hub_copy("mine", 700, "a/Q4/" ONE);
    scratch_file("a/Q4/" ONE ".old", "older", 5);
    mock_hub_set("mishaps", "cut 404");
    cr_assert_eq(PULL("acme/model", "a").result, FAILED);
    struct pulled pulled = assert_pulls_whole(PULL("acme/model", "a"), "a/Q4");
    cr_assert(mock_hub_matches("mine", "a/Q4/" ONE ".old2"));
    cr_assert_eq(scratch_size("a/Q4/" ONE ".old"), 5);
    ASSERT_SAYS(pulled.log, ONE ".old2");
}

Test(placing, short_file_in_the_way_of_a_link_is_kept)
{
    mock_hub_copy("mine", 700, "a/Q4/" ONE);
    mock_hub_copy("Q4/" ONE, SIZE, "b/Q4/" ONE);
    assert_pulls_whole(PULL("acme/model", "a", "b"), "a/Q4");
    cr_assert_eq(scratch_size("a/Q4/" ONE ".old"), 700);
}

Test(placing, edited_config_stays_beside_its_own_weights_only)
{
    mock_hub_add("config.json", 100);
    mock_hub_add("model.safetensors", SIZE);
    mock_hub_copy("edited", 120, "a/config.json");
    struct pulled pulled = PULL("acme/model", "a");
    ASSERT_REFUSED(pulled, "is not the repository's config.json");

    mock_hub_copy("model.safetensors", 10, "a/model.safetensors");
    pulled = PULL("acme/model", "a");
    ASSERT_PULLED(pulled);
    ASSERT_SAYS(pulled.log, "config.json differs");
    cr_assert_eq(scratch_size("a/config.json"), 120);
}

/* Places files of 30, 50 and 40 KiB in folders a and b, and spells out which folder each got. */
static status place(uint64_t a_kib, uint64_t b_kib, bool one_drive, char folders[4], struct error *error)
{
    struct remote_file files[] = {
        {"x.gguf", 30 * KIB, "", true}, {"y.gguf", 50 * KIB, "", true}, {"z.gguf", 40 * KIB, "", true}};
    struct path a = scratch_path("a"), b = scratch_path("b");
    struct placing placing;
    TRY(placing_open(&placing, &(struct text_list){{a.text, b.text}, 2}, error));
    placing.folders[0].free_bytes = a_kib * KIB;
    placing.folders[1].free_bytes = b_kib * KIB;
    placing.folders[1].device += !one_drive;
    status result = placing_decide(&placing, &(struct repository){"acme/model", files, COUNT_OF(files)}, error);
    for (size_t i = 0; i < placing.count && result == OK; i++)
        folders[placing.placements[i].file - files] = *path_name(path_parent(placing.placements[i].at.path.text).text);
    placing_free(&placing);
    return result;
}

Test(room, new_files_go_where_they_fit)
{
    struct error error;
    char folders[4] = "";
    ASSERT_OK(place(120, 999, false, folders, &error));
    cr_assert_str_eq(folders, "aaa");
    ASSERT_OK(place(80, 40, false, folders, &error));
    cr_assert_str_eq(folders, "aab");
    cr_assert_eq(place(60, 60, false, folders, &error), FAILED);
    ASSERT_SAYS(error.message, "120.0 KiB still to fetch");
    ASSERT_SAYS(error.message, "/b has 60.0 KiB free");
}

Test(room, folders_on_one_drive_share_its_space)
{
    struct error error;
    char folders[4] = "";
    cr_assert_eq(place(100, 100, true, folders, &error), FAILED);
    ASSERT_SAYS(error.message, "/b shares that of");
}

Test(room, begun_file_needs_only_its_rest_but_needs_it_where_it_lies)
{
    struct error error;
    char folders[4] = "";
    mock_hub_copy("y", 45 * KIB, "a/y.gguf.part");
    ASSERT_OK(place(5, 70, false, folders, &error));
    cr_assert_str_eq(folders, "bab");
    cr_assert_eq(place(4, 999, false, folders, &error), FAILED);
    ASSERT_SAYS(error.message, "y.gguf needs 5.0 KiB more where it lies");
}
