/* Inkling's reply is a row of messages, and the prompt has written the first tag:
 *
 *     <|message_model|><|content_thinking|>Reasoning.<|end_message|>
 *     <|message_model|><|content_text|>The answer.<|end_message|>
 *     <|message_model|>read<|content_invoke_tool_json|>{"name":"read","args":{"path":"a.c"}}<|end_message|> */
#include "engine/text/reply/calls.h"
#include "engine/text/reply/layout.h"

#define MODEL "<|message_model|>"
#define THINKING "<|content_thinking|>"
#define TEXT "<|content_text|>"
#define INVOKE "<|content_invoke_tool_json|>"
#define INVOKE_TEXT "<|content_invoke_tool_text|>"
#define END "<|end_message|>"

#define AFTER_NAME "< \n\t\r"
enum { NAME_LIMIT = 256 };

/* ---- Headers ---- */

/* Reads a name, if any, and the tag that tells the kind of message. */
static struct divider read_kind(struct span text)
{
    static const struct {
        const char *tag;
        enum reply_phase next;
        bool is_call;
    } kinds[] = {
        {TEXT, REPLY_ANSWERING, false},
        {THINKING, REPLY_REASONING, false},
        {INVOKE, REPLY_ANSWERING, true},
        {INVOKE_TEXT, REPLY_ANSWERING, true},
    };
    struct span rest = text, name = skip_until(&rest, AFTER_NAME);
    for (size_t i = 0; i < COUNT_OF(kinds) && name.size <= NAME_LIMIT; i++) {
        enum sighting sighting = sight(rest, kinds[i].tag);
        if (!sighting)
            continue;
        size_t size = MIN(text.size, name.size + strlen(kinds[i].tag));
        struct span address = span_part(text, 0, kinds[i].is_call && sighting == SIGHTING_WHOLE ? size : 0);
        return (struct divider){.sighting = sighting, .size = size, .next = kinds[i].next, .address = address};
    }
    return (struct divider){.next = REPLY_ANSWERING};
}

/* A header, with the end of the message before it. */
static struct divider read_header(const struct layout *layout, struct span text, struct place place)
{
    (void)layout;
    struct span rest = text;
    enum sighting end = skip_tag(&rest, END), model = skip_tag(&rest, MODEL);
    size_t tags_size = text.size - rest.size;
    if (end == SIGHTING_PART || model == SIGHTING_PART)
        return (struct divider){SIGHTING_PART, text.size, REPLY_ANSWERING, .has_begun = tags_size > 0};
    if (!model && place.phase != REPLY_OPENING && !(end && sight(rest, "<")))
        return (struct divider){0};
    struct divider divider = read_kind(rest);
    if (model && !divider.sighting)
        divider.sighting = SIGHTING_WHOLE; /* a message of no kind is text */
    divider.size += tags_size;
    divider.has_begun = divider.sighting && tags_size;
    return divider;
}

const struct layout inkling_layout = {
    .read = read_header,
    .reasoning_open = THINKING,
    .reasoning_close = END,
    .shown_open = "<think>",
    .shown_close = "</think>",
    .tags = {MODEL, THINKING, TEXT, INVOKE, INVOKE_TEXT, END},
    .message_open = MODEL,
    .answer_open = TEXT,
};

/* ---- Calls ---- */

static status read_call(struct call_reading *reading, struct error *error)
{
    struct divider header = read_header(&inkling_layout, reading->text, (struct place){.phase = REPLY_OPENING});
    reading->text = span_from(reading->text, header.size);
    return calls_read_json(reading, END, error);
}

/* The JSON names the tool too, so the header does without a name that it cannot hold. */
static rule describe(struct grammar *grammar, const struct tool *tool)
{
    bool fits = !strpbrk(tool->name, AFTER_NAME) && strlen(tool->name) <= NAME_LIMIT;
    return grammar_sequence(grammar,
                            RULES(tag_rule(grammar, fits ? tool->name : ""), tag_rule(grammar, INVOKE "{\"name\":"),
                                  call_describe_name(grammar, tool), tag_rule(grammar, ",\"args\":"),
                                  grammar_value(grammar, &compact_notation, tool->parameters, tool->parameters),
                                  tag_rule(grammar, "}" END)));
}

const struct call_syntax inkling_call_syntax = {
    .closer = END,
    .cue = END,
    .key_token = INVOKE,
    .read = read_call,
    .describe = describe,
    .between = MODEL,
};
