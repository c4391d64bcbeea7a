/* Allocations, mappings and threads are refused in turn, from the start through the first answer: each alone, and some
 * with all that follow. $STRIDE is the step from one turn to the next, and has the counts printed. */
#include <curl/curl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/stored/rig.h"

enum { SAMPLE_COUNT = 6 / CASE_STRIDE, LASTING_PERIOD = 5, PATIENCE_S = 60 };

/* With all that a misjudged template would lay out otherwise. */
static const char request[] =
    "{'messages': [{'role': 'system', 'content': 's'}, {'role': 'user', 'content': 'u'},"
    "  {'role': 'assistant', 'reasoning_content': 'r',"
    "   'tool_calls': [{'id': 'i', 'function': {'name': 'f', 'arguments': '{}'}}]},"
    "  {'role': 'tool', 'tool_call_id': 'i', 'content': 't'}],"
    " 'tools': [{'type': 'function', 'function': {'name': 'f'}}], 'logprobs': true, 'max_tokens': 4}";

/* What a start came to. */
struct start {
    int exit_status;
    char answer[4096];    /* empty if there was none */
    bool was_turned_away; /* by a server that never had memory again, and still stopped in order */
    char log[1 << 16];
};

static struct path model;
static long first_refused, last_refused;

static void preload_shim(void)
{
    char numbers[64];
    snprintf(numbers, sizeof numbers, "%ld %ld", first_refused, last_refused);
    setenv("REFUSED", numbers, 1);
    setenv("LD_PRELOAD", build_path("tests/scarcity.so").text, 1);
    setenv("ASAN_OPTIONS", "abort_on_error=1:verify_asan_link_order=0", 1);
    setenv("UBSAN_OPTIONS", "abort_on_error=1", 1);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    alarm(PATIENCE_S);
}

static bool names_the_cause(const char *text)
{
    static const char *const causes[] = {"out of memory", "does not fit in memory", "Cannot allocate memory",
                                         "no memory for", "Resource temporarily unavailable"};
    for (size_t i = 0; i < COUNT_OF(causes); i++)
        if (strstr(text, causes[i]))
            return true;
    return false;
}

typedef void attempt(struct start *start);

/* Returns whether it gave the answer. Otherwise it must name the cause, after no more than a part of that answer. */
static bool judge(attempt *try, long first, long last, const char *answer)
{
    static struct start start;
    first_refused = first;
    last_refused = last;
    try(&start);
    bool is_right = start.exit_status == 0 && strcmp(start.answer, answer) == 0;
    bool is_refusal = start.exit_status == 1 && strncmp(start.answer, answer, strlen(start.answer)) == 0 &&
                      names_the_cause(start.log);
    cr_expect((is_right || is_refusal || start.was_turned_away) && !strstr(start.log, "damaged"),
              "Refusal %ld%s: status %d, answer %.300s\n%.2500s", first, last > first ? " and on" : "",
              start.exit_status, start.answer, start.log);
    return is_right;
}

static void refuse_in_turn(attempt *try)
{
    static struct start good;
    try(&good);
    cr_assert(good.exit_status == 0 && *good.answer, "Status %d: %.2500s", good.exit_status, good.log);
    const char *wanted = getenv("STRIDE");
    long count = strtol(word_after(good.log, "shim: asked ").text, NULL, 10), start_count = 0, answer_count = 0;
    long stride = wanted ? strtol(wanted, NULL, 10) : count / SAMPLE_COUNT;
    for (long turn = 0, number; (number = 1 + turn * stride) <= count; turn++) {
        bool lasts = !wanted || turn % LASTING_PERIOD == 0;
        answer_count += judge(try, number, number, good.answer) + (lasts && judge(try, number, LONG_MAX, good.answer));
        start_count += 1 + lasts;
    }
    cr_assert_lt(answer_count, start_count);
    if (wanted)
        cr_log_warn("%s asks %ld times; of %ld starts %ld gave the right answer, and the others an error",
                    basename(model.text), count, start_count, answer_count);
}

static void keep(struct outcome outcome, struct start *start)
{
    const char *end = strstr(outcome.out, "\"seed\""); /* before it are a run's text, tokens and hash of the logits */
    start->exit_status = outcome.exit_status;
    snprintf(start->answer, sizeof start->answer, "%.*s", end ? (int)(end - outcome.out) : 2000, outcome.out);
    memcpy(start->log, outcome.err, sizeof start->log);
}

static void run_afresh(struct start *start)
{
    scratch_remove("state");
    keep(run_program(WORDS(ANSWER(model.text), "--trunk", "q8"), preload_shim), start);
}

Test(scarcity, a_first_run_of_safetensors_answers_rightly_or_names_the_cause)
{
    model = smallest_model("qwen3moe", 1, "safetensors", 1);
    refuse_in_turn(run_afresh);
}

static void import_census(struct start *start)
{
    struct path file = scratch_path("census.json");
    keep(run_program(WORDS("census", model.text, IN_STATE, "--reset", "--import", file.text), preload_shim), start);
}

Test(scarcity, an_import_never_takes_sound_json_for_other_or_for_bad)
{
    model = smallest_model("qwen3moe", 8, "m.gguf", 1);
    succeeded(SLUICE(ANSWER(model.text)));
    succeeded(SLUICE("census", model.text, IN_STATE, "--export", scratch_path("census.json").text));
    refuse_in_turn(import_census);
}

/* Returns the status, or 0 if the server hung up. */
static long post(const char *address, char *body, size_t capacity)
{
    char url[128], json[sizeof request];
    for (size_t i = 0; i < sizeof request; i++)
        json[i] = request[i] == '\'' ? '"' : request[i];
    long code = 0;
    snprintf(url, sizeof url, "%.*s/v1/chat/completions", (int)strcspn(address, "\n"), address);
    FILE *sink = fmemopen(body, capacity, "w");
    CURL *curl = curl_easy_init();
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, json);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, sink);
    if (curl_easy_perform(curl) == CURLE_OK)
        curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &code);
    curl_easy_cleanup(curl);
    fclose(sink);
    return code;
}

/* With the cause, or by libmicrohttpd's hanging up. */
static bool is_turned_away(long code, const char *body)
{
    return code == 0 || (code >= 500 && names_the_cause(body));
}

static void ask(struct start *start)
{
    const char *address = strstr(start->log, "http://");
    char body[sizeof start->answer] = "";
    long code = post(address, body, sizeof body);
    if (is_turned_away(code, body))
        code = post(address, body, sizeof body);
    start->was_turned_away = is_turned_away(code, body) && last_refused > first_refused;
    json_t *reply = json_loads(body, JSON_ALLOW_NUL, NULL);
    char *choices = json_dumps(json_object_get(reply, "choices"), 0);
    if (!is_turned_away(code, body))
        snprintf(start->answer, sizeof start->answer, "%s", code == 200 && choices ? choices : body);
    free(choices);
    json_decref(reply);
}

/* False if the log ends first. */
static bool read_until(int fd, struct start *start, const char *part)
{
    for (size_t size = strlen(start->log); !strstr(start->log, part);) {
        ssize_t got = read(fd, start->log + size, sizeof start->log - 1 - size);
        if (got <= 0)
            return false;
        size += (size_t)got;
    }
    return true;
}

static void serve_once(struct start *start)
{
    struct path program = build_path("sluice");
    int ends[2], how;
    cr_assert(pipe(ends) == 0);
    pid_t server = fork();
    cr_assert(server >= 0);
    if (server == 0) {
        dup2(ends[1], STDERR_FILENO);
        preload_shim();
        execv(program.text, (char *const *)WORDS("serve", model.text, SMALL, "--port", "0"));
        _exit(127);
    }
    close(ends[1]);
    memset(start, 0, sizeof *start);
    if (read_until(ends[0], start, "Ready after"))
        ask(start);
    kill(server, SIGTERM);
    read_until(ends[0], start, "\a");
    close(ends[0]);
    cr_assert(waitpid(server, &how, 0) == server);
    start->exit_status = WIFEXITED(how) ? WEXITSTATUS(how) : 128 + WTERMSIG(how);
    start->was_turned_away &= how == 0;
}

Test(scarcity, a_server_of_gguf_with_every_kind_of_state_answers_rightly_or_names_the_cause)
{
    static struct start first;
    model = smallest_model("qwen35moe", 2, "m.gguf", 2);
    succeeded(SLUICE(ANSWER(model.text), "--trunk", "q4"));
    succeeded(SLUICE("place", model.text, IN_STATE, "--to", scratch_path("far:1G").text));
    serve_once(&first);
    refuse_in_turn(serve_once);
}
