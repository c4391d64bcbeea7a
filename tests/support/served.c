#include "tests/support/served.h"

#include <arpa/inet.h>
#include <criterion/criterion.h>
#include <fcntl.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/models.h"

enum { PATIENCE_S = 60, NAP_MS = 10 };

static struct {
    pid_t pid;
    int log_fd;
    unsigned port;
    bool is_v6;
} served;

struct path served_model(void)
{
    if (mkdir(scratch_path("model").text, 0777) == 0)
        synth_model("qwen3moe", "Q4_K", "model/m.gguf", 1);
    return scratch_path("model/m.gguf");
}

unsigned served_port(void)
{
    return served.port;
}

const char *served_log(void)
{
    static char text[1 << 18];
    ssize_t size = pread(served.log_fd, text, sizeof text - 1, 0);
    text[MAX(size, 0)] = '\0';
    return text;
}

void await_nap(int nap_count, const char *condition)
{
    cr_assert(nap_count < PATIENCE_S * 1000 / NAP_MS && waitpid(served.pid, NULL, WNOHANG) == 0,
              "Never came true: %s\n%s", condition, served_log());
    poll(NULL, 0, NAP_MS);
}

void await_log(const char *part)
{
    for (int nap_count = 0; !strstr(served_log(), part); nap_count++)
        await_nap(nap_count, part);
}

void served_start(const char *const *flags)
{
    struct path program = build_path("sluice"), model = served_model(), state = scratch_path("state");
    const char *argv[64] = {program.text, "serve", model.text, "--port",      "0",       "--gpu",
                            "off",        "-t",    "1",        "--state-dir", state.text};
    size_t count = 0;
    while (argv[count])
        count++;
    while (*flags)
        argv[count++] = *flags++;
    served.log_fd = memfd_create("log", MFD_CLOEXEC);
    cr_assert(served.log_fd >= 0 && fcntl(served.log_fd, F_SETFL, O_APPEND) == 0 && (served.pid = fork()) >= 0);
    if (served.pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL); /* a test that fails leaves no server behind */
        dup2(served.log_fd, STDOUT_FILENO);
        dup2(served.log_fd, STDERR_FILENO);
        execv(argv[0], (char *const *)argv);
        _exit(127);
    }
    await_log("Listening on http://");
    const char *line = strstr(served_log(), "Listening on http://"), *port = strchrnul(line, '\n');
    while (port[-1] != ':')
        port--;
    served.port = (unsigned)strtoul(port, NULL, 10);
    served.is_v6 = port[-2] == ']';
}

void served_stop(int signal_number)
{
    int how = -1;
    cr_assert(kill(served.pid, signal_number) == 0 && waitpid(served.pid, &how, 0) == served.pid && how == 0,
              "Status %#x\n%s", how, served_log());
}

int wire_open(void)
{
    struct sockaddr_in v4 = {
        .sin_family = AF_INET, .sin_port = htons(served.port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = v4.sin_port, .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    int wire = socket(served.is_v6 ? AF_INET6 : AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    setsockopt(wire, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = PATIENCE_S}, sizeof(struct timeval));
    int result = served.is_v6 ? connect(wire, (struct sockaddr *)&v6, sizeof v6)
                              : connect(wire, (struct sockaddr *)&v4, sizeof v4);
    cr_assert(result == 0, "%s", served_log());
    return wire;
}

void wire_send(int wire, const void *bytes, size_t size)
{
    cr_assert(send(wire, bytes, size, MSG_NOSIGNAL) == (ssize_t)size, "%s", served_log());
}

void wire_print(int wire, const char *format, ...)
{
    char text[1 << 16];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    wire_send(wire, text, strlen(text));
}

void wire_request(int wire, const char *target, const char *headers, const char *body)
{
    const char *host = strncmp(headers, "Host:", 5) == 0 ? "" : "Host: 127.0.0.1\r\n";
    wire_print(wire, "%s HTTP/1.1\r\n%s%s%sContent-Length: %zu\r\n\r\n", target, host, headers, *headers ? "\r\n" : "",
               body ? strlen(body) : 0);
    if (body)
        wire_send(wire, body, strlen(body));
}

/* Appends it to `text`, and returns where it starts. */
static const char *read_line(int wire, char *text, size_t capacity)
{
    size_t start = strlen(text), size = start;
    while (size + 1 < capacity && recv(wire, text + size, 1, 0) == 1 && text[size++] != '\n')
        continue;
    text[size] = '\0';
    return text + start;
}

/* Up to `size` bytes, or to the end of the connection. */
static void read_body(int wire, struct answer *answer, size_t size)
{
    char piece[4096];
    for (ssize_t got; size > 0 && (got = recv(wire, piece, MIN(size, sizeof piece), 0)) > 0; size -= (size_t)got) {
        size_t kept = strlen(answer->body);
        memcpy(answer->body + kept, piece, MIN((size_t)got, sizeof answer->body - 1 - kept));
    }
}

static void read_chunks(int wire, struct answer *answer)
{
    for (size_t size = 1; size > 0;) {
        char marks[64] = "";
        cr_assert(*read_line(wire, marks, sizeof marks), "The reply breaks off: %s\n%s", answer->body, served_log());
        size = strtoul(marks, NULL, 16);
        read_body(wire, answer, size);
        read_line(wire, marks, sizeof marks);
    }
}

struct answer wire_answer(int wire)
{
    struct answer answer = {0};
    while (strlen(read_line(wire, answer.head, sizeof answer.head)) > 2)
        continue;
    cr_assert(strncmp(answer.head, "HTTP/1.", 7) == 0, "No answer: %s\n%s", answer.head, served_log());
    answer.status = (int)strtol(answer.head + strlen("HTTP/1.1"), NULL, 10);
    const char *length = strstr(answer.head, "Content-Length:");
    if (strstr(answer.head, "Transfer-Encoding: chunked"))
        read_chunks(wire, &answer);
    else if (answer.status != 100 && answer.status != 204)
        read_body(wire, &answer, length ? strtoul(strchr(length, ' '), NULL, 10) : SIZE_MAX);
    return answer;
}

struct answer fetch(const char *target, const char *headers, const char *body)
{
    int wire = wire_open();
    wire_request(wire, target, headers, body);
    struct answer answer = wire_answer(wire);
    close(wire);
    return answer;
}

double number_at(const char *json, const char *path)
{
    json_t *root = json_loads(json, JSON_ALLOW_NUL, NULL), *value = root;
    cr_assert(root != NULL, "Not JSON: %s", json);
    for (size_t size; *path; path += size + (path[size] == '.')) {
        size = strcspn(path, ".");
        value =
            json_is_array(value) ? json_array_get(value, strtoul(path, NULL, 10)) : json_object_getn(value, path, size);
    }
    double number = json_is_number(value) ? json_number_value(value) : -1;
    json_decref(root);
    return number;
}

const char *chat_body(size_t token_count, const char *fields)
{
    static char body[1 << 16];
    cr_assert(token_count < sizeof body / 2);
    char *at = stpcpy(body, "{\"messages\": [{\"role\": \"user\", \"content\": \"");
    for (size_t i = 0; i < token_count; i++)
        *at++ = (char)('0' + scramble(i + token_count) % 10); /* digits are never merged */
    snprintf(at, sizeof body / 4, "\"}], %s}", fields);
    return body;
}
