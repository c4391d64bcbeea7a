#include "engine/text/reply/parser.h"

#include <stdlib.h>

#include "engine/text/unicode.h"

/* So much of a block is read after every character, so that prose about a tag is soon let go. */
enum { EAGER_SIZE = 96 };

/* A longer one is read afresh whenever it may have ended, which can be all the time. The bytes that those readings
 * cover are paid from a credit, which grows with the reply. */
enum { FIRST_CREDIT = MIB, CREDIT_PER_BYTE = 4 };

void reply_parser_init(struct reply_parser *parser, const struct reply_rules *rules, reply_sink *sink, void *context)
{
    *parser = (struct reply_parser){
        .phase = rules->format.layout ? REPLY_OPENING : REPLY_ANSWERING,
        .stops = {.texts = rules->stops, .count = rules->stop_count},
        .rules = *rules,
        .sink = sink,
        .context = context,
        .reading = {.toolbox = rules->toolbox},
        .credit = FIRST_CREDIT,
    };
    if (rules->starts_reasoning) {
        parser->phase = REPLY_REASONING;
        parser->follows_tag = !rules->reasoning_as_text && !has_messages(rules->format.layout);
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

static enum sighting sight_among(struct span text, const char *const *tags, size_t count)
{
    enum sighting best = SIGHTING_NONE;
    for (size_t i = 0; i < count && tags[i]; i++)
        if (text.size && text.size <= strlen(tags[i]))
            best = MAX(best, sight(text, tags[i]));
    return best;
}

enum sighting reply_parser_sight_tag(const struct reply_parser *parser, struct span text)
{
    const struct layout *layout = parser->rules.format.layout;
    const struct call_syntax *syntax = parser->rules.format.calls;
    enum sighting best = layout ? sight_among(text, layout->tags, TAG_LIMIT) : SIGHTING_NONE;
    if (!syntax)
        return best;
    const char *const ends[] = {syntax->closer, syntax->trailer};
    best = MAX(best, sight_among(text, syntax->openers, OPENER_LIMIT));
    best = MAX(best, sight_among(text, syntax->inner_tags, TAG_LIMIT));
    return MAX(best, sight_among(text, ends, COUNT_OF(ends)));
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

static bool may_drop_blanks(const struct reply_parser *parser)
{
    if (parser->phase == REPLY_OPENING || parser->follows_tag)
        return true;
    return !has_messages(parser->rules.format.layout) && (parser->phase == REPLY_REASONING || looks_for_calls(parser));
}

/* Takes one character, or a word. */
static status take_prose(struct reply_parser *parser, struct span text, struct error *error)
{
    if (is_blank(text.bytes[0]) && may_drop_blanks(parser))
        return buffer_append(&parser->blanks, text.bytes, 1, error);
    if (parser->phase == REPLY_OPENING)
        parser->phase = REPLY_ANSWERING;
    if (parser->owes_break)
        TRY(say(parser, span_of("\n\n"), error));
    TRY(say_blanks(parser, error));
    parser->owes_break = parser->follows_tag = false;
    parser->has_reasoning |= parser->phase == REPLY_REASONING;
    parser->has_text |= parser->phase == REPLY_ANSWERING && !is_blank(text.bytes[0]);
    return say(parser, text, error);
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
    parser->holds_call = parser->holds_header = false;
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

/* Where the reasoning is left in the text, tags show its start and its end. */
static status show_phase(struct reply_parser *parser, enum reply_phase next, struct error *error)
{
    const struct layout *layout = parser->rules.format.layout;
    if ((parser->phase == REPLY_REASONING) != (next == REPLY_REASONING)) {
        TRY(stops_release(&parser->stops, &parser->prose, error));
        parser->phase = REPLY_REASONING;
        TRY(say_blanks(parser, error));
        TRY(say(parser, span_of(next == REPLY_REASONING ? layout->shown_open : layout->shown_close), error));
    }
    parser->phase = next;
    return OK;
}

static struct divider find_divider(const struct reply_parser *parser)
{
    const struct layout *layout = parser->rules.format.layout;
    struct span text = undecided(parser);
    if (!layout)
        return (struct divider){0};
    /* To a grammar, only the closing tag ends the reasoning, and nothing ends the text. */
    bool is_amid_reasoning = parser->phase == REPLY_REASONING && !parser->follows_tag;
    if (parser->rules.is_constrained &&
        (parser->has_text || (is_amid_reasoning && !sight(text, layout->reasoning_close))))
        return (struct divider){0};
    return layout->read(layout, text, (struct place){parser->phase, parser->follows_tag, parser->owes_reasoning_close});
}

/* A message to a tool that comes as no call keeps its address, so that nothing is lost. */
static status take_divider(struct reply_parser *parser, struct divider divider, struct error *error)
{
    decide(parser, divider.size);
    parser->owes_reasoning_close = false;
    TRY((parser->rules.reasoning_as_text ? show_phase : enter)(parser, divider.next, error));
    if (!has_messages(parser->rules.format.layout))
        return OK;
    parser->follows_tag = false;
    parser->owes_break = divider.next == REPLY_REASONING ? parser->has_reasoning : parser->has_text;
    if (!divider.address.size)
        return OK;
    TRY(take_prose(parser, divider.address, error));
    return take_prose(parser, span_of(" "), error);
}

/* What was held back is no call, or can grow no further. */
static status give_up(struct reply_parser *parser, struct error *error)
{
    struct divider divider = find_divider(parser);
    return divider.sighting == SIGHTING_WHOLE || divider.has_begun ? take_divider(parser, divider, error)
                                                                   : let_go(parser, error);
}

static enum sighting sight_trailer(const struct call_syntax *syntax, struct span text)
{
    return syntax && syntax->trailer ? sight(text, syntax->trailer) : SIGHTING_NONE;
}

static status look_for_tag(struct reply_parser *parser, struct error *error)
{
    const struct call_syntax *syntax = parser->rules.format.calls;
    struct span text = undecided(parser);
    enum sighting trailer = parser->call_count && parser->follows_tag ? sight_trailer(syntax, text) : SIGHTING_NONE;
    if (trailer == SIGHTING_WHOLE) {
        decide(parser, text.size);
        return OK;
    }
    struct divider divider = find_divider(parser);
    if (divider.sighting == SIGHTING_WHOLE && !(divider.address.size && syntax))
        return take_divider(parser, divider, error);
    enum sighting call = looks_for_calls(parser) ? sight_opener(syntax, text) : SIGHTING_NONE;
    parser->holds_call = call == SIGHTING_WHOLE || divider.sighting == SIGHTING_WHOLE;
    parser->holds_header = divider.has_begun;
    return trailer || divider.sighting || call ? OK : let_go(parser, error);
}

/* ---- Calls ---- */

static status deliver_calls(struct reply_parser *parser, struct error *error)
{
    parser->owes_reasoning_close |= parser->phase == REPLY_REASONING;
    if (parser->rules.reasoning_as_text)
        TRY(show_phase(parser, REPLY_ANSWERING, error));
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

/* Moves past the closer. It may be missing before the next call, before the trailer and at the very end. */
static enum call_verdict skip_closer(const struct call_syntax *syntax, struct span *text, bool is_over)
{
    if (!*syntax->closer)
        return CALLS_WHOLE;
    *text = skip_blanks(*text);
    enum sighting next = MAX(sight_opener(syntax, *text), sight_trailer(syntax, *text));
    enum sighting closer = skip_tag(text, syntax->closer);
    if (is_over && closer == SIGHTING_PART) {
        *text = span_from(*text, text->size);
        return CALLS_WHOLE;
    }
    if (next == SIGHTING_WHOLE || closer == SIGHTING_WHOLE)
        return CALLS_WHOLE;
    return next || closer ? CALLS_UNFINISHED : CALLS_FAULTY;
}

static status read_calls(struct reply_parser *parser, bool is_over, struct error *error)
{
    const struct call_syntax *syntax = parser->rules.format.calls;
    struct call_reading *reading = &parser->reading;
    reading->text = undecided(parser);
    reading->verdict = CALLS_FAULTY;
    reading->calls.size = 0;
    parser->credit -= reading->text.size > EAGER_SIZE ? (int64_t)reading->text.size : 0;
    parser->owes_reading = false;
    TRY(syntax->read(reading, error));
    if (reading->verdict == CALLS_WHOLE)
        reading->verdict = skip_closer(syntax, &reading->text, is_over);
    if (reading->verdict == CALLS_UNFINISHED && !is_over)
        return OK;
    if (reading->verdict != CALLS_WHOLE)
        return give_up(parser, error);
    decide(parser, undecided(parser).size - reading->text.size);
    return deliver_calls(parser, error);
}

static bool may_have_ended(const struct reply_format *format, struct span text)
{
    return ends_with_tag(text, format->calls->cue) || ends_with_opener(format->calls, text) ||
           ends_with_tag(text, format->calls->trailer) ||
           (format->layout && ends_with_tag(text, format->layout->reasoning_close));
}

static status look_at_calls(struct reply_parser *parser, struct error *error)
{
    struct span text = undecided(parser);
    parser->owes_reading |= may_have_ended(&parser->rules.format, text);
    bool is_due = text.size <= EAGER_SIZE || (parser->owes_reading && parser->credit >= 0);
    return is_due ? read_calls(parser, false, error) : OK;
}

/* ---- Input ---- */

static status look_on(struct reply_parser *parser, struct error *error)
{
    while (parser->seen < parser->input.size && !reply_parser_is_done(parser)) {
        parser->seen += unicode_character_size(span_from(buffer_span(&parser->input), parser->seen));
        if (parser->seen > parser->reached) {
            parser->credit += CREDIT_PER_BYTE * (int64_t)(parser->seen - parser->reached);
            parser->reached = parser->seen;
        }
        TRY(parser->holds_call ? look_at_calls(parser, error) : look_for_tag(parser, error));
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
        const struct layout *layout = parser->rules.format.layout;
        TRY(say(parser, span_of(layout->shown_open), error));
        TRY(say(parser, span_of(has_messages(layout) ? "" : "\n"), error));
    }
    parser->has_begun = true;
    if (parser->decided == parser->input.size)
        parser->input.size = parser->decided = parser->seen = parser->reached = 0;
    TRY(buffer_append(&parser->raw, bytes.bytes, bytes.size, error));
    TRY(admit(parser, false, error));
    return flush(parser, error);
}

status reply_parser_finish(struct reply_parser *parser, struct error *error)
{
    TRY(admit(parser, true, error));
    parser->credit = FIRST_CREDIT + CREDIT_PER_BYTE * (int64_t)(parser->input.size - parser->decided);
    while (parser->decided < parser->input.size && !reply_parser_is_done(parser)) {
        if (parser->credit < 0) /* the model has opened call after call, and closed none */
            parser->rules.format.calls = NULL;
        TRY(parser->holds_call && parser->rules.format.calls ? read_calls(parser, true, error)
                                                             : give_up(parser, error));
        TRY(look_on(parser, error));
    }
    if (!parser->follows_tag && (parser->phase != REPLY_REASONING || parser->rules.reasoning_as_text))
        TRY(say_blanks(parser, error));
    TRY(stops_release(&parser->stops, &parser->prose, error));
    return flush(parser, error);
}
