#include "tests/support/mock_chat.h"

#include <criterion/criterion.h>
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "io/base.h"

#define DELTA(field, text) "data: {\"choices\":[{\"delta\":{\"" field "\":\"" text "\"}}]}\r\n\r\n"
#define LISTED(number, size) \
    "{\"number\":" #number ",\"route\":\"/v1/chat/completions\",\"prompt_tokens\":" #size ",\"prefilled_tokens\":3}"

struct mock_chat mock_chat;

static int listener, deaf_socket = -1;
static pthread_t thread;

static void send_head(int fd, int http_status)
{
    dprintf(fd, "HTTP/1.1 %d Whatever\r\nConnection: close\r\n\r\n", http_status);
}

static void await_hangup(int fd)
{
    for (char byte; read(fd, &byte, 1) > 0;)
        continue;
    mock_chat.hangup_count++;
}

static void send_answer(int fd)
{
    char events[512];
    snprintf(
        events, sizeof events,
        DELTA("content", "Answer ") DELTA(
            "content",
            "%u.") "data: {\"choices\":[{\"delta\":{},\"finish_reason\":\"stop\"}],\"usage\":null}\n\n"
                   "data: "
                   "{\"choices\":[],\"usage\":{\"prompt_tokens\":30,\"completion_tokens\":2,\"prompt_tokens_details\":"
                   "{\"cached_tokens\":20}},\"timings\":{\"prompt_per_second\":50,\"predicted_per_second\":1.5}}\n\n"
                   "data: [DONE]\n\n",
        mock_chat.request_count);
    for (const char *at = events; *at; at += strnlen(at, 50), usleep(500)) /* cut anywhere */
        dprintf(fd, "%.50s", at);
}

static void complete(int fd, json_t *body)
{
    mock_chat.requests[mock_chat.request_count] = body;
    mock_chat.request_count++;
    const json_t *messages = json_object_get(body, "messages");
    const char *word =
        json_string_value(json_object_get(json_array_get(messages, json_array_size(messages) - 1), "content"));
    if (strcmp(word, "refuse") == 0) {
        send_head(fd, 400);
        dprintf(fd, "{\"error\":{\"message\":\"Too long\\u001b[2J.\"}}");
        return;
    }
    send_head(fd, 200);
    dprintf(fd, ": comment\n\n" DELTA("role", "assistant"));
    if (strcmp(word, "think") == 0)
        dprintf(fd, DELTA("reasoning_content", "Hmm."));
    if (strcmp(word, "hostile") == 0)
        dprintf(fd, DELTA("content", "a\\u001b]0;title\\u0007b\\u009b2Jc\\rd\\u0000\\té\\n"));
    if (strcmp(word, "stall") == 0)
        dprintf(fd, DELTA("content", "Well"));
    if (strcmp(word, "stall") == 0 || strcmp(word, "queue") == 0)
        await_hangup(fd);
    else if (strcmp(word, "fail") == 0)
        dprintf(fd, "data: {\"error\":{\"message\":\"A read failed.\"}}\n\n");
    else if (strcmp(word, "vanish") != 0)
        send_answer(fd);
}

static void serve(int fd)
{
    char head[4096] = "";
    for (size_t size = 0; !strstr(head, "\r\n\r\n"); size++)
        if (size + 1 == sizeof head || read(fd, head + size, 1) != 1)
            return;
    const char *length = strstr(head, "Content-Length:"), *key = strstr(head, "Authorization: Bearer ");
    static char body[1 << 16];
    size_t size = length ? MIN(strtoul(length + 15, NULL, 10), sizeof body) : 0;
    if (size > 0 && recv(fd, body, size, MSG_WAITALL) != (ssize_t)size)
        return;
    if (mock_chat.key && !(key && strcspn(key + 22, "\r") == strlen(mock_chat.key) && strstr(key, mock_chat.key))) {
        send_head(fd, 401);
    } else if (strstr(head, "GET /props ") == head) {
        send_head(fd, 200);
        dprintf(fd, "{\"model_path\":\"%s\"}", mock_chat.model_path);
    } else if (strstr(head, "GET /status ") == head) {
        send_head(fd, 200);
        dprintf(fd, "{\"requests\":[" LISTED(1, 9) "," LISTED(2, 30) "]}");
    } else if (strstr(head, "POST /v1/chat/completions ") == head) {
        complete(fd, json_loadb(body, size, JSON_ALLOW_NUL, NULL));
    } else {
        send_head(fd, 404);
    }
}

static void *serve_and_close(void *argument)
{
    int fd = *(int *)argument;
    free(argument);
    serve(fd);
    close(fd);
    return NULL;
}

static void *run(void *unused)
{
    for (int fd; (fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC)) >= 0;) {
        pthread_t worker;
        int *argument = malloc(sizeof *argument);
        *argument = fd;
        pthread_create(&worker, NULL, serve_and_close, argument);
        pthread_detach(worker);
    }
    return unused;
}

static int take_port(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    cr_assert(bind(fd, (struct sockaddr *)&address, size) == 0 &&
              getsockname(fd, (struct sockaddr *)&address, &size) == 0);
    snprintf(mock_chat.port, sizeof mock_chat.port, "%u", ntohs(address.sin_port));
    return fd;
}

void mock_chat_start(void)
{
    signal(SIGPIPE, SIG_IGN);
    mock_chat.model_path = "/models/mock.gguf";
    listener = take_port();
    cr_assert(listen(listener, 8) == 0 && pthread_create(&thread, NULL, run, NULL) == 0);
}

void mock_chat_go_deaf(void)
{
    deaf_socket = take_port();
}

void mock_chat_stop(void)
{
    shutdown(listener, SHUT_RDWR);
    pthread_join(thread, NULL);
    close(listener);
    close(deaf_socket);
    for (unsigned i = 0; i < mock_chat.request_count; i++)
        json_decref(mock_chat.requests[i]);
}

const char *mock_chat_transcript(void)
{
    static char text[1 << 16];
    cr_assert(mock_chat.request_count > 0);
    const json_t *messages = json_object_get(mock_chat.requests[mock_chat.request_count - 1], "messages");
    char *end = text;
    for (size_t i = 0; i < json_array_size(messages); i++) {
        const json_t *message = json_array_get(messages, i);
        end += sprintf(end, "%s%s:%s", i ? "|" : "", json_string_value(json_object_get(message, "role")),
                       json_string_value(json_object_get(message, "content")));
    }
    return text;
}
