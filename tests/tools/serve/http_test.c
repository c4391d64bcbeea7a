/* Any legal HTTP is served, and what is faulty is refused in its dialect's shape. */
#include <criterion/criterion.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>
#define ZLIB_CONST
#include <zlib.h>

#include "tests/support/served.h"

#define REPLY "\"finish_reason\""

Test(http, routes_ignore_the_query_a_final_slash_and_v1)
{
    SERVE("--alias", "a\"b\\c");
    await_log("Ready");
    static const char *const targets[] = {CHAT "?x=1", CHAT "/", "POST /chat/completions",
                                          "POST http://127.0.0.1/v1/v1/chat/completions"};
    for (size_t i = 0; i < COUNT_OF(targets); i++)
        ASSERT_ANSWER(fetch(targets[i], "", chat_body(4, BRIEF)), 200, REPLY);
    ASSERT_ANSWER(fetch("POST /v1/completions", "", "{\"prompt\": \"a\", " BRIEF "}"), 200, "text_completion");
    ASSERT_ANSWER(fetch("POST /v1/responses", "", "{\"input\": \"a\", \"max_output_tokens\": 2}"), 200, "\"output\"");
    struct answer message = fetch("POST /v1/messages?beta=true", "", chat_body(30, BRIEF));
    struct answer count = fetch("POST /v1/messages/count_tokens", "", chat_body(30, BRIEF));
    cr_assert_eq(number_at(count.body, "input_tokens"), number_at(message.body, "usage.input_tokens") +
                                                            number_at(message.body, "usage.cache_read_input_tokens"));

    ASSERT_ANSWER(fetch("GET /", "", NULL), 200, "<!doctype html>");
    ASSERT_ANSWER(fetch("GET /v1/health", "", NULL), 200, "{\"status\":\"ok\"}");
    ASSERT_ANSWER(fetch("GET /v1/models", "", NULL), 200, "\"data\":[{\"id\":\"a\\\"b\\\\c\"");
    ASSERT_ANSWER(fetch("GET /models/any/name", "", NULL), 200, "\"display_name\"");
    ASSERT_ANSWER(fetch("GET /props", "", NULL), 200, "/model/m.gguf\"");
    ASSERT_ANSWER(fetch("GET /props", "", NULL), 200, "\"kv\":\"f16\"");
    ASSERT_ANSWER(fetch("GET /props", "", NULL), 200, "\"expert_top_p\":1.0,\"prefer_cached\":0.0");
    cr_assert_eq(number_at(fetch("GET /slots", "", NULL).body, "3.id"), 3);
    ASSERT_ANSWER(fetch("GET /metrics", "", NULL), 200, "{model=\"a\\\"b\\\\c\"}");
    ASSERT_ANSWER(fetch("GET /metrics", "", NULL), 200, "\nsluice_requests_total 7\n");
    ASSERT_ANSWER(fetch("HEAD /health", "Connection: close", NULL), 200, "Content-Length: 15");
    ASSERT_ANSWER(fetch("OPTIONS /v1/messages", "", NULL), 204, "Allow: POST");
    ASSERT_ANSWER(fetch("GET /v1/messages", "", NULL), 405, "{\"type\":\"error\"");
    ASSERT_ANSWER(fetch("POST /v1/embeddings", "", "{}"), 404, "{\"error\":{");
    served_stop(SIGTERM);
}

Test(http, the_page_needs_no_key_and_the_pager_shows_its_experts)
{
    SERVE("--api-key", "k", "--cache", "100%", "--spec", "off");
    await_log("Ready");
    ASSERT_ANSWER(fetch("GET /", "", NULL), 200, "Content-Security-Policy: default-src 'none'");
    ASSERT_ANSWER(fetch("GET /web/main.js", "", NULL), 200, "text/javascript");
    ASSERT_ANSWER(fetch("GET /web/../status", "", NULL), 404, "no file");
    ASSERT_ANSWER(fetch("GET /pager", "", NULL), 401, "key");
    const char *key = "x-api-key: k";
    ASSERT_ANSWER(fetch("GET /pager", key, NULL), 200, "\"predicted\":[]");
    ASSERT_ANSWER(fetch("GET /status", key, NULL), 200, "\"token\":null");

    ASSERT_ANSWER(fetch(CHAT, key, chat_body(30, "\"max_tokens\": 8, \"ignore_eos\": true")), 200, REPLY);
    AWAIT(number_at(fetch("GET /pager", key, NULL).body, "predicted.14.decode_tok_s") > 0);
    AWAIT(strstr(fetch("GET /pager", key, NULL).body, "\"tiers\":[\"rrrrrrrr"));
    AWAIT(!strstr(fetch("GET /pager", key, NULL).body, "\"heat\":[\"00000000"));
    struct answer now = fetch("GET /status", key, NULL);
    cr_assert(number_at(now.body, "token.experts_s") > 0 && number_at(now.body, "token.trunk_s") > 0, "%s", now.body);
    served_stop(SIGTERM);
}

Test(http, drafts_show_in_the_log_the_timings_and_the_metrics)
{
    SERVE("--spec", "ngram");
    await_log("Sources of drafts: ngram.");
    ASSERT_ANSWER(fetch("GET /props", "", NULL), 200, "\"drafts\":\"ngram\"");
    /* The long prompt brings all experts in, so that no draft is dropped for its misses. */
    struct answer answer = fetch(CHAT, "", chat_body(200, "\"max_tokens\": 40, \"logit_bias\": {\"97\": 100}"));
    double drafted = number_at(answer.body, "timings.draft_n"),
           accepted = number_at(answer.body, "timings.draft_n_accepted");
    cr_assert(accepted > 0 && drafted >= accepted, "%s", answer.body);
    char lines[3][64];
    snprintf(lines[0], sizeof *lines, "\nsluice_accepted_tokens_total %.0f\n", accepted);
    snprintf(lines[1], sizeof *lines, "\nsluice_acceptance_rate %.15g\n", accepted / drafted);
    snprintf(lines[2], sizeof *lines, "\nsluice_decoded_tokens_total 39\n");
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        ASSERT_ANSWER(fetch("GET /metrics", "", NULL), 200, lines[i]);
    served_stop(SIGTERM);
}

Test(http, text_becomes_tokens_and_comes_back)
{
    SERVE("-v");
    struct answer tokens = fetch("POST /tokenize", "", "{\"content\": \"caf\\u00e9 \\u0000 \\ud83d\\ude00\"}");
    ASSERT_ANSWER(fetch("POST /detokenize", "", tokens.body), 200, "{\"content\":\"café \\u0000 😀\"}");
    ASSERT_ANSWER(fetch("POST /tokenize", "", "{\"content\": \"😀\", \"with_pieces\": true}"), 200, "\"piece\":[240");
    ASSERT_ANSWER(fetch("POST /tokenize", "", "{\"content\": 5}"), 400, "\"param\":\"content\"");
    ASSERT_ANSWER(fetch("POST /detokenize", "", "{\"tokens\": [1, 512]}"), 400, "tokens[1]");
    await_log("POST /tokenize 200");
    served_stop(SIGTERM);
}

static size_t gzip(const char *text, size_t size, unsigned char *packed, size_t capacity)
{
    z_stream stream = {.next_in = (const Bytef *)text, .avail_in = size, .next_out = packed, .avail_out = capacity};
    cr_assert(deflateInit2(&stream, 1, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY) == Z_OK);
    cr_assert(deflate(&stream, Z_FINISH) == Z_STREAM_END && deflateEnd(&stream) == Z_OK);
    return stream.total_out;
}

static struct answer post_gzip(int wire, const char *text, size_t lost_bytes)
{
    static unsigned char packed[1 << 18];
    size_t size = gzip(text, strlen(text), packed, sizeof packed) - lost_bytes;
    wire_print(wire, CHAT " HTTP/1.1\r\nHost: localhost\r\nContent-Encoding: gzip\r\nContent-Length: %zu\r\n\r\n",
               size);
    wire_send(wire, packed, size);
    return wire_answer(wire);
}

Test(http, one_connection_serves_every_way_of_sending_a_body)
{
    SERVE("--temp", "0");
    const char *body = chat_body(8, BRIEF);
    int wire = wire_open();
    wire_print(wire, CHAT " HTTP/1.1\r\nhost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n5\r\n%.5s\r\n", body);
    wire_print(wire, "%zx;note=1\r\n%s\r\n0\r\n\r\n", strlen(body) - 5, body + 5);
    ASSERT_ANSWER(wire_answer(wire), 200, REPLY);

    wire_print(wire, CHAT " HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: %zu\r\n\r\n",
               strlen(body));
    cr_assert_eq(wire_answer(wire).status, 100);
    wire_print(wire, "%s", body);
    ASSERT_ANSWER(wire_answer(wire), 200, REPLY);

    ASSERT_ANSWER(post_gzip(wire, body, 0), 200, REPLY);
    ASSERT_ANSWER(post_gzip(wire, body, 3), 400, "damaged");
    wire_request(wire, CHAT, "Content-Encoding: zstd", body);
    ASSERT_ANSWER(wire_answer(wire), 415, "gzip");

    wire_request(wire, CHAT, "Content-Type: application/x-www-form-urlencoded",
                 chat_body(8, BRIEF ", \"stream\": true"));
    wire_request(wire, "GET /v1/models", "", NULL);
    ASSERT_ANSWER(wire_answer(wire), 200, "data: [DONE]\n\n");
    ASSERT_ANSWER(wire_answer(wire), 200, "m.gguf");

    wire_print(wire, CHAT " HTTP/1.0\r\nContent-Length: %zu\r\n\r\n%s", strlen(body), body);
    shutdown(wire, SHUT_WR);
    ASSERT_ANSWER(wire_answer(wire), 200, "data: [DONE]\n\n");
    served_stop(SIGINT);
}

Test(http, a_faulty_request_gets_a_400_and_the_next_one_works)
{
    SERVE("--ctx", "256");
    char nested[1000] = "";
    memset(nested, '[', sizeof nested - 1);
    const char *const faults[][2] = {{"", "no body"},           {"{\"a\": ", "not valid JSON"}, {"[]", "JSON object"},
                                     {"{\"\xff\": 1}", "JSON"}, {nested, "limit is 128"},       {"{}", "messages"}};
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        ASSERT_ANSWER(fetch(CHAT, "", faults[i][0]), 400, faults[i][1]);
        ASSERT_ANSWER(fetch("POST /v1/messages", "", faults[i][0]), 400, "{\"type\":\"error\"");
    }
    ASSERT_ANSWER(fetch(CHAT, "", chat_body(300, "\"stream\": true")), 400, "context_length_exceeded");
    ASSERT_ANSWER(fetch(CHAT, "", chat_body(300, BRIEF)), 400, "x-should-retry: false");
    ASSERT_ANSWER(fetch("POST /v1/messages", "", chat_body(300, BRIEF)), 400, " tokens > 256 maximum");
    ASSERT_ANSWER(fetch("POST /v1/messages/count_tokens", "", chat_body(300, BRIEF)), 200, "input_tokens");

    ASSERT_ANSWER(fetch(CHAT, "Host: localhost \r\nTransfer-Encoding: gzip, chunked", "{}"), 415, "chunked");
    int wire = wire_open();
    wire_print(wire, CHAT " HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100\r\n\r\n{\"mess");
    close(wire);
    ASSERT_ANSWER(fetch("GET /%1b[2J%0aforged%c2%9b%ff", "", NULL), 404, "/?[2J?forged???");
    await_log("GET /?[2J?forged??? 404");
    ASSERT_ANSWER(fetch(CHAT, "", chat_body(4, BRIEF ", \"x\": [NaN, 1e999, \"\\ud800\", \"[[\\\"[\"]")), 200, REPLY);
    served_stop(SIGTERM);
}

/* A request with a field of `size` bytes that nothing reads. */
static char *padded(size_t size, char opener, const char *filler, char closer)
{
    char *body = malloc(size + 256), *at = body;
    cr_assert(body != NULL);
    at += sprintf(at, "{\"messages\": [{\"role\": \"user\", \"content\": \"a\"}], " BRIEF ", \"x\": %c", opener);
    for (size_t i = 0, period = strlen(filler); i < size; i++)
        *at++ = filler[i % period];
    sprintf(at, "0%c}", closer);
    return body;
}

Test(http, bodies_are_bounded_alone_and_together)
{
    SERVE("--ram", "480M"); /* 6 MiB each, and 12 MiB together */
    char *large = padded(5 * MIB, '"', "A", '"'), *huge = padded(20 * MIB, '"', "A", '"');
    char *bushy = padded(3 * MIB, '[', "{},", ']');
    ASSERT_ANSWER(fetch(CHAT, "", large), 200, REPLY);
    ASSERT_ANSWER(fetch(CHAT, "", huge), 413, "limit of 6.0 MiB");
    ASSERT_ANSWER(post_gzip(wire_open(), huge, 0), 413, "limit of 6.0 MiB");
    ASSERT_ANSWER(fetch(CHAT, "", bushy), 413, "12.0 MiB of memory");
    char *wordy = padded(MIB, '"', "A", '"');
    ASSERT_ANSWER(fetch("POST /v1/completions", "", wordy), 413, "1.0 MiB of text");
    free(wordy);

    int stalled[] = {wire_open(), wire_open()};
    for (size_t i = 0; i < COUNT_OF(stalled); i++) {
        wire_print(stalled[i], CHAT " HTTP/1.1\r\nHost: localhost\r\nContent-Length: 6000000\r\n\r\n");
        wire_send(stalled[i], large, strlen(large));
    }
    AWAIT(number_at(fetch("GET /status", "", NULL).body, "body_bytes") >= 10 * MIB);
    ASSERT_ANSWER(fetch(CHAT, "", large), 429, "Retry-After");
    ASSERT_ANSWER(fetch(CHAT, "", chat_body(4, BRIEF)), 200, REPLY);
    close(stalled[0]);
    AWAIT(fetch(CHAT, "", large).status == 200);
    served_stop(SIGTERM);
    free(large);
    free(huge);
    free(bushy);
}

Test(http, each_request_gets_a_fresh_seed_unless_one_is_set)
{
    const char *flags[] = {"--temp", "100", "--top-p", "1", "--min-p", "0", NULL, "7", NULL};
    for (int is_set = 0; is_set <= 1; is_set++) {
        flags[6] = is_set ? "--seed" : NULL;
        served_start(flags);
        json_t *choices[2];
        for (size_t i = 0; i < COUNT_OF(choices); i++) {
            json_t *reply = json_loads(fetch(CHAT, "", chat_body(4, "\"max_tokens\": 24")).body, JSON_ALLOW_NUL, NULL);
            choices[i] = json_incref(json_object_get(reply, "choices"));
            json_decref(reply);
        }
        cr_assert(choices[0] && json_equal(choices[0], choices[1]) == is_set);
        json_decref(choices[0]);
        json_decref(choices[1]);
        served_stop(SIGTERM);
    }
}
