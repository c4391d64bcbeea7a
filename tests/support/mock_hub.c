#include "tests/support/mock_hub.h"

#include <criterion/criterion.h>
#include <fcntl.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "io/log.h"
#include "io/text_file.h"
#include "tools/pull/choosing.h"
#include "tools/pull/pull.h"

void mock_hub_start(void)
{
    static const char *const foreign[] = {"HF_TOKEN",
                                          "HF_TOKEN_PATH",
                                          "HF_HOME",
                                          "XDG_CACHE_HOME",
                                          "XDG_DATA_HOME",
                                          "HF_HUB_CACHE",
                                          "HUGGINGFACE_HUB_CACHE",
                                          "LLAMA_CACHE",
                                          "http_proxy",
                                          "all_proxy",
                                          "ALL_PROXY",
                                          "no_proxy",
                                          "NO_PROXY"};
    mock_hub_set("requests", "");
    mock_hub_set("sent", "");
    struct path script = source_path("tests/support/mock_hub.py"), folder = scratch_path("hub");
    int lifeline[2], answer[2];
    cr_assert(pipe2(lifeline, O_CLOEXEC) == 0 && pipe2(answer, O_CLOEXEC) == 0);
    pid_t child = fork();
    cr_assert(child >= 0);
    if (child == 0) {
        dup2(lifeline[0], STDIN_FILENO);
        dup2(answer[1], STDOUT_FILENO);
        execlp("python3", "python3", "-S", script.text, folder.text, NULL);
        _exit(127);
    }
    close(answer[1]);
    char port[16] = "";
    cr_assert(read(answer[0], port, sizeof port - 1) > 0, "The mock hub did not start.");
    setenv("HF_ENDPOINT", path_format("http://127.0.0.1:%ld/", strtol(port, NULL, 10)).text, 1);
    setenv("HOME", scratch_path("home").text, 1);
    for (size_t i = 0; i < COUNT_OF(foreign); i++)
        unsetenv(foreign[i]);
}

struct path mock_hub_copy(const char *path, size_t size, const char *name)
{
    uint64_t *words = malloc(size + sizeof *words), seed = XXH64(path, strlen(path), 0);
    cr_assert(words != NULL);
    for (size_t i = 0; i <= size / sizeof *words; i++)
        words[i] = scramble(seed + i);
    struct path copy = scratch_file(name, words, size);
    free(words);
    return copy;
}

void mock_hub_add(const char *path, size_t size)
{
    mock_hub_copy(path, size, path_join("hub/files", path).text);
}

void mock_hub_set(const char *name, const char *text)
{
    scratch_file(path_join("hub", name).text, text, strlen(text));
}

bool mock_hub_matches(const char *path, const char *name)
{
    struct error error;
    char *original = NULL, *copy = NULL;
    size_t original_size, copy_size;
    bool same = file_read_all(scratch_path("hub/files/%s", path).text, GIB, &original, &original_size, &error) == OK &&
                file_read_all(scratch_path("%s", name).text, GIB, &copy, &copy_size, &error) == OK &&
                original_size == copy_size && memcmp(original, copy, copy_size) == 0;
    free(original);
    free(copy);
    return same;
}

int64_t scratch_size(const char *name)
{
    struct stat info;
    return stat(scratch_path("%s", name).text, &info) == 0 ? info.st_size : -1;
}

static void keep_line(void *context, const char *line)
{
    struct pulled *pulled = context;
    size_t length = strlen(pulled->log);
    snprintf(pulled->log + length, sizeof pulled->log - length, "%s\n", line);
}

static void read_scratch(const char *name, char *text, size_t capacity)
{
    int fd = open(scratch_path("%s", name).text, O_RDONLY | O_CLOEXEC);
    cr_assert(fd >= 0 && read(fd, text, capacity - 1) >= 0);
    close(fd);
}

struct requests mock_hub_requests(void)
{
    struct requests requests = {0};
    read_scratch("hub/requests", requests.text, sizeof requests.text);
    return requests;
}

uint64_t mock_hub_sent_bytes(void)
{
    char lines[1 << 16] = "";
    read_scratch("hub/sent", lines, sizeof lines);
    uint64_t bytes = 0;
    for (char *at = lines; *at; at++)
        bytes += strtoull(at, &at, 10);
    return bytes;
}

struct path mock_hub_blob_name(const char *path)
{
    struct error error;
    char *bytes;
    size_t size;
    ASSERT_OK(file_read_all(scratch_path("hub/files/%s", path).text, GIB, &bytes, &size, &error));
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    cr_assert(EVP_DigestInit(context, is_weights(path) ? EVP_sha256() : EVP_sha1()));
    struct file_path header = path_format("blob %zu", size);
    unsigned char sum[EVP_MAX_MD_SIZE];
    unsigned sum_size = 0;
    EVP_DigestUpdate(context, header.text, is_weights(path) ? 0 : strlen(header.text) + 1);
    EVP_DigestUpdate(context, bytes, size);
    EVP_DigestFinal(context, sum, &sum_size);
    EVP_MD_CTX_free(context);
    free(bytes);
    struct path name = {"blobs/"};
    for (size_t i = 0; i < sum_size; i++)
        snprintf(name.text + strlen(name.text), 3, "%02x", sum[i]);
    return name;
}

struct pulled mock_hub_pull(const char *const *words)
{
    struct path folders[4];
    struct arguments arguments = {.command = COMMAND_PULL, .operand = words[0]};
    for (size_t i = 0; i < COUNT_OF(folders) && words[i + 1]; i++) {
        folders[i] = scratch_path("%s", words[i + 1]);
        arguments.to.items[arguments.to.count++] = folders[i].text;
    }
    mock_hub_set("requests", "");
    cr_assert(freopen(scratch_path("stdout").text, "w", stdout) != NULL);

    /* Only a stall that another mishap follows is given up on soon, so that a busy machine causes no retry. */
    char mishaps[256] = "";
    if (scratch_size("hub/mishaps") > 0)
        read_scratch("hub/mishaps", mishaps, sizeof mishaps);
    struct patience patience = {
        .connect_s = 30, .stall_s = strstr(mishaps, "stall ") ? 0.9 : 60, .first_pause_s = 0.001, .attempts = 4};
    struct pulled pulled = {0};
    log_redirect(keep_line, &pulled);
    pulled.result = pull_with_patience(&arguments, patience, &pulled.error);
    log_redirect(NULL, NULL);
    fflush(stdout);
    read_scratch("stdout", pulled.out, sizeof pulled.out);
    read_scratch("hub/requests", pulled.requests, sizeof pulled.requests);
    return pulled;
}
