/* At each of the server's limits a request is refused with its cause, and below it served. */
#include <criterion/criterion.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/models.h"
#include "tests/support/served.h"

#define HEAD " HTTP/1.1\r\nHost: localhost\r\n"

Test(limits, a_body_over_the_limit_is_refused_before_its_end)
{
    SERVE("--ram", "320M", "--api-key", "k");
    int wire = wire_open();
    wire_print(wire, CHAT HEAD "Content-Length: 100000000000\r\n\r\n");
    ASSERT_ANSWER(wire_answer(wire), 401, "missing");

    static const struct {
        const char *target, *key, *part;
        int status;
    } cases[] = {{CHAT, "k", "limit of 4.0 MiB", 413}, {CHAT, "j", "wrong", 401}, {"GET /health", "k", "limit", 413}};
    static char piece[MIB];
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        wire = wire_open();
        wire_print(wire, "%s" HEAD "x-api-key: %s\r\nTransfer-Encoding: chunked\r\n\r\nfffffff\r\n", cases[i].target,
                   cases[i].key);
        for (int count = 0; count < 5; count++)
            wire_send(wire, piece, sizeof piece);
        ASSERT_ANSWER(wire_answer(wire), cases[i].status, cases[i].part);
    }
    served_stop(SIGTERM);
}

Test(limits, headers_may_take_30_kib)
{
    SERVE("--temp", "0");
    char cookie[40 * KIB];
    snprintf(cookie, sizeof cookie, "X-Token: %030720d", 0);
    ASSERT_ANSWER(fetch(CHAT, cookie, chat_body(4, BRIEF ", \"stream\": true")), 200, "[DONE]");
    snprintf(cookie, sizeof cookie, "X-Token: %033000d", 0);
    cr_assert_eq(fetch("GET /health", cookie, NULL).status, 431);
    served_stop(SIGTERM);
}

Test(limits, connections_leave_descriptors_for_files)
{
    enum { DESCRIPTOR_COUNT = 200 };
    cr_assert_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){DESCRIPTOR_COUNT, DESCRIPTOR_COUNT}), 0);
    SERVE("--temp", "0");
    await_log("The limit on open files allows 100 connections");
    int wires[DESCRIPTOR_COUNT / 2];
    for (size_t i = 0; i < COUNT_OF(wires); i++)
        wires[i] = wire_open();
    cr_assert_eq(recv(wire_open(), &(char){0}, 1, 0), 0, "a further one is closed");
    wire_request(wires[COUNT_OF(wires) - 1], CHAT, "", chat_body(4, BRIEF));
    ASSERT_ANSWER(wire_answer(wires[COUNT_OF(wires) - 1]), 200, "finish_reason");
    served_stop(SIGTERM);
}

Test(limits, a_huge_timeout_does_not_wrap_round)
{
    SERVE("--timeout", "4294968"); /* 704 ms in 32 bits */
    int wire = wire_open();
    sleep(1);
    wire_request(wire, CHAT, "", chat_body(4, "\"max_tokens\": 1"));
    ASSERT_ANSWER(wire_answer(wire), 200, "finish_reason");
    await_log("output 1 token at");
    served_stop(SIGTERM);
}

/* It fits OpenAI's APIs, and a field that nothing reads takes 7 MiB of the memory for requests. */
static struct answer fetch_logprobs(const char *target, int token_count, const char *streams)
{
    static char body[1 << 17];
    char *at = body + sprintf(body,
                              "{\"input\": \"a\", \"messages\": [{\"role\": \"user\", \"content\": \"a\"}], "
                              "\"max_tokens\": %d, \"max_output_tokens\": %d, \"stream\": %s, \"ignore_eos\": true, "
                              "\"top_logprobs\": 20, \"x\": [",
                              token_count, token_count, streams);
    for (int i = 0; i < 22000; i++)
        at = stpcpy(at, "{},");
    stpcpy(at, "0]}");
    AWAIT(number_at(fetch("GET /status", "", NULL).body, "body_bytes") == 0);
    return fetch(target, "", body);
}

Test(limits, logprobs_that_are_kept_count_towards_the_memory_for_requests)
{
    SERVE("--ram", "320M", "--temp", "0"); /* 8 MiB for requests */
    ASSERT_ANSWER(fetch_logprobs(CHAT, 10, "false"), 200, "top_logprobs");
    ASSERT_ANSWER(fetch_logprobs(CHAT, 60, "false"), 413, "The logprobs outgrow");
    fetch_logprobs("POST /v1/responses", 60, "true");
    fetch_logprobs(CHAT, 60, "true");
    served_stop(SIGTERM);
    ASSERT_SAYS(served_log(), "Request 3: POST /v1/responses 413");
    ASSERT_SAYS(served_log(), "Request 4: POST /v1/chat/completions 200");
}

Test(limits, while_the_trunk_is_quantized_it_turns_requests_away_and_stops_cleanly)
{
    int lock = open(scratch_file("state/trunks/trunk.lock", "", 0).text, O_RDWR | O_CLOEXEC);
    cr_assert(flock(lock, LOCK_EX) == 0 && mkdir(scratch_path("model").text, 0777) == 0);
    synth_model("qwen3moe", "Q8_0", "model/m.gguf", 1);
    SERVE("--trunk", "q4", "--timeout", "1");
    await_log("Another process is quantizing");
    ASSERT_ANSWER(fetch(CHAT, "", chat_body(4, BRIEF)), 503, "still preparing");
    served_stop(SIGTERM);
}
