/* Calls as gemma-4 writes them: like JSON, but keys are bare, and strings stand unescaped between two marks.
 *
 *     <|tool_call>call:read{lines:[1,20],path:<|"|>a.c<|"|>}<tool_call|> */
#include <stdlib.h>

#include "engine/text/reply/calls.h"
#include "engine/text/reply/loose_json.h"

#define OPENER "<|tool_call>"
#define CLOSER "<tool_call|>"
#define CALL "call:"
#define PUNCTUATION "<{}[],"

enum { DEPTH_LIMIT = 64 };

/* Turns the arguments into JSON. It stops once the verdict is no longer CALLS_WHOLE. */
struct translator {
    struct call_reading *reading;
    struct buffer json;
    unsigned depth;
};

static status put(struct translator *translator, const char *text, struct error *error)
{
    return buffer_append(&translator->json, text, strlen(text), error);
}

static bool starts_string(struct span text)
{
    return sight(text, GEMMA_QUOTE) || sight(text, "\"") || sight(text, "'");
}

/* The model slips into JSON's strings at times. */
static status translate_string(struct translator *translator, struct error *error)
{
    struct call_reading *reading = translator->reading;
    enum sighting quote = skip_tag(&reading->text, GEMMA_QUOTE);
    if (quote == SIGHTING_NONE) {
        enum json_ending ending;
        TRY(loose_json_mend(&reading->text, &translator->json, &ending, error));
        goes_on(reading, ending == JSON_CLOSED ? SIGHTING_WHOLE : SIGHTING_PART);
        return OK;
    }
    struct span string = span_of("");
    bool is_whole = quote == SIGHTING_WHOLE && skip_through(&reading->text, GEMMA_QUOTE, &string);
    goes_on(reading, is_whole ? SIGHTING_WHOLE : SIGHTING_PART);
    return loose_json_quote(string, &translator->json, error);
}

/* A key may hold colons, where it is clear that its value has not begun. */
static struct span skip_bare_key(struct span *text)
{
    struct span rest = *text, run = trim_blanks(skip_until(&rest, PUNCTUATION "\"'"));
    if (!ends_with_tag(run, ":") || !rest.size || !strchr("<{[", rest.bytes[0]))
        return trim_blanks(skip_until(text, PUNCTUATION ":"));
    *text = span_from(*text, run.size - 1);
    return trim_blanks(span_part(run, 0, run.size - 1));
}

static status translate_key(struct translator *translator, struct error *error)
{
    struct call_reading *reading = translator->reading;
    TRY(starts_string(reading->text) ? translate_string(translator, error)
                                     : loose_json_quote(skip_bare_key(&reading->text), &translator->json, error));
    if (reading->verdict == CALLS_WHOLE)
        expect_tag(reading, ":");
    return put(translator, ": ", error);
}

static status translate_value(struct translator *translator, struct error *error);

/* Brackets that are still open at the closer are closed. */
static status translate_items(struct translator *translator, const char *open, const char *close, struct error *error)
{
    struct call_reading *reading = translator->reading;
    skip_tag(&reading->text, open);
    TRY(put(translator, open, error));
    for (bool is_first = true; reading->verdict == CALLS_WHOLE; is_first = false) {
        reading->text = skip_blanks(reading->text);
        bool is_parted = is_first || skip_tag(&reading->text, ",") == SIGHTING_WHOLE;
        reading->text = skip_blanks(reading->text);
        enum sighting closer = sight(reading->text, CLOSER), end = closer ? closer : skip_tag(&reading->text, close);
        if (end || !is_parted) {
            goes_on(reading, end);
            break;
        }
        TRY(put(translator, is_first ? "" : ", ", error));
        if (*open == '{')
            TRY(translate_key(translator, error));
        if (reading->verdict == CALLS_WHOLE)
            TRY(translate_value(translator, error));
    }
    return put(translator, close, error);
}

static status translate_value(struct translator *translator, struct error *error)
{
    struct call_reading *reading = translator->reading;
    reading->text = skip_blanks(reading->text);
    if (starts_string(reading->text))
        return translate_string(translator, error);
    bool is_object = sight(reading->text, "{");
    if ((is_object || sight(reading->text, "[")) && translator->depth < DEPTH_LIMIT) {
        translator->depth++;
        TRY(translate_items(translator, is_object ? "{" : "[", is_object ? "}" : "]", error));
        translator->depth--;
        return OK;
    }
    struct span word = trim_blanks(skip_until(&reading->text, PUNCTUATION));
    goes_on(reading, word.size ? SIGHTING_WHOLE : SIGHTING_NONE);
    return value_append_typed(&translator->json, word, VALUE_ANY, error);
}

static status read_call(struct call_reading *reading, struct error *error)
{
    const struct tool *tool;
    if (!expect_tag(reading, OPENER) || !allow_tag(reading, CALL) || !expect_tool(reading, &tool) ||
        !goes_on(reading, sight(skip_blanks(reading->text), "{")))
        return OK;
    struct translator translator = {.reading = reading};
    reading->verdict = CALLS_WHOLE;
    status result = translate_value(&translator, error);
    if (result == OK && reading->verdict == CALLS_WHOLE)
        result = call_add_object(reading, tool, buffer_span(&translator.json), error);
    free(translator.json.bytes);
    return result;
}

static rule describe(struct grammar *grammar, const struct tool *tool)
{
    return grammar_sequence(grammar, RULES(tag_rule(grammar, OPENER CALL), tag_rule(grammar, tool->name),
                                           grammar_value(grammar, &gemma_notation, tool->parameters, tool->parameters),
                                           tag_rule(grammar, CLOSER)));
}

const struct call_syntax gemma_call_syntax = {
    .openers = {OPENER},
    .closer = CLOSER,
    .cue = CLOSER,
    .inner_tags = {GEMMA_QUOTE},
    .read = read_call,
    .describe = describe,
};
