#include "tools/trace.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#define HEADER_FORM "# model=NAME layers=L experts=E topk=K"

enum { LINE_LIMIT = 1 << 16, LAYER_LIMIT = 1 << 10, EXPERT_LIMIT = 1 << 12 };

struct reader {
    struct routing routing;
    uint32_t token_room;
    uint32_t next_token, next_layer; /* in the present request */
    uint64_t line_number;
    uint64_t chosen_on[EXPERT_LIMIT]; /* the last line to name each expert */
    char line[LINE_LIMIT];
};

static bool is_blank(char character)
{
    return character == ' ' || character == '\t' || character == '\r' || character == '\n';
}

static const char *skip_blanks(const char *text)
{
    while (is_blank(*text))
        text++;
    return text;
}

static bool ends_word(const char *text)
{
    return !*text || is_blank(*text);
}

/* Moves past a word if it is a whole number. */
static bool take_number(const char **text, uint32_t *number)
{
    const char *start = skip_blanks(*text), *at = start;
    uint64_t value = 0;
    for (; *at >= '0' && *at <= '9' && value <= UINT32_MAX; at++)
        value = value * 10 + (uint64_t)(*at - '0');
    if (at == start || !ends_word(at) || value > UINT32_MAX)
        return false;
    *text = at;
    *number = (uint32_t)value;
    return true;
}

static status read_count(const char *header, const char *key, uint32_t most, uint32_t *count, struct error *error)
{
    const char *value = NULL;
    for (const char *at = header; (at = strstr(at, key)); at++)
        value = at + strlen(key); /* the last, for the model's name comes first */
    if (!value || !take_number(&value, count) || *count < 1 || *count > most)
        return FAIL(error, "the header needs %sN, with N from 1 to %u. Write it as \"" HEADER_FORM "\".", key, most);
    return OK;
}

static status read_header(struct routing *routing, const char *text, struct error *error)
{
    struct routing shape = {0};
    TRY(read_count(text, "layers=", LAYER_LIMIT, &shape.layer_count, error));
    TRY(read_count(text, "experts=", EXPERT_LIMIT, &shape.expert_count, error));
    TRY(read_count(text, "topk=", shape.expert_count, &shape.top_k, error));
    if (routing->layer_count == 0)
        *routing = shape;
    if (routing->layer_count != shape.layer_count || routing->expert_count != shape.expert_count ||
        routing->top_k != shape.top_k)
        return FAIL(error, "this header gives another shape than the first. Keep each model in a trace of its own.");
    return OK;
}

static status check_token_is_whole(const struct reader *reader, struct error *error)
{
    if (reader->next_layer == 0)
        return OK;
    return FAIL(error, "token %u stops after %u of its %u layers. Remove its lines, or record the trace again.",
                reader->next_token, reader->next_layer, reader->routing.layer_count);
}

static status read_comment(struct reader *reader, const char *text, struct error *error)
{
    if (strncmp(text, "request", strlen("request")) == 0 && ends_word(text + strlen("request"))) {
        TRY(check_token_is_whole(reader, error));
        reader->next_token = 0;
    } else if (strncmp(text, "model=", strlen("model=")) == 0 || strncmp(text, "layers=", strlen("layers=")) == 0) {
        return read_header(&reader->routing, text, error);
    }
    return OK;
}

static status add_token(struct reader *reader, bool is_prompt, struct error *error)
{
    struct routing *routing = &reader->routing;
    if (routing->token_count == reader->token_room) {
        size_t room = reader->token_room + (size_t)reader->token_room / 2 + 1;
        struct routed_token *tokens = room < UINT32_MAX ? realloc(routing->tokens, room * sizeof *tokens) : NULL;
        routing->tokens = tokens ? tokens : routing->tokens;
        size_t token_bytes = sizeof(uint32_t) * routing->layer_count * routing->top_k;
        uint32_t *choices = tokens ? realloc(routing->choices, room * token_bytes) : NULL;
        if (!choices)
            return FAIL(error, "the trace does not fit in memory. Keep fewer of its requests.");
        routing->choices = choices;
        reader->token_room = (uint32_t)room;
    }
    routing->tokens[routing->token_count++] = (struct routed_token){is_prompt, reader->next_token == 0};
    return OK;
}

static status read_choices(struct reader *reader, const char *text, struct error *error)
{
    const struct routing *routing = &reader->routing;
    uint32_t *choices = routing_choices(routing, routing->token_count - 1, reader->next_layer);
    uint32_t count = 0;
    for (uint32_t expert; count < routing->top_k && take_number(&text, &expert); count++) {
        if (expert >= routing->expert_count)
            return FAIL(error, "there is no expert %u among %u. Number them from 0, or correct the header.", expert,
                        routing->expert_count);
        if (reader->chosen_on[expert] == reader->line_number)
            return FAIL(error, "expert %u is listed twice. List each once.", expert);
        reader->chosen_on[expert] = reader->line_number;
        choices[count] = expert;
    }
    if (count < routing->top_k || *skip_blanks(text))
        return FAIL(error, "the layer must be followed by exactly %u whole numbers. Correct the line, or the header.",
                    routing->top_k);
    return OK;
}

static status read_route(struct reader *reader, const char *text, struct error *error)
{
    struct routing *routing = &reader->routing;
    if (routing->layer_count == 0)
        return FAIL(error, "a trace is UTF-8 text that starts with \"" HEADER_FORM "\". "
                           "Add that line, or make a trace with `sluice run --record FILE`.");
    char phase = *text++;
    uint32_t token, layer;
    if ((phase != 'p' && phase != 'd') || !ends_word(text) || !take_number(&text, &token) ||
        !take_number(&text, &layer))
        return FAIL(error, "this is not of the form \"p|d TOKEN LAYER EXPERT...\". Correct it, or start it with #.");
    if (token != reader->next_token || layer != reader->next_layer)
        return FAIL(error,
                    "token %u, layer %u stands where token %u, layer %u is due. List every layer of every token in "
                    "order, and put \"# request NAME\" before each token 0.",
                    token, layer, reader->next_token, reader->next_layer);
    if (layer == 0)
        TRY(add_token(reader, phase == 'p', error));
    else if (routing->tokens[routing->token_count - 1].is_prompt != (phase == 'p'))
        return FAIL(error, "token %u is marked both p and d. Give all its layers one phase.", token);
    TRY(read_choices(reader, text, error));
    reader->next_layer = (layer + 1) % routing->layer_count;
    reader->next_token += reader->next_layer == 0;
    return OK;
}

static status read_line(struct reader *reader, struct error *error)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    const char *text = reader->line;
    if (strncmp(text, byte_order_mark, strlen(byte_order_mark)) == 0)
        text += strlen(byte_order_mark);
    text = skip_blanks(text);
    if (*text == '#')
        return read_comment(reader, skip_blanks(text + 1), error);
    return *text ? read_route(reader, text, error) : OK;
}

/* Takes the next line, which ends in LF, CRLF or CR. Clears `more` if it is the last. */
static status take_line(struct reader *reader, gzFile file, bool *more, struct error *error)
{
    size_t length = 0;
    int character, fault;
    reader->line_number++;
    while ((character = gzgetc(file)) > 0 && character != '\n' && character != '\r' && length < LINE_LIMIT - 1)
        reader->line[length++] = (char)character;
    reader->line[length] = 0;
    if (character == '\r' && (character = gzgetc(file)) >= 0) {
        if (character != '\n')
            gzungetc(character, file);
        character = '\n';
    }
    *more = character >= 0;
    if (character == 0)
        return FAIL(error, "this is not a line of text. Save the trace as UTF-8, plain or gzipped.");
    if (*more && character != '\n')
        return FAIL(error, "this line reaches the limit of %d KiB. Check that the file is a trace.", LINE_LIMIT / 1024);
    if (*more)
        return OK;
    gzerror(file, &fault);
    if (fault == Z_ERRNO)
        return FAIL(error, "cannot read on: %s. Name a trace file that can be read.", strerror(errno));
    if (fault != Z_OK)
        return FAIL(error, "the gzip data is %s. Copy or record the trace again.",
                    fault == Z_BUF_ERROR ? "cut short" : "damaged");
    return OK;
}

static status read_lines(struct reader *reader, gzFile file, struct error *error)
{
    for (bool more = true; more;) {
        TRY(take_line(reader, file, &more, error));
        TRY(read_line(reader, error));
    }
    TRY(check_token_is_whole(reader, error));
    if (reader->routing.token_count == 0)
        return FAIL(error, "the trace ends without a token. Make one with `sluice run --record FILE`.");
    return OK;
}

status trace_read(const char *path, struct routing *routing, struct error *error)
{
    gzFile file = gzopen(path, "rbe");
    if (!file)
        return FAIL(error, "Cannot open %s: %s. Name a trace, such as `sluice run --record FILE` writes.", path,
                    strerror(errno));
    struct reader *reader = calloc(1, sizeof *reader);
    status result = reader ? read_lines(reader, file, error) : FAIL_NO_MEMORY(error);
    if (result == OK) {
        *routing = reader->routing;
    } else if (reader) {
        error_set(error, "%s, line %llu: %s", path, (unsigned long long)reader->line_number, error->message);
        trace_free(&reader->routing);
    }
    free(reader);
    gzclose(file);
    return result;
}

void trace_free(struct routing *routing)
{
    free(routing->tokens);
    free(routing->choices);
    *routing = (struct routing){0};
}
