#include "engine/text/reply/parser.h"

#include <stdlib.h>

#include "engine/text/unicode.h"

/* So much of a block is read after every character, so that prose about a tag is soon let go. */
enum { EAGER_SIZE = 96 };

void reply_parser_init(struct reply_parser *parser, const struct reply_rules *rules, reply_sink *sink, void *context)
{
    *parser = (struct reply_parser){
        .phase = rules->format.reasoning_open ? REPLY_OPENING : REPLY_ANSWERING,
        .stops = {.texts = rules->stops, .count = rules->stop_count},
        .rules = *rules,
        .sink = sink,
        .context = context,
        .reading = {.toolbox = rules->toolbox},
    };
    if (rules->starts_reasoning) {
        parser->phase = REPLY_REASONING;
        parser->follows_tag = !rules->reasoning_as_text;
    }
}

void reply_parser_free(struct reply_parser *parser)
{
    free(parser->stops.held.bytes);
    free(parser->raw.bytes);
    free(parser->input.bytes);
    free(parser->blanks.bytes);
    free(parser->prose.bytes);
    free(parser->reading.calls.bytes);
}

bool reply_parser_is_done(const struct reply_parser *parser)
{
    return parser->stops.is_hit || (parser->rules.single_call && parser->call_count);
}

static bool ends_with_opener(const struct call_syntax *syntax, struct span text)
{
    for (size_t i = 0; i < OPENER_LIMIT; i++)
        if (ends_with_tag(text, syntax->openers[i]))
            return true;
    return false;
}

static enum sighting sight_opener(const struct call_syntax *syntax, struct span text)
{
    enum sighting best = SIGHTING_NONE;
    for (size_t i = 0; i < OPENER_LIMIT && syntax->openers[i]; i++)
        best = MAX(best, sight(text, syntax->openers[i]));
    return best;
}

bool reply_parser_knows_tag(const struct reply_parser *parser, struct span spelling)
{
    const struct reply_format *format = &parser->rules.format;
    return is_tag(spelling, format->reasoning_open) || is_tag(spelling, format->reasoning_close) ||
           (format->calls && (ends_with_opener(format->calls, spelling) || is_tag(spelling, format->calls->closer)));
}

static bool looks_for_calls(const struct reply_parser *parser)
{
    bool is_out_of_place = parser->phase == REPLY_REASONING || parser->has_text;
    return parser->rules.format.calls && !(parser->rules.is_constrained && is_out_of_place);
}

/* ---- Prose ---- */

static status flush(struct reply_parser *parser, struct error *error)
{
    bool is_reasoning = parser->phase == REPLY_REASONING && !parser->rules.reasoning_as_text;
    struct reply_part part = {is_reasoning ? PART_REASONING : PART_TEXT, buffer_span(&parser->prose), NULL};
    parser->prose.size = 0;
    return part.text.size ? parser->sink(parser->context, &part, error) : OK;
}

static status say(struct reply_parser *parser, struct span text, struct error *error)
{
    return parser->phase == REPLY_REASONING ? buffer_append(&parser->prose, text.bytes, text.size, error)
                                            : stops_pass(&parser->stops, text, &parser->prose, error);
}

/* Templates put blanks after a tag themselves, but the answer's first line keeps its indentation. */
static status say_blanks(struct reply_parser *parser, struct error *error)
{
    struct span blanks = buffer_span(&parser->blanks);
    parser->blanks.size = 0;
    if (blanks.size && parser->follows_tag && !parser->has_text) {
        const char *line_end = parser->phase == REPLY_REASONING ? NULL : memrchr(blanks.bytes, '\n', blanks.size);
        blanks = span_from(blanks, line_end ? (size_t)(line_end + 1 - blanks.bytes) : blanks.size);
    }
    return say(parser, blanks, error);
}

static status take_prose(struct reply_parser *parser, struct span character, struct error *error)
{
    if (is_blank(character.bytes[0])) {
        bool may_be_dropped = parser->phase != REPLY_ANSWERING || parser->follows_tag || looks_for_calls(parser);
        return may_be_dropped ? buffer_append(&parser->blanks, character.bytes, 1, error)
                              : say(parser, character, error);
    }
    if (parser->phase == REPLY_OPENING)
        parser->phase = REPLY_ANSWERING;
    TRY(say_blanks(parser, error));
    parser->follows_tag = false;
    parser->has_text = parser->phase == REPLY_ANSWERING;
    return say(parser, character, error);
}

/* ---- Tags ---- */

static struct span undecided(const struct reply_parser *parser)
{
    return span_part(buffer_span(&parser->input), parser->decided, parser->seen);
}

/* What follows the first `size` undecided bytes is looked at afresh. */
static void decide(struct reply_parser *parser, size_t size)
{
    parser->seen = parser->decided += size;
    parser->holds_call = false;
}

/* The undecided text starts no tag or call after all. */
static status let_go(struct reply_parser *parser, struct error *error)
{
    struct span text = undecided(parser);
    text.size = unicode_character_size(text);
    decide(parser, text.size);
    return take_prose(parser, text, error);
}

static status enter(struct reply_parser *parser, enum reply_phase phase, struct error *error)
{
    TRY(stops_release(&parser->stops, &parser->prose, error));
    TRY(flush(parser, error));
    parser->phase = phase;
    parser->blanks.size = 0;
    parser->follows_tag = true;
    return OK;
}

static status take_reasoning_tag(struct reply_parser *parser, enum reply_phase next, struct error *error)
{
    struct span tag = undecided(parser);
    decide(parser, tag.size);
    parser->owes_reasoning_close = false;
    if (!parser->rules.reasoning_as_text)
        return enter(parser, next, error);
    parser->phase = REPLY_REASONING;
    TRY(say_blanks(parser, error));
    TRY(say(parser, tag, error));
    parser->phase = next;
    return OK;
}

static status look_for_tag(struct reply_parser *parser, struct error *error)
{
    const struct reply_format *format = &parser->rules.format;
    struct span text = undecided(parser);
    /* Some models open the reasoning again after the prompt did. */
    bool may_open = parser->phase == REPLY_OPENING || (parser->phase == REPLY_REASONING && parser->follows_tag);
    bool may_close = parser->phase == REPLY_REASONING || parser->owes_reasoning_close;
    enum sighting open = may_open ? sight(text, format->reasoning_open) : SIGHTING_NONE;
    enum sighting close = may_close ? sight(text, format->reasoning_close) : SIGHTING_NONE;
    enum sighting call = looks_for_calls(parser) ? sight_opener(format->calls, text) : SIGHTING_NONE;
    if (open == SIGHTING_WHOLE || close == SIGHTING_WHOLE)
        return take_reasoning_tag(parser, open == SIGHTING_WHOLE ? REPLY_REASONING : REPLY_ANSWERING, error);
    parser->holds_call = call == SIGHTING_WHOLE;
    return open || close || call ? OK : let_go(parser, error);
}

/* ---- Calls ---- */

static status deliver_calls(struct reply_parser *parser, struct error *error)
{
    parser->owes_reasoning_close |= parser->phase == REPLY_REASONING;
    TRY(enter(parser, REPLY_ANSWERING, error));
    const struct buffer *calls = &parser->reading.calls;
    for (const char *name = calls->bytes; name < calls->bytes + calls->size && !reply_parser_is_done(parser);) {
        struct reply_part part = {PART_CALL, span_of(name + strlen(name) + 1), name};
        TRY(parser->sink(parser->context, &part, error));
        parser->call_count++;
        name = part.text.bytes + part.text.size + 1;
    }
    return OK;
}

/* Moves past the closer. It may be missing before the next call and at the very end. */
static enum call_verdict skip_closer(const struct call_syntax *syntax, struct span *text, bool is_over)
{
    if (!*syntax->closer)
        return CALLS_WHOLE;
    *text = skip_blanks(*text);
    enum sighting opener = sight_opener(syntax, *text), closer = skip_tag(text, syntax->closer);
    if (is_over && closer == SIGHTING_PART) {
        *text = span_from(*text, text->size);
        return CALLS_WHOLE;
    }
    if (opener == SIGHTING_WHOLE || closer == SIGHTING_WHOLE)
        return CALLS_WHOLE;
    return opener || closer ? CALLS_UNFINISHED : CALLS_FAULTY;
}

static status read_calls(struct reply_parser *parser, bool is_over, struct error *error)
{
    const struct call_syntax *syntax = parser->rules.format.calls;
    struct call_reading *reading = &parser->reading;
    reading->text = undecided(parser);
    reading->verdict = CALLS_FAULTY;
    reading->calls.size = 0;
    TRY(syntax->read(reading, error));
    if (reading->verdict == CALLS_WHOLE)
        reading->verdict = skip_closer(syntax, &reading->text, is_over);
    if (reading->verdict == CALLS_UNFINISHED && !is_over)
        return OK;
    if (reading->verdict != CALLS_WHOLE)
        return let_go(parser, error);
    decide(parser, undecided(parser).size - reading->text.size);
    return deliver_calls(parser, error);
}

/* Reading a long call after every character would take quadratic time. */
static bool is_worth_reading(const struct reply_parser *parser)
{
    const struct reply_format *format = &parser->rules.format;
    struct span text = undecided(parser);
    return text.size <= EAGER_SIZE || ends_with_tag(text, format->calls->cue) ||
           ends_with_opener(format->calls, text) || ends_with_tag(text, format->reasoning_close);
}

/* ---- Input ---- */

static status look_on(struct reply_parser *parser, struct error *error)
{
    while (parser->seen < parser->input.size && !reply_parser_is_done(parser)) {
        parser->seen += unicode_character_size(span_from(buffer_span(&parser->input), parser->seen));
        if (!parser->holds_call)
            TRY(look_for_tag(parser, error));
        else if (is_worth_reading(parser))
            TRY(read_calls(parser, false, error));
    }
    return OK;
}

/* How many bytes at the start are the beginning of a character. */
static size_t fragment_size(struct span text)
{
    char padded[2][4] = {"\x80\x80\x80\x80", "\xa0\xa0\xa0\xa0"}; /* every lead byte allows one of these after it */
    size_t size = 0;
    for (; size < MIN(text.size, 3); size++) {
        padded[0][size] = padded[1][size] = text.bytes[size];
        if (!unicode_character_size((struct span){padded[0], 4}) &&
            !unicode_character_size((struct span){padded[1], 4}))
            break;
    }
    return size;
}

/* Moves the raw bytes to the input, with U+FFFD for each fragment or stray byte. */
static status admit(struct reply_parser *parser, bool is_over, struct error *error)
{
    struct span raw = buffer_span(&parser->raw);
    while (raw.size) {
        size_t valid_size = unicode_valid_size(raw), faulty_size = valid_size ? 0 : fragment_size(raw);
        if (faulty_size == raw.size && !is_over)
            break;
        struct span text = valid_size ? span_part(raw, 0, valid_size) : span_of("\xef\xbf\xbd");
        TRY(buffer_append(&parser->input, text.bytes, text.size, error));
        raw = span_from(raw, valid_size ? valid_size : MAX(faulty_size, 1));
    }
    if (raw.size)
        memmove(parser->raw.bytes, raw.bytes, raw.size);
    parser->raw.size = raw.size;
    return look_on(parser, error);
}

status reply_parser_feed(struct reply_parser *parser, struct span bytes, struct error *error)
{
    if (!parser->has_begun && parser->rules.starts_reasoning && parser->rules.reasoning_as_text) {
        TRY(say(parser, span_of(parser->rules.format.reasoning_open), error));
        TRY(say(parser, span_of("\n"), error));
    }
    parser->has_begun = true;
    if (parser->decided == parser->input.size)
        parser->input.size = parser->decided = parser->seen = 0;
    TRY(buffer_append(&parser->raw, bytes.bytes, bytes.size, error));
    TRY(admit(parser, false, error));
    return flush(parser, error);
}

status reply_parser_finish(struct reply_parser *parser, struct error *error)
{
    TRY(admit(parser, true, error));
    while (parser->decided < parser->input.size && !reply_parser_is_done(parser)) {
        TRY(parser->holds_call ? read_calls(parser, true, error) : let_go(parser, error));
        TRY(look_on(parser, error));
    }
    if (!parser->follows_tag && (parser->phase != REPLY_REASONING || parser->rules.reasoning_as_text))
        TRY(say_blanks(parser, error));
    TRY(stops_release(&parser->stops, &parser->prose, error));
    return flush(parser, error);
}
