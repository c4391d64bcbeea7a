/* Runs the parser, and writes down its parts: «reasoning» ‹text› name{arguments} and stop 0. Failures end the test. */
#pragma once

#include <criterion/criterion.h>

#include "engine/text/reply/parser.h"
#include "engine/text/unicode.h"
#include "tests/support/scratch.h"

struct transcript {
    char text[16384];
    size_t size;
    int open_kind;
    size_t call_count;
    bool has_messages; /* so reasoning may come late */
};

static const char tools_json[] =
    "[{\"type\": \"function\", \"function\": {\"name\": \"now\"}},"
    " {\"type\": \"function\", \"function\": {\"name\": \"put\", \"parameters\": {"
    "   \"$defs\": {\"id\": {\"type\": \"string\"}, \"loop\": {\"$ref\": \"#/$defs/loop\"}},"
    "   \"properties\": {"
    "     \"text\": {\"type\": \"string\"}, \"count\": {\"type\": \"integer\"}, \"share\": {\"type\": \"number\"},"
    "     \"flag\": {\"type\": \"boolean\"}, \"list\": {\"type\": \"array\"}, \"map\": {\"type\": \"object\"},"
    "     \"id\": {\"$ref\": \"#/$defs/id\"}, \"loop\": {\"$ref\": \"#/$defs/loop\"}, \"word\": {\"enum\": [\"1\"]},"
    "     \"maybe\": {\"anyOf\": [{\"$ref\": \"#/$defs/id\"}, {\"type\": \"null\"}]},"
    "     \"either\": {\"type\": [\"string\", \"integer\"]}}}}}]";

static struct toolbox toolbox;
static json_t *tools;

static inline void open_toolbox(void)
{
    struct error error;
    tools = json_loads(tools_json, 0, NULL);
    ASSERT_OK(toolbox_read(&toolbox, tools, &error));
    cr_assert_eq(toolbox.count, 2);
}

static inline void close_toolbox(void)
{
    toolbox_free(&toolbox);
    json_decref(tools);
}

static inline struct reply_rules rules_of(const struct call_syntax *syntax)
{
    return (struct reply_rules){.format = {.calls = syntax, .layout = &think_layout}, .toolbox = &toolbox};
}

/* Criterion's assertions are slow even when they hold. */
static inline void insist(bool holds, const char *what, struct span text)
{
    if (!holds)
        cr_assert_fail("%s: %.*s", what, (int)text.size, text.bytes);
}

static inline void note(struct transcript *transcript, struct span text)
{
    insist(transcript->size + text.size < sizeof transcript->text, "too long", text);
    memcpy(transcript->text + transcript->size, text.bytes, text.size);
    transcript->text[transcript->size += text.size] = '\0';
}

static inline void switch_kind(struct transcript *transcript, int kind)
{
    if (transcript->open_kind == kind)
        return;
    if (transcript->open_kind != PART_CALL)
        note(transcript, span_of(transcript->open_kind == PART_TEXT ? "›" : "»"));
    if (kind != PART_CALL)
        note(transcript, span_of(kind == PART_TEXT ? "‹" : "«"));
    transcript->open_kind = kind;
}

static inline status note_part(void *context, const struct reply_part *part, struct error *error)
{
    struct transcript *transcript = context;
    (void)error;
    insist(part->text.size && unicode_valid_size(part->text) == part->text.size, "not UTF-8", part->text);
    insist(part->kind != PART_REASONING || transcript->open_kind == PART_REASONING || !transcript->size ||
               transcript->has_messages,
           "late reasoning", part->text);
    switch_kind(transcript, part->kind);
    if (part->kind == PART_CALL) {
        json_t *arguments =
            json_loadb(part->text.bytes, part->text.size, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);
        insist(json_is_object(arguments), "not an object", part->text);
        json_decref(arguments);
        note(transcript, span_of(part->name));
        transcript->call_count++;
    }
    note(transcript, part->text);
    return OK;
}

/* The first piece has `first_size` bytes, and the others `size`. */
static inline void transcribe(struct reply_rules rules, struct span reply, size_t first_size, size_t size, bool ends,
                              struct transcript *transcript)
{
    static struct error error;
    struct reply_parser parser;
    transcript->size = transcript->call_count = 0;
    transcript->text[0] = '\0';
    transcript->open_kind = PART_CALL;
    transcript->has_messages = has_messages(rules.format.layout);
    reply_parser_init(&parser, &rules, note_part, transcript);
    for (size_t at = 0, end = first_size; at < reply.size; at = end, end += size)
        insist(reply_parser_feed(&parser, span_part(reply, at, MIN(end, reply.size)), &error) == OK, "failed", reply);
    insist(!ends || reply_parser_finish(&parser, &error) == OK, "failed", reply);
    switch_kind(transcript, PART_CALL);
    if (parser.stops.is_hit)
        note(transcript, (struct span){(char[]){'s', 't', 'o', 'p', ' ', (char)('0' + parser.stops.hit_index)}, 6});
    reply_parser_free(&parser);
}

static inline void check_cuts(struct reply_rules rules, const char *reply, bool ends, const char *expected)
{
    struct transcript transcript;
    struct span text = span_of(reply);
    for (size_t cut = 0; cut <= text.size; cut++) {
        transcribe(rules, text, cut, cut ? text.size : 1, ends, &transcript);
        if (strcmp(transcript.text, expected) != 0)
            cr_assert_fail("%s\ncut at %zu gives\n%s\nand not\n%s", reply, cut, transcript.text, expected);
    }
}

/* Byte by byte, and cut in two at every place. */
static inline void check(struct reply_rules rules, const char *reply, const char *expected)
{
    check_cuts(rules, reply, true, expected);
}

/* What has been handed over while the reply still goes on. */
static inline void check_so_far(struct reply_rules rules, const char *reply, const char *expected)
{
    check_cuts(rules, reply, false, expected);
}

static inline void check_stays_text(struct reply_rules rules, const char *reply)
{
    char expected[1024];
    snprintf(expected, sizeof expected, "‹%s›", reply);
    check(rules, reply, expected);
}
