#include <criterion/criterion.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/format/paths.h"
#include "tests/support/mock_hub.h"

#define WEIGHTS "model.safetensors"

enum { SIZE = 300000 };

static void serve_model(void)
{
    mock_hub_start();
    mock_hub_add("config.json", 50);
    mock_hub_add(WEIGHTS, SIZE);
}

TestSuite(reuse, .init = serve_model);

/* Puts `size` bytes of `content` where the cache would have `path`. */
static struct path cache(const char *path, const char *content, size_t size)
{
    const char *folder = "home/.cache/huggingface/hub/models--Acme--Model";
    return mock_hub_copy(content, size, path_join(folder, mock_hub_blob_name(path).text).text);
}

static nlink_t link_count(struct path path)
{
    struct stat info;
    cr_assert(stat(path.text, &info) == 0);
    return info.st_nlink;
}

Test(reuse, whole_blobs_are_not_fetched_and_outlast_the_cache)
{
    struct path weights = cache(WEIGHTS, WEIGHTS, SIZE), config = cache("config.json", "config.json", 50);
    mock_hub_copy(WEIGHTS, 100, "a/" WEIGHTS ".part");
    struct pulled pulled = PULL("acme/model", "a");
    ASSERT_PULLED(pulled);
    cr_assert_null(strstr(pulled.requests, "resolve"));
    ASSERT_SAYS(pulled.log, "from the Hugging Face cache");
    cr_assert_eq(link_count(weights), 2, "The weights take their room twice.");
    cr_assert_eq(link_count(config), 1, "An edit of the config would change the cache's.");
    cr_assert_eq(scratch_size("a/" WEIGHTS ".part"), -1);

    scratch_remove("home/.cache");
    cr_assert(mock_hub_matches(WEIGHTS, "a/" WEIGHTS) && mock_hub_matches("config.json", "a/config.json"));
}

Test(reuse, short_or_damaged_blob_is_fetched_and_left_alone)
{
    cache("config.json", "config.json", 49);
    struct path weights = cache(WEIGHTS, "other", SIZE);
    struct pulled pulled = PULL("acme/model", "a");
    ASSERT_PULLED(pulled);
    ASSERT_SAYS(pulled.log, WEIGHTS " is damaged");
    cr_assert(mock_hub_matches(WEIGHTS, "a/" WEIGHTS) && mock_hub_matches("config.json", "a/config.json"));
    cr_assert_eq(link_count(weights), 1);
}

Test(reuse, cache_on_another_drive_is_copied_only_to_a_named_folder)
{
    char other[] = "/dev/shm/sluice-test-XXXXXX";
    struct stat here, there;
    if (stat("/dev/shm", &there) != 0 || stat(scratch_path(".").text, &here) != 0 || here.st_dev == there.st_dev ||
        !mkdtemp(other))
        cr_skip_test("/dev/shm is no second file system to write to");
    cache(WEIGHTS, WEIGHTS, SIZE);
    struct file_path own = path_join(other, "sluice/models/acme/model/" WEIGHTS), named = path_join(other, WEIGHTS);
    setenv("XDG_DATA_HOME", other, 1);
    cr_assert(symlink(other, scratch_path("far").text) == 0);

    struct pulled to_own = PULL("acme/model"), to_named = PULL("acme/model", "far");
    bool is_link = lstat(own.text, &there) == 0 && S_ISLNK(there.st_mode);
    bool is_copy = lstat(named.text, &there) == 0 && S_ISREG(there.st_mode);
    bool are_whole =
        mock_hub_matches(WEIGHTS, "far/" WEIGHTS) && mock_hub_matches(WEIGHTS, "far/sluice/models/acme/model/" WEIGHTS);
    scratch_remove("far/sluice");
    unlink(named.text);
    unlink(path_join(other, "config.json").text);
    unlink(path_join(other, ".sluice-source").text);
    cr_assert(rmdir(other) == 0);
    ASSERT_PULLED(to_own);
    ASSERT_PULLED(to_named);
    cr_assert(is_link && is_copy && are_whole);
    cr_assert(!strstr(to_own.requests, WEIGHTS) && !strstr(to_named.requests, WEIGHTS));
}
