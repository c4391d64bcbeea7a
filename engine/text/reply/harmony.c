/* Harmony, as gpt-oss writes it. A reply is a row of messages, and the prompt has begun the first header:
 *
 *     <|channel|>analysis<|message|>Reasoning.<|end|>
 *     <|start|>assistant<|channel|>commentary<|message|>A remark before a call.<|end|>
 *     <|start|>assistant<|channel|>commentary to=functions.read <|constrain|>json<|message|>{"path": "a.c"}<|call|>
 *     <|start|>assistant<|channel|>final<|message|>The answer.<|return|>
 *
 * The address may also come before the channel. */
#include <ctype.h>

#include "engine/text/reply/calls.h"
#include "engine/text/reply/layout.h"

#define START "<|start|>"
#define CHANNEL "<|channel|>"
#define CONSTRAIN "<|constrain|>"
#define MESSAGE "<|message|>"
#define END "<|end|>"
#define CALL "<|call|>"
#define RETURN "<|return|>"
#define TO "to="
#define NAMESPACE "functions."

enum { HEADER_LIMIT = 512 };

/* ---- Headers ---- */

static enum sighting skip_any_tag(struct span *text, const char **tag)
{
    enum sighting best = SIGHTING_NONE;
    for (size_t i = 0; i < TAG_LIMIT && harmony_layout.tags[i] && best != SIGHTING_WHOLE; i++) {
        *tag = harmony_layout.tags[i];
        enum sighting sighting = skip_tag(text, *tag);
        best = MAX(best, sighting);
    }
    return best;
}

/* What has been read of a header. */
struct header {
    struct divider divider;
    struct span last_tag; /* empty once a word has followed it */
    bool is_open;         /* it has more than the end of the message before */
    bool has_type;        /* such as json */
};

/* Returns false if no header has such a word, so that prose about the tags stays prose. */
static bool take_word(struct header *header, struct span word)
{
    struct span tag = header->last_tag;
    header->last_tag = span_of("");
    if (!header->is_open || !word.size || !isalpha((uint8_t)word.bytes[0]))
        return false;
    if (sight(word, TO) == SIGHTING_WHOLE && !header->divider.address.size) {
        header->divider.address = word;
    } else if (is_tag(tag, CHANNEL)) {
        header->divider.next = sight(word, "analysis") == SIGHTING_WHOLE ? REPLY_REASONING : REPLY_ANSWERING;
    } else if (!is_tag(tag, START) && !is_tag(tag, CONSTRAIN) && !sight(word, TO)) {
        if (header->has_type)
            return false;
        header->has_type = true;
    }
    return true;
}

/* Moves past a header, with the end of the message before it. */
static enum sighting skip_header(struct span *text, struct header *header)
{
    for (; text->size; *text = skip_blanks(*text)) {
        const char *tag = "";
        enum sighting sighting = skip_any_tag(text, &tag);
        if (sighting == SIGHTING_PART)
            break;
        if (sighting == SIGHTING_NONE) {
            if (!take_word(header, skip_until(text, "< \n\t\r")))
                return SIGHTING_NONE;
            continue;
        }
        header->last_tag = span_of(tag);
        header->is_open |= !strcmp(tag, START) || !strcmp(tag, CHANNEL);
        if (!header->is_open && (!strcmp(tag, MESSAGE) || !strcmp(tag, CONSTRAIN)))
            return SIGHTING_NONE;
        if (!strcmp(tag, MESSAGE))
            return SIGHTING_WHOLE;
        header->divider.has_begun = true;
    }
    return SIGHTING_PART;
}

static struct divider read_header(const struct layout *layout, struct span text, struct place place)
{
    (void)layout;
    struct header header = {.divider.next = REPLY_ANSWERING, .is_open = place.phase == REPLY_OPENING};
    if (!sight(text, "<") && !(header.is_open && sight(text, TO)))
        return (struct divider){0};
    struct span rest = text;
    enum sighting sighting = skip_header(&rest, &header);
    header.divider.size = sighting == SIGHTING_WHOLE ? text.size - rest.size : text.size;
    header.divider.sighting = sighting;
    return sighting && header.divider.size <= HEADER_LIMIT ? header.divider : (struct divider){0};
}

/* The template refuses a message that holds headers, so those cannot stand for the reasoning in the text. */
const struct layout harmony_layout = {
    .read = read_header,
    .reasoning_open = CHANNEL "analysis" MESSAGE,
    .reasoning_close = END,
    .shown_open = "<think>",
    .shown_close = "</think>",
    .tags = {START, CHANNEL, CONSTRAIN, MESSAGE, END, CALL, RETURN},
    .message_open = START "assistant",
    .answer_open = CHANNEL "final" MESSAGE,
    .aside_open = CHANNEL "commentary",
};

/* ---- Calls ---- */

static status read_call(struct call_reading *reading, struct error *error)
{
    struct header header = {.divider.address = span_of(""), .is_open = true};
    skip_header(&reading->text, &header);
    struct span name = header.divider.address;
    skip_tag(&name, TO);
    skip_tag(&name, NAMESPACE);
    const struct tool *tool = toolbox_find(reading->toolbox, name);
    return tool ? call_read_arguments(reading, tool, CALL, error) : OK;
}

/* With the header that the model prefers, or the one that the template writes. */
static rule describe(struct grammar *grammar, const struct tool *tool)
{
    rule address = grammar_sequence(grammar, RULES(tag_rule(grammar, " " TO NAMESPACE), tag_rule(grammar, tool->name)));
    rule channel = tag_rule(grammar, harmony_layout.aside_open);
    rule header = grammar_choice(grammar, RULES(grammar_sequence(grammar, RULES(channel, address)),
                                                grammar_sequence(grammar, RULES(address, channel))));
    rule type = grammar_choice(grammar, RULES(tag_rule(grammar, " " CONSTRAIN "json"), tag_rule(grammar, " json")));
    return grammar_sequence(grammar, RULES(header, type, tag_rule(grammar, MESSAGE),
                                           grammar_json(grammar, tool->parameters, tool->parameters)));
}

const struct call_syntax harmony_call_syntax = {
    .closer = CALL,
    .trailer = END,
    .cue = CALL,
    .read = read_call,
    .describe = describe,
    .ends_reply = true,
};
