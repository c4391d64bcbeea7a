/* Does one piece of work on the text in a file, and prints the processor seconds that it took. For scaling.py:
 *
 *     render  FILE TEMPLATE               a chat request becomes a prompt
 *     request FILE MODEL PATH [TEMPLATE]  a body becomes tokens and a grammar, as the server's route has it
 *     reply   FILE MARKS CALLS            a reply is parsed in small pieces, for a template that spells MARKS */
#include <stdio.h>
#include <stdlib.h>

#include "engine/format/json.h"
#include "engine/model.h"
#include "engine/text/chat/chat.h"
#include "engine/text/reply/parser.h"
#include "io/clock.h"
#include "io/text_file.h"
#include "tools/serve/routes.h"

enum { PIECE_SIZE = 4 };

static uint64_t start_ns;

static void start_clock(void)
{
    start_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
}

/* The process ends after one of these, so they free nothing. */

static status render(struct span text, const char *template, struct error *error)
{
    struct chat *chat;
    json_t *request;
    struct prompt prompt;
    TRY(chat_open(NULL, NULL, template, &chat, error));
    start_clock();
    TRY(json_parse(text.bytes, text.size, "The request", &request, error));
    struct conversation conversation = {json_object_get(request, "messages"),
                                        .tools = json_object_get(request, "tools")};
    return chat_render(chat, &conversation, &prompt, error);
}

static status prepare(struct span text, const char *model_path, const char *path, const char *template,
                      struct error *error)
{
    const struct route *route = route_find(path);
    if (!route || !route->dialect)
        return MISUSE(error, "%s is no route of a dialect.", path);
    sluice_error *outer = (sluice_error *)(void *)error;
    sluice_options options = {.gpu = "off", .census = SLUICE_CENSUS_IGNORE, .chat_template_file = template};
    sluice_model *model;
    TRY((status)sluice_open(model_path, &options, &model, outer));
    start_clock();
    struct exchange exchange = {.model = model};
    struct refusal refusal;
    sluice_request *request;
    TRY(json_parse(text.bytes, text.size, "The body", &exchange.body, error));
    if (!route->dialect->read(&exchange, &refusal))
        return FAIL(error, "%s", refusal.message);
    return (status)sluice_request_create(model, &exchange.ask, &request, outer);
}

static status drop_part(void *context, const struct reply_part *part, struct error *error)
{
    (void)context, (void)part, (void)error;
    return OK;
}

static status parse_reply(struct span text, const char *marks, size_t call_count, struct error *error)
{
    struct toolbox toolbox = {&(struct tool){.name = "put"}, 1};
    struct reply_rules rules = {.format = reply_format_of(span_of(marks)), .toolbox = &toolbox};
    struct reply_parser parser;
    reply_parser_init(&parser, &rules, drop_part, NULL);
    start_clock();
    for (size_t at = 0; at < text.size; at += PIECE_SIZE)
        TRY(reply_parser_feed(&parser, span_part(text, at, MIN(at + PIECE_SIZE, text.size)), error));
    TRY(reply_parser_finish(&parser, error));
    return parser.call_count == call_count ? OK : FAIL(error, "The reply has %zu calls.", parser.call_count);
}

static status work(int count, char **words, struct error *error)
{
    if (count < 4)
        return MISUSE(error, "Run bench/scaling.py, which runs this.");
    char *bytes;
    size_t size;
    TRY(file_read_text(words[2], GIB, &bytes, &size, error));
    struct span text = {bytes, size};
    if (strcmp(words[1], "render") == 0)
        return render(text, words[3], error);
    if (count < 5)
        return MISUSE(error, "%s lacks an argument.", words[1]);
    return strcmp(words[1], "request") == 0 ? prepare(text, words[3], words[4], words[5], error)
                                            : parse_reply(text, words[3], strtoul(words[4], NULL, 10), error);
}

int main(int count, char **words)
{
    static struct error error;
    if (work(count, words, &error) != OK) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    printf("%.6f\n", (double)(clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) - start_ns) / 1e9);
    return 0;
}
