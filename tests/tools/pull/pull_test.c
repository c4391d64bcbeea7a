#include <arpa/inet.h>
#include <criterion/criterion.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "engine/format/locate.h"
#include "io/text_file.h"
#include "tests/support/mock_hub.h"
#include "tools/pull/files.h"

enum { SIZE = 100000 };

static void serve_one_file(void)
{
    mock_hub_start();
    mock_hub_add("m.gguf", SIZE);
}

TestSuite(pull, .init = serve_one_file);

static void assert_arrived(const struct pulled *pulled)
{
    ASSERT_PULLED(*pulled);
    cr_assert(mock_hub_matches("m.gguf", "a/m.gguf"));
    cr_assert_eq(scratch_size("a/m.gguf.part"), -1);
}

Test(pull, safetensors_model_goes_to_the_models_folder)
{
    static const char *const wanted[] = {"config.json", "model-1.safetensors", "model-2.safetensors", "tokenizer.json"};
    mock_hub_add("README.md", 10);
    mock_hub_add("onnx/config.json", 10);
    for (size_t i = 0; i < COUNT_OF(wanted); i++)
        mock_hub_add(wanted[i], 1000 * i);
    struct pulled pulled = PULL("acme/model");
    ASSERT_PULLED(pulled);

    const char *folder = "home/.local/share/sluice/models/acme/model";
    for (size_t i = 0; i < COUNT_OF(wanted); i++)
        cr_assert(mock_hub_matches(wanted[i], path_join(folder, wanted[i]).text), "%s", wanted[i]);
    cr_assert_eq(scratch_size(path_join(folder, "README.md").text), -1);
    cr_assert_str_eq(pulled.out, scratch_path("%s\n", folder).text);
    ASSERT_SAYS(pulled.log, "sluice run ");

    struct error error;
    char *source;
    size_t size;
    ASSERT_OK(file_read_all(scratch_path("%s/" SOURCE_FILE_NAME, folder).text, KIB, &source, &size, &error));
    cr_assert_str_eq(source, "acme/model\n");
    free(source);

    pulled = PULL("acme/model");
    ASSERT_PULLED(pulled);
    cr_assert_null(strstr(pulled.requests, "resolve"));
}

Test(pull, odd_names_survive_the_address_and_the_hint)
{
    mock_hub_add("it's #1 100%?.gguf", 10);
    struct pulled pulled = PULL("acme/model:it's #1 100%?.gguf", "a");
    ASSERT_PULLED(pulled);
    cr_assert(mock_hub_matches("it's #1 100%?.gguf", "a/it's #1 100%?.gguf"));
    ASSERT_SAYS(pulled.log, "/a/it'\\''s #1 100%?.gguf' -p");
}

Test(pull, token_goes_to_the_hub_alone)
{
    for (int i = 0; i < 7; i++)
        mock_hub_add(path_format("filler-%d", i).text, 1);
    mock_hub_set("gated", "hf_secret");
    setenv("HF_TOKEN", " hf_secret\r\n", 1);
    struct pulled pulled = PULL("acme/model", "a");
    assert_arrived(&pulled);
    ASSERT_SAYS(pulled.requests, "store token=none /api/");
    ASSERT_SAYS(pulled.requests, "store token=none /bytes/");
    cr_assert_null(strstr(pulled.requests, "store token=hf_"));
    cr_assert_null(strstr(pulled.log, "hf_secret"));
}

Test(pull, gated_repository_needs_the_right_token)
{
    mock_hub_set("gated", "hf_secret");
    struct pulled pulled = PULL("acme/model", "a");
    ASSERT_REFUSED(pulled, "set HF_TOKEN");
    cr_assert_eq(scratch_size("a/m.gguf.part"), -1);

    scratch_file("home/.cache/huggingface/token", "hf_secret\n", 10);
    static const char *const wrong[][2] = {{"hf_other", "HTTP 403"}, {"hf_other\nX: y", "more than a token"}};
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        setenv("HF_TOKEN", wrong[i][0], 1);
        pulled = PULL("acme/model", "a");
        ASSERT_REFUSED(pulled, wrong[i][1]);
        cr_assert_null(strstr(pulled.error.message, "hf_other"));
    }
    unsetenv("HF_TOKEN");
    pulled = PULL("acme/model", "a");
    assert_arrived(&pulled);
}

Test(pull, proxy_is_used)
{
    setenv("http_proxy", path_format("%s", getenv("HF_ENDPOINT")).text, 1);
    struct pulled pulled = PULL("acme/model", "a");
    assert_arrived(&pulled);
    ASSERT_SAYS(pulled.requests, "proxy token=none /bytes/m.gguf");
}

Test(pull, missing_repository_and_missing_network_are_told_apart)
{
    struct pulled pulled = PULL("acme/absent", "a");
    ASSERT_REFUSED(pulled, "has no repository acme/absent");

    int deaf = socket(AF_INET, SOCK_STREAM, 0);
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    cr_assert(bind(deaf, (void *)&address, size) == 0 && getsockname(deaf, (void *)&address, &size) == 0);
    setenv("HF_ENDPOINT", path_format("http://127.0.0.1:%d", ntohs(address.sin_port)).text, 1);
    pulled = PULL("acme/model", "a");
    ASSERT_REFUSED(pulled, "Cannot reach 127.0.0.1");
    cr_assert_str_empty(pulled.log, "It retried.");
    cr_assert_eq(scratch_size("a"), -1);
}

Test(pull, bad_listing_is_refused_before_anything_is_written)
{
    static const char *const names[] = {"../x.gguf", "q/../../x.gguf", "/x.gguf", "", "x\\n.gguf", "x\\u0000.gguf"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        mock_hub_set("listing", path_format("[{\"type\": \"file\", \"size\": 1, \"path\": \"%s\"}]", names[i]).text);
        struct pulled pulled = PULL("acme/model", "a");
        ASSERT_REFUSED(pulled, "no safe name");
    }
    mock_hub_set("listing", "<html>Log in</html>");
    struct pulled pulled = PULL("acme/model", "a");
    ASSERT_REFUSED(pulled, "did not answer with a list");
    cr_assert_eq(scratch_size("a"), -1);
}

Test(pull, withheld_checksum_is_reported)
{
    mock_hub_set("listing",
                 "[{\"type\": \"file\", \"size\": 100000, \"path\": \"m.gguf\", \"lfs\": {\"oid\": \"**\"}}]");
    struct pulled pulled = PULL("acme/model", "a");
    assert_arrived(&pulled);
    ASSERT_SAYS(pulled.log, "only its size was checked");
}

Test(pull, progress_renews_the_attempts)
{
    mock_hub_set("mishaps", "503 429 cut 500 502 cut cut cut cut ignore-range");
    struct pulled pulled = PULL("acme/model", "a");
    assert_arrived(&pulled);
    ASSERT_SAYS(pulled.requests, "/bytes/m.gguf bytes=5000-");
    cr_assert_null(strstr(pulled.log, "from the start"));
}

Test(pull, listing_is_asked_for_again_after_429_but_not_after_401)
{
    mock_hub_set("refusals", "401 429");
    struct pulled pulled = PULL("acme/model", "a");
    ASSERT_REFUSED(pulled, "HTTP 401");
    pulled = PULL("acme/model", "a");
    assert_arrived(&pulled);
    ASSERT_SAYS(pulled.log, "429");
}

Test(pull, quantization_is_taken_by_name_or_offered)
{
    mock_hub_add("m-Q4_K_M.gguf", 10);
    struct pulled pulled = PULL("acme/model", "a");
    ASSERT_REFUSED(pulled, "sluice pull acme/model:Q4_K_M");
    pulled = PULL("acme/model:q4_k_m", "a");
    ASSERT_PULLED(pulled);
    cr_assert(mock_hub_matches("m-Q4_K_M.gguf", "a/m-Q4_K_M.gguf") && scratch_size("a/m.gguf") < 0);
}

Test(pull, stall_is_retried)
{
    mock_hub_set("mishaps", "stall none");
    struct pulled pulled = PULL("acme/model", "a");
    assert_arrived(&pulled);
    ASSERT_SAYS(pulled.log, "nothing arrived for");
}

Test(pull, giving_up_keeps_the_part_for_the_next_pull)
{
    mock_hub_set("mishaps", "cut 503 503 503 login-page");
    struct pulled pulled = PULL("acme/model", "a");
    ASSERT_REFUSED(pulled, "Gave up on m.gguf after 4 attempts");
    pulled = PULL("acme/model", "a");
    ASSERT_REFUSED(pulled, "login page");
    cr_assert_eq(scratch_size("a/m.gguf.part"), 1000);
    cr_assert_eq(scratch_size("a/m.gguf"), -1);

    pulled = PULL("acme/model", "a");
    assert_arrived(&pulled);
    ASSERT_SAYS(pulled.requests, "/bytes/m.gguf bytes=1000-");
}

Test(pull, part_that_cannot_be_continued_is_fetched_again)
{
    static const struct {
        const char *content, *mishaps;
        size_t size;
    } cases[] = {{"other", "", 500},
                 {"other", "", SIZE},
                 {"m.gguf", "", SIZE + 1},
                 {"m.gguf", "416", 500},
                 {"m.gguf", "cut corrupt", 0}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        mock_hub_copy(cases[i].content, cases[i].size, "a/m.gguf.part");
        mock_hub_set("mishaps", cases[i].mishaps);
        struct pulled pulled = PULL("acme/model", "a");
        assert_arrived(&pulled);
        ASSERT_SAYS(pulled.log, "from the start");
        unlink(scratch_path("a/m.gguf").text);
    }
}

Test(pull, complete_part_is_only_checked)
{
    mock_hub_copy("m.gguf", SIZE, "a/m.gguf.part");
    struct pulled pulled = PULL("acme/model", "a");
    assert_arrived(&pulled);
    cr_assert_null(strstr(pulled.requests, "resolve"));
}

Test(pull, wrong_bytes_never_get_the_name)
{
    mock_hub_add("config.json", 50);
    mock_hub_copy("m.gguf", 500, "a/m.gguf.part");
    mock_hub_set("mishaps", "corrupt corrupt corrupt");
    struct pulled pulled = PULL("acme/model", "a");
    ASSERT_REFUSED(pulled, "m.gguf does not match its published checksum");
    pulled = PULL("acme/model:config.json", "a");
    ASSERT_REFUSED(pulled, "config.json does not match its published checksum");
    cr_assert(scratch_size("a/m.gguf") < 0 && scratch_size("a/m.gguf.part") < 0 && scratch_size("a/config.json") < 0);
}

Test(pull, second_pull_of_a_file_is_turned_away)
{
    int other = open(mock_hub_copy("m.gguf", 500, "a/m.gguf.part").text, O_RDONLY | O_CLOEXEC);
    cr_assert(flock(other, LOCK_EX) == 0);
    struct pulled pulled = PULL("acme/model", "a");
    ASSERT_REFUSED(pulled, "Another pull");
    cr_assert_eq(scratch_size("a/m.gguf.part"), 500);
}

Test(pull, failed_write_keeps_the_part)
{
    signal(SIGXFSZ, SIG_IGN);
    cr_assert(setrlimit(RLIMIT_FSIZE, &(struct rlimit){SIZE / 2, SIZE / 2}) == 0);
    struct pulled pulled = PULL("acme/model", "a");
    ASSERT_REFUSED(pulled, "Choose another drive");
    cr_assert_eq(scratch_size("a/m.gguf.part"), SIZE / 2);
}

Test(files, full_disk_is_named_with_its_cure)
{
    struct error error;
    errno = ENOSPC;
    cr_assert_eq(fail_to_write("m.gguf.part", &error), FAILED);
    ASSERT_SAYS(error.message, "Free some space and run the same command");
}

static void *interrupt_once_begun(void *puller)
{
    while (scratch_size("a/m.gguf.part") <= 0)
        usleep(1000);
    pthread_kill(*(pthread_t *)puller, SIGINT);
    return NULL;
}

Test(pull, interrupt_keeps_the_part)
{
    mock_hub_set("mishaps", "stall");
    signal(SIGINT, SIG_DFL);
    pthread_t self = pthread_self(), thread;
    cr_assert(pthread_create(&thread, NULL, interrupt_once_begun, &self) == 0);
    cr_assert_eq(PULL("acme/model", "a").result, CANCELLED);
    pthread_join(thread, NULL);
    cr_assert_eq(scratch_size("a/m.gguf.part"), 1000);
}

Test(pull, download_leaves_the_page_cache)
{
    enum { LARGE = 40 << 20, PAGES = LARGE / 4096, TMPFS = 0x01021994 };
    struct statfs system;
    if (statfs(scratch_path(".").text, &system) != 0 || system.f_type == TMPFS)
        cr_skip_test("the build folder lies in memory");
    mock_hub_add("m.gguf", LARGE);
    struct pulled pulled = PULL("acme/model", "a");
    ASSERT_PULLED(pulled);

    void *map = mmap(NULL, LARGE, PROT_READ, MAP_SHARED, open(scratch_path("a/m.gguf").text, O_RDONLY | O_CLOEXEC), 0);
    unsigned char resident[PAGES] = {0};
    cr_assert(map != MAP_FAILED && mincore(map, LARGE, resident) == 0);
    size_t resident_count = 0;
    for (size_t i = 0; i < PAGES; i++)
        resident_count += resident[i] & 1;
    cr_assert_lt(resident_count, PAGES / 10);
    assert_arrived(&pulled);
}
