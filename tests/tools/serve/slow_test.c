/* A model that takes its time: a cap on its drive makes the tiny one slow. */
#include <criterion/criterion.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/support/runs.h"
#include "tests/support/served.h"

#define STREAMED BRIEF ", \"stream\": true"
#define CACHED "usage.prompt_tokens_details.cached_tokens"

static double status_number(const char *path)
{
    return number_at(fetch("GET /status", "", NULL).body, path);
}

static int start_chat(size_t token_count, const char *fields)
{
    int wire = wire_open();
    wire_request(wire, CHAT, "", chat_body(token_count, fields));
    return wire;
}

Test(slow, while_loading_it_answers_queues_and_stops)
{
    SERVE(SLOWLY("100K"));
    ASSERT_ANSWER(fetch("GET /health", "", NULL), 503, "\"status\":\"loading\",\"progress\":");
    ASSERT_ANSWER(fetch("POST /v1/messages/count_tokens", "", chat_body(4, BRIEF)), 200, "input_tokens");
    int streamed = start_chat(4, STREAMED), whole = start_chat(4, BRIEF);
    AWAIT(status_number("queue.waiting") == 2);
    cr_assert_eq(recv(streamed, &(char){0}, 1, MSG_PEEK), 1, "the headers come at once");
    cr_assert_eq(fetch("GET /health", "", NULL).status, 503);

    char port[16];
    snprintf(port, sizeof port, "%u", served_port());
    struct outcome second = SLUICE("serve", "no-such-model.gguf", "--port", port);
    cr_assert_eq(second.exit_status, 1);
    ASSERT_SAYS(second.err, "is in use");

    served_stop(SIGTERM);
    ASSERT_ANSWER(wire_answer(streamed), 200, "The server is stopping");
    ASSERT_ANSWER(wire_answer(whole), 503, "The server is stopping");
    cr_assert_null(strstr(served_log(), "Ready"));
    ASSERT_SAYS(served_log(), "coding agents need a context of 64,000 tokens");
}

Test(slow, a_long_prompt_shows_progress_and_its_retry_goes_on_from_there)
{
    SERVE(SLOWLY("50M"));
    int wire = start_chat(600, BRIEF);
    AWAIT(status_number("requests.0.prefilled_tokens") > 140);
    cr_assert_gt(status_number("requests.0.time_left_s"), 0);
    ASSERT_ANSWER(fetch("GET /slots", "", NULL), 200, "\"is_processing\":true");
    ASSERT_SAYS(served_log(), "prompt tokens, 0 cached");
    close(wire);
    await_log("finish: the client left");
    ASSERT_ANSWER(fetch("GET /status", "", NULL), 200, "\"requests\":[]");

    double cached_tokens = number_at(fetch(CHAT, "", chat_body(600, BRIEF)).body, CACHED);
    cr_assert(cached_tokens >= 128 && cached_tokens < 600, "%g\n%s", cached_tokens, served_log());
    served_stop(SIGTERM);
}

Test(slow, a_full_queue_gives_503_and_dead_requests_leave_it)
{
    SERVE(SLOWLY("10M"), "--parallel", "1", "--queue", "2");
    int running = start_chat(4000, STREAMED);
    AWAIT(status_number("queue.running") == 1);
    int streamed = start_chat(5, STREAMED), whole = start_chat(6, BRIEF);
    AWAIT(status_number("queue.waiting") == 2);
    ASSERT_ANSWER(fetch(CHAT, "", chat_body(7, STREAMED)), 503, "Retry-After");
    close(streamed);
    close(whole);
    AWAIT(status_number("queue.waiting") == 0);
    cr_assert_eq(status_number("queue.running"), 1);
    close(running);
    AWAIT(strstr(fetch("GET /metrics", "", NULL).body, "\nsluice_requests_abandoned_total 3\n"));
    served_stop(SIGTERM);
}

Test(slow, silence_is_filled_and_only_idle_connections_time_out)
{
    SERVE(SLOWLY("5M"), "--timeout", "1");
    int idle = wire_open(), streamed = start_chat(40, STREAMED), whole = start_chat(41, BRIEF);
    int half_closed = start_chat(41, BRIEF);
    shutdown(half_closed, SHUT_WR);
    struct answer stream = wire_answer(streamed);
    ASSERT_ANSWER(stream, 200, "[DONE]");
    cr_assert_geq(count_of(stream.body, "\"delta\":{}"), 3, "%s", stream.body);
    struct answer padded = wire_answer(whole);
    cr_assert(padded.body[0] == ' ' && number_at(padded.body, "usage.prompt_tokens") > 41, "%s", padded.body);
    ASSERT_ANSWER(wire_answer(half_closed), 200, "finish_reason");
    cr_assert_eq(recv(idle, &(char){0}, 1, 0), 0);
    cr_assert_eq(recv(whole, &(char){0}, 1, 0), 0, "the time-out holds again after a reply");
    served_stop(SIGTERM);
}

Test(slow, a_client_that_stops_reading_holds_up_nobody)
{
    SERVE("--parallel", "1", "--timeout", "1");
    char fields[16384]; /* every chunk repeats the name, so a few hundred fill the sockets */
    snprintf(fields, sizeof fields,
             "\"stream\": true, \"ignore_eos\": true, \"max_tokens\": 800, \"model\": \"%016000d\"", 0);
    int stalled = start_chat(4, fields);
    AWAIT(status_number("requests.0.output_tokens") == 800);
    ASSERT_ANSWER(fetch(CHAT, "", chat_body(5, BRIEF)), 200, "finish_reason");
    sleep(2);
    cr_assert_eq(status_number("requests.0.number"), 1, "%s", served_log());
    cr_assert_eq(wire_answer(stalled).status, 200);
    served_stop(SIGTERM);
}

Test(slow, an_unfinished_prompt_outlives_sigterm_and_a_restart)
{
    SERVE(SLOWLY("50M"));
    int wire = start_chat(900, STREAMED);
    AWAIT(status_number("requests.0.prefilled_tokens") > 300);
    served_stop(SIGTERM);
    close(wire);
    SERVE("--batch", "256");
    cr_assert_geq(number_at(fetch(CHAT, "", chat_body(900, BRIEF)).body, CACHED), 256, "%s", served_log());
    served_stop(SIGTERM);
}
