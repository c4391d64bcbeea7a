/* Keys, origins, host names, and what is kept on disk. */
#include <criterion/criterion.h>
#include <glob.h>
#include <netinet/in.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/text_file.h"
#include "tests/support/command.h"
#include "tests/support/served.h"

#define MODELS "GET /v1/models"

Test(safety, all_but_health_needs_a_key)
{
    static const char saved[] = "\xef\xbb\xbf"
                                "first \r\n\r\n# a remark\r\n\tsecond";
    SERVE("--api-key-file", scratch_file("keys.txt", saved, strlen(saved)).text, "--api-key", "third,fourth");
    AWAIT(fetch("GET /health", "", NULL).status == 200);
    static const char *const right[] = {"Authorization: Bearer first", "authorization: bearer  second",
                                        "x-api-key: third", "Authorization: Bearer other\r\nX-Api-Key: fourth"};
    static const char *const wrong[] = {"", "Authorization: Bearer ", "x-api-key: firs", "x-api-key: first1",
                                        "x-api-key: # a remark"};
    for (size_t i = 0; i < COUNT_OF(right); i++)
        ASSERT_ANSWER(fetch(MODELS, right[i], NULL), 200, "m.gguf");
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        ASSERT_ANSWER(fetch(MODELS, wrong[i], NULL), 401, "invalid_api_key");
    ASSERT_ANSWER(fetch("GET /status", "", NULL), 401, "WWW-Authenticate");
    ASSERT_ANSWER(fetch("POST /v1/messages", "Expect: 100-continue", "{}"), 401, "authentication_error");
    served_stop(SIGTERM);

    struct outcome outcome = SLUICE("serve", served_model().text, "--port", "0", "--api-key-file",
                                    scratch_file("blank.txt", " \r\n", 3).text);
    cr_assert_eq(outcome.exit_status, 1);
    ASSERT_SAYS(outcome.err, "holds no key");
}

Test(safety, foreign_origins_and_names_are_refused_until_allowed)
{
    SERVE("--allow-origin", "http://app.example/", "--allow-host", "llm.example:443", "--api-key", "k");
    ASSERT_ANSWER(fetch(MODELS, "Host: other.example:80", NULL), 403, "--allow-host other.example");
    ASSERT_ANSWER(fetch(MODELS, "Host: localhost.other.example", NULL), 403, "--allow-host");
    ASSERT_ANSWER(fetch(MODELS, "Host: 192.0.2.1", NULL), 403, "--allow-host");
    ASSERT_ANSWER(fetch(MODELS, "Host: LLM.example.\r\nx-api-key: k", NULL), 200, "m.gguf");
    ASSERT_ANSWER(fetch(MODELS, "Host: [::1]:80\r\nOrigin: http://[::1]:80\r\nx-api-key: k", NULL), 200, "m.gguf");

    static const char *const foreign[] = {"Origin: null", "Origin: http://app.example.other", "Origin: http://app",
                                          "Origin: http://127.0.0.1:3000"};
    for (size_t i = 0; i < COUNT_OF(foreign); i++) {
        struct answer answer = fetch(CHAT, foreign[i], chat_body(4, BRIEF));
        ASSERT_ANSWER(answer, 403, "--allow-origin");
        cr_assert_null(strstr(answer.head, "Access-Control"));
    }
    ASSERT_ANSWER(
        fetch("OPTIONS /v1/messages", "Origin: http://app.example\r\nAccess-Control-Request-Headers: x-api-key", NULL),
        204, "Access-Control-Allow-Headers: x-api-key");
    ASSERT_ANSWER(fetch(MODELS, "Origin: http://app.example", NULL), 401, "Allow-Origin: http://app.example\r");
    served_stop(SIGTERM);
    cr_assert_null(strstr(served_log(), "without --api-key"));
}

Test(safety, on_all_addresses_it_warns_and_answers_to_its_own_names)
{
    SERVE("--host", "0.0.0.0", "--print-agents");
    char own[256] = "", local[300], line[400];
    cr_assert(gethostname(own, sizeof own - 1) == 0);
    snprintf(local, sizeof local, "%.*s.local", (int)strcspn(own, "."), own);
    const char *const names[] = {own, local, "192.0.2.1", "[2001:db8::1]", "host.docker.internal"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        snprintf(line, sizeof line, "Host: %s:8080", names[i]);
        ASSERT_ANSWER(fetch(MODELS, line, NULL), 200, "m.gguf");
    }
    snprintf(line, sizeof line, "Host: %s.other.example", own);
    ASSERT_ANSWER(fetch(MODELS, line, NULL), 403, "--allow-host");
    served_stop(SIGTERM);
    ASSERT_SAYS(served_log(), "without --api-key");
    snprintf(line, sizeof line, "http://127.0.0.1:%u/v1", served_port());
    ASSERT_SAYS(served_log(), line);
}

Test(safety, it_listens_on_ipv6)
{
    struct sockaddr_in6 loopback = {.sin6_family = AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    if (bind(socket(AF_INET6, SOCK_STREAM, 0), (struct sockaddr *)&loopback, sizeof loopback) != 0)
        cr_skip_test("This machine has no IPv6.");
    SERVE("--host", "::1");
    ASSERT_SAYS(served_log(), "Listening on http://[::1]:");
    ASSERT_ANSWER(fetch(MODELS, "Host: [::1]", NULL), 200, "m.gguf");
    served_stop(SIGTERM);
}

/* The one file that matches holds `part` and no key, and is its owner's alone. */
static void assert_kept(const char *pattern, const char *part)
{
    glob_t found;
    cr_assert(glob(scratch_path("%s", pattern).text, 0, NULL, &found) == 0 && found.gl_pathc == 1, "%s", pattern);
    struct stat info;
    cr_assert(stat(found.gl_pathv[0], &info) == 0 && (info.st_mode & 0777) == 0600);
    struct error error;
    char *text;
    size_t size;
    ASSERT_OK(file_read_all(found.gl_pathv[0], MIB, &text, &size, &error));
    ASSERT_SAYS(text, part);
    cr_assert_null(strstr(text, "hunter2"));
    free(text);
    globfree(&found);
}

Test(safety, requests_and_the_log_are_kept_without_keys)
{
    SERVE("--api-key", "hunter2", "--log-requests", scratch_path("kept/here").text, "--log-file",
          scratch_path("log.txt").text, "-v");
    const char *body = "{\"stream\": true, " BRIEF ", \"messages\": [{\"role\": \"user\", \"content\": [{\"type\": "
                       "\"image_url\", \"image_url\": {\"url\": \"data:,\"}}]}, {\"role\": \"assistant\", \"content\": "
                       "\"Oh.\"}, {\"role\": \"user\", \"content\": \"Well?\"}]}";
    struct answer answer = fetch(CHAT "?key=hunter2", "Authorization: Bearer hunter2", body);
    ASSERT_ANSWER(answer, 200, "[DONE]");
    served_stop(SIGTERM);
    assert_kept("kept/here/*.request.json", body);
    assert_kept("kept/here/*.prompt.txt", "<|im_start|>user\nWell?");
    assert_kept("kept/here/*.reply.sse", answer.body);
    assert_kept("log.txt", "Request 1: POST /v1/chat/completions 200");
    assert_kept("log.txt", "placeholders stand for 1 image,");
}
