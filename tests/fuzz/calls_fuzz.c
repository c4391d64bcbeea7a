/* The input is four bytes that choose the syntax, the layout, the rules and the cuts, and then what a model wrote. */
#include <assert.h>
#include <stdlib.h>

#include "engine/text/reply/parser.h"
#include "engine/text/unicode.h"
#include "tests/fuzz/calls_common.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { SYNTAX, LAYOUT, RULES, CUTS, CHOICE_COUNT };

static const char tools_json[] =
    "[{\"name\": \"now\"}, {\"name\": \"function\"}, {\"name\": \"put_all\"},"
    " {\"name\": \"put\", \"parameters\": {\"$defs\": {\"id\": {\"type\": \"string\"}}, \"properties\": {"
    "   \"s\": {\"$ref\": \"#/$defs/id\"}, \"i\": {\"type\": \"integer\"}, \"o\": {\"type\": \"object\"},"
    "   \"e\": {\"enum\": [\"1\", null]}, \"u\": {\"anyOf\": [{\"type\": \"number\"}, {\"type\": \"array\"}]}}}}]";

static struct error error;

/* Parts of one kind are joined; a byte that is no UTF-8 tells where another kind starts. */
struct transcript {
    struct buffer text;
    int open_kind;
    bool has_calls;
};

static void note(struct transcript *transcript, struct span text)
{
    assert(buffer_append(&transcript->text, text.bytes, text.size, &error) == OK);
}

static status note_part(void *context, const struct reply_part *part, struct error *unused)
{
    (void)unused;
    struct transcript *transcript = context;
    assert(part->text.size && unicode_valid_size(part->text) == part->text.size);
    if (part->kind == PART_CALL || (int)part->kind != transcript->open_kind)
        note(transcript, (struct span){&"\xfd\xfe\xff"[part->kind], 1});
    transcript->open_kind = (int)part->kind;
    if (part->kind == PART_CALL) {
        assert(part->text.bytes[0] == '{' && is_strict_json(part->text));
        transcript->has_calls = true;
        note(transcript, span_of(part->name));
    }
    note(transcript, part->text);
    return OK;
}

/* The pieces have from 1 to `most` bytes, or with 0 there is only one. */
static struct transcript transcribe(const struct reply_rules *rules, struct span reply, size_t most)
{
    struct transcript transcript = {.open_kind = -1};
    struct reply_parser parser;
    reply_parser_init(&parser, rules, note_part, &transcript);
    for (size_t at = 0, end; at < reply.size; at = end) {
        end = most ? MIN(at + 1 + scramble(at) % most, reply.size) : reply.size;
        assert(reply_parser_feed(&parser, span_part(reply, at, end), &error) == OK);
    }
    assert(reply_parser_finish(&parser, &error) == OK);
    note(&transcript, (struct span){(char[]){(char)parser.stops.is_hit, (char)parser.stops.hit_index}, 2});
    reply_parser_free(&parser);
    return transcript;
}

static struct reply_rules rules_of(const uint8_t choices[CHOICE_COUNT])
{
    static const struct layout *const tag_layouts[] = {NULL, &think_layout, &thought_layout};
    static const struct span stops[] = {{"aab", 3}, {"ab", 2}, {"\n\n<", 3}, {"é!", 3}};
    static struct toolbox toolbox;
    static json_t *tools;
    if (!tools) {
        tools = json_loads(tools_json, 0, NULL);
        assert(toolbox_read(&toolbox, tools, &error) == OK && toolbox.count);
    }
    struct reply_format format = format_chosen_by(choices[SYNTAX]);
    if (!format.layout)
        format.layout = tag_layouts[choices[LAYOUT] % COUNT_OF(tag_layouts)];
    if (choices[RULES] & 128)
        format.calls = NULL;
    return (struct reply_rules){
        .format = format,
        .toolbox = &toolbox,
        .starts_reasoning = choices[RULES] & 1 && format.layout,
        .reasoning_as_text = choices[RULES] & 2,
        .single_call = choices[RULES] & 4,
        .is_constrained = choices[RULES] & 8,
        .stops = stops,
        .stop_count = choices[RULES] & 16 ? COUNT_OF(stops) : 0,
    };
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size <= CHOICE_COUNT)
        return 0;
    struct reply_rules rules = rules_of(data);
    struct span reply = {(const char *)data + CHOICE_COUNT, size - CHOICE_COUNT};
    struct transcript whole = transcribe(&rules, reply, 0), cut = transcribe(&rules, reply, 1 + data[CUTS] % 16);
    assert(whole.text.size == cut.text.size && span_starts_with(buffer_span(&whole.text), buffer_span(&cut.text)));

    /* What is no call comes as it was written. */
    if (!rules.format.layout && !rules.stop_count && !whole.has_calls && unicode_valid_size(reply) == reply.size)
        assert(whole.text.size == reply.size + 3 && span_starts_with(span_from(buffer_span(&whole.text), 1), reply));
    free(whole.text.bytes);
    free(cut.text.bytes);
    return 0;
}
