/* Requests to a tiny random model, which says what a script says for as long as the logits allow that. One file of a
 * program includes this. Failures end the test. */
#pragma once

#include <criterion/criterion.h>
#include <math.h>

#include "engine/sequence.h"
#include "engine/text/unicode.h"
#include "tests/support/engine.h"
#include "tests/support/models.h"

#define HELLO "[{\"role\": \"user\", \"content\": \"hello\"}]"
#define PARAMETERS                                                                                        \
    "{\"type\": \"object\", \"properties\": {\"temperature\": {\"enum\": [\"cold\", \"warm\"]}, \"on\": " \
    "{\"type\": \"boolean\"}}, \"required\": [\"temperature\", \"on\"], \"additionalProperties\": false}"
#define ARGUMENTS "{\"temperature\": \"warm\", \"on\": true}"
#define TOOLS                                                                                        \
    "[{\"type\": \"function\", \"function\": {\"name\": \"heat\", \"parameters\": " PARAMETERS "}}," \
    " {\"type\": \"function\", \"function\": {\"name\": \"now\"}}]"

enum { CONTEXT_TOKENS = 1024, END_TOKEN = TINY_VOCABULARY - 1 };

static sluice_error error;
static sluice_model *model;
static sluice_scheduler *scheduler;
static const char *script; /* NULL leaves the model to itself */
static size_t prompt_count, sample_count;

int32_t real_sample(sluice_sampler *sampler, const sluice_sequence *sequence,
                    const float *logits) __asm__("__real_sluice_sample");
int32_t scripted_sample(sluice_sampler *sampler, const sluice_sequence *sequence,
                        const float *logits) __asm__("__wrap_sluice_sample");

int32_t scripted_sample(sluice_sampler *sampler, const sluice_sequence *sequence, const float *logits)
{
    const char *rest = script;
    sample_count++;
    for (size_t i = prompt_count; rest && i < sluice_sequence_length(sequence); i++) {
        struct span piece = tokenizer_piece(model->tokenizer, sequence->tokens[i]);
        rest = span_starts_with(span_of(rest), piece) ? rest + piece.size : NULL;
    }
    /* Longer tokens have higher ids. */
    for (int32_t token = END_TOKEN; rest && token >= 0; token--) {
        bool fits =
            *rest ? span_starts_with(span_of(rest), tokenizer_piece(model->tokenizer, token)) : token == END_TOKEN;
        if (fits && logits[token] > -INFINITY)
            return token;
    }
    return real_sample(sampler, sequence, logits);
}

static inline void serve_model(struct path path, const char *template_source)
{
    struct path file =
        template_source ? scratch_file("t.jinja", template_source, strlen(template_source)) : (struct path){""};
    sluice_options options = {.context_tokens = CONTEXT_TOKENS, .thread_count = 1};
    options.chat_template_file = template_source ? file.text : NULL;
    model = loaded_model(path.text, options);
    ASSERT_OK((status)sluice_scheduler_start(model, NULL, &scheduler, &error));
}

static inline void clean_up(void)
{
    if (scheduler)
        sluice_scheduler_stop(scheduler);
    sluice_close(model);
}

struct reply {
    sluice_status result;
    char reasoning[4096], text[4096], calls[4096]; /* each call is its name, then its arguments */
    int32_t tokens[CONTEXT_TOKENS];
    sluice_candidate first, first_alternatives[SLUICE_ALTERNATIVE_LIMIT];
    uint32_t token_count;
    sluice_progress progress;
};

static struct reply reply;

static inline void note(const sluice_event *event)
{
    if (event->kind == SLUICE_EVENT_TOKEN && !reply.token_count) {
        reply.first = event->token;
        memcpy(reply.first_alternatives, event->alternatives, event->alternative_count * sizeof *event->alternatives);
    }
    if (event->kind == SLUICE_EVENT_TOKEN) {
        reply.tokens[reply.token_count++] = event->token.token;
        return;
    }
    struct span text = {event->text.bytes, event->text.size};
    if (!text.size || text.bytes[text.size] || unicode_valid_size(text) != text.size)
        cr_assert_fail("An event's text is empty, unended or not UTF-8.");
    char *to = event->kind == SLUICE_EVENT_CALL   ? reply.calls
               : event->kind == SLUICE_EVENT_TEXT ? reply.text
                                                  : reply.reasoning;
    snprintf(to + strlen(to), sizeof reply.text - strlen(to), "%s%s", event->name ? event->name : "", text.bytes);
}

static inline sluice_request *started(sluice_ask ask)
{
    sluice_request *request;
    if (!ask.messages && !ask.token_count)
        ask.messages = HELLO;
    ASSERT_OK((status)sluice_request_create(model, &ask, &request, &error));
    prompt_count = sluice_request_progress(request).prompt_tokens;
    sample_count = 0;
    ASSERT_OK((status)sluice_request_start(request, scheduler, &error));
    return request;
}

static inline void run(const char *lines, sluice_ask ask)
{
    script = lines;
    sluice_request *request = started(ask);
    memset(&reply, 0, sizeof reply);
    sluice_event event;
    while (!(reply.result = sluice_request_next(request, 60, &event, &error)) && event.kind != SLUICE_EVENT_END)
        note(&event);
    cr_assert_eq(sluice_request_next(request, 0, &event, &error), reply.result);
    reply.progress = sluice_request_progress(request);
    sluice_request_free(request);
    cr_assert_eq(reply.progress.phase, SLUICE_ENDED);
    cr_assert_eq(reply.progress.output_tokens, reply.token_count);
}

/* NULL stands for anything. */
static inline void expect(const char *reasoning, const char *text, const char *calls, unsigned finish)
{
    ASSERT_OK((status)reply.result);
    cr_assert_str_eq(reply.reasoning, reasoning ? reasoning : reply.reasoning);
    cr_assert_str_eq(reply.text, text ? text : reply.text);
    cr_assert_str_eq(reply.calls, calls ? calls : reply.calls);
    cr_assert_eq(reply.progress.finish, finish, "finish %d", reply.progress.finish);
}

static inline void expect_arguments(const char *text)
{
    const char *temperature = NULL;
    int is_on;
    json_t *arguments = json_loads(text, 0, NULL);
    cr_assert_eq(json_unpack(arguments, "{ss sb !}", "temperature", &temperature, "on", &is_on), 0, "%s", text);
    cr_assert(strcmp(temperature, "cold") == 0 || strcmp(temperature, "warm") == 0);
    json_decref(arguments);
}
