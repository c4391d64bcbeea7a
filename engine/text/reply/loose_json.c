#include "engine/text/reply/loose_json.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "engine/text/reply/scan.h"

#define DIGITS "0123456789"

enum { DEPTH_LIMIT = 512, ESCAPE_SIZE = 6 };

/* Writes into room that was reserved: no byte grows into more than one escape. */
struct copier {
    struct span from;
    char *to;
};

static void put(struct copier *copier, size_t taken, struct span text)
{
    copier->to = mempcpy(copier->to, text.bytes, text.size);
    copier->from = span_from(copier->from, taken);
}

static void copy(struct copier *copier, size_t size)
{
    put(copier, size, span_part(copier->from, 0, size));
}

static void copy_escaped(struct copier *copier)
{
    static const char plain[] = "\"\\\n\r\t\b\f", letters[] = "\"\\nrtbf";
    unsigned char byte = (unsigned char)copier->from.bytes[0];
    const char *known = byte ? strchr(plain, byte) : NULL;
    char escape[ESCAPE_SIZE + 1];
    if (known)
        snprintf(escape, sizeof escape, "\\%c", letters[known - plain]);
    else if (byte < ' ')
        snprintf(escape, sizeof escape, "\\u%04x", byte);
    put(copier, 1, known || byte < ' ' ? span_of(escape) : span_part(copier->from, 0, 1));
}

/* The UTF-16 unit of a \u escape; -1 for anything else. */
static long unit_at(struct span text)
{
    char digits[5] = "";
    if (text.size < ESCAPE_SIZE || sight(text, "\\u") != SIGHTING_WHOLE)
        return -1;
    for (size_t i = 0; i < 4; i++) {
        digits[i] = text.bytes[2 + i];
        if (!isxdigit((unsigned char)digits[i]))
            return -1;
    }
    return strtol(digits, NULL, 16);
}

static void mend_escape(struct copier *copier)
{
    long unit = unit_at(copier->from);
    char letter = copier->from.size > 1 ? copier->from.bytes[1] : '\0';
    if (unit >> 10 == 0xd800 >> 10 && unit_at(span_from(copier->from, ESCAPE_SIZE)) >> 10 == 0xdc00 >> 10)
        copy(copier, (size_t)2 * ESCAPE_SIZE);
    else if (unit >> 11 == 0xd800 >> 11)
        put(copier, ESCAPE_SIZE, span_of("\\ufffd"));
    else if (unit >= 0 || (letter && strchr("\"\\/nrtbf", letter)))
        copy(copier, 2);
    else if (letter == '\'')
        put(copier, 2, span_of("'"));
    else
        copy_escaped(copier);
}

static enum json_ending mend_quoted(struct copier *copier)
{
    char quote = copier->from.bytes[0];
    put(copier, 1, span_of("\""));
    while (copier->from.size && copier->from.bytes[0] != quote) {
        if (copier->from.bytes[0] == '\\')
            mend_escape(copier);
        else
            copy_escaped(copier);
    }
    if (!copier->from.size)
        return JSON_RAN_OUT;
    put(copier, 1, span_of("\""));
    return JSON_CLOSED;
}

/* Moves past up to `most` bytes that are among `bytes`, and returns their number. */
static size_t skip_among(struct span *text, const char *bytes, size_t most)
{
    size_t size = 0;
    while (size < MIN(text->size, most) && text->bytes[size] && strchr(bytes, text->bytes[size]))
        size++;
    *text = span_from(*text, size);
    return size;
}

/* json_parse() does not look at the spelling of a number that overflows. */
static bool is_number(struct span text)
{
    skip_among(&text, "-", 1);
    if (!skip_among(&text, "0", 1) && !skip_among(&text, DIGITS, SIZE_MAX))
        return false;
    if (skip_among(&text, ".", 1) && !skip_among(&text, DIGITS, SIZE_MAX))
        return false;
    if (!skip_among(&text, "eE", 1))
        return !text.size;
    skip_among(&text, "+-", 1);
    return skip_among(&text, DIGITS, SIZE_MAX) && !text.size;
}

/* A number or a literal. */
static enum json_ending mend_bare(struct copier *copier)
{
    static const char *const spellings[][2] = {{"true", "True"}, {"false", "False"}, {"null", "None"}};
    struct span rest = copier->from;
    size_t size = skip_among(&rest, DIGITS "+-.eE", SIZE_MAX);
    if (is_number(span_part(copier->from, 0, size))) {
        copy(copier, size);
        return JSON_CLOSED;
    }
    bool may_go_on = !rest.size;
    for (size_t i = 0; i < 2 * COUNT_OF(spellings); i++) {
        enum sighting sighting = skip_tag(&copier->from, spellings[i / 2][i % 2]);
        if (sighting == SIGHTING_WHOLE) {
            put(copier, 0, span_of(spellings[i / 2][0]));
            return JSON_CLOSED;
        }
        may_go_on |= sighting == SIGHTING_PART;
    }
    return may_go_on ? JSON_RAN_OUT : JSON_BROKEN_OFF;
}

static enum json_ending mend_value(struct copier *copier)
{
    char closers[DEPTH_LIMIT];
    size_t depth = 0;
    enum json_ending ending = JSON_CLOSED;
    do {
        if (!copier->from.size)
            return JSON_RAN_OUT;
        char byte = copier->from.bytes[0];
        if (byte == '"' || byte == '\'') {
            ending = mend_quoted(copier);
        } else if ((byte == '{' || byte == '[') && depth < DEPTH_LIMIT) {
            closers[depth++] = byte == '{' ? '}' : ']';
            copy(copier, 1);
        } else if (depth && byte == ',' &&
                   span_starts_with(skip_blanks(span_from(copier->from, 1)), (struct span){&closers[depth - 1], 1})) {
            put(copier, 1, span_of(""));
        } else if (depth && (byte == closers[depth - 1] || byte == ',' || byte == ':' || is_blank(byte))) {
            depth -= byte == closers[depth - 1];
            copy(copier, 1);
        } else {
            ending = mend_bare(copier);
        }
    } while (depth && ending == JSON_CLOSED);
    while (depth)
        *copier->to++ = closers[--depth];
    return ending;
}

status loose_json_mend(struct span *text, struct buffer *out, enum json_ending *ending, struct error *error)
{
    TRY(buffer_reserve(out, text->size * ESCAPE_SIZE, error));
    struct copier copier = {skip_blanks(*text), out->bytes + out->size};
    *ending = mend_value(&copier);
    *text = copier.from;
    out->size = (size_t)(copier.to - out->bytes);
    return OK;
}

status loose_json_quote(struct span text, struct buffer *out, struct error *error)
{
    TRY(buffer_reserve(out, text.size * ESCAPE_SIZE + 2, error));
    struct copier copier = {text, out->bytes + out->size};
    *copier.to++ = '"';
    while (copier.from.size)
        copy_escaped(&copier);
    *copier.to++ = '"';
    out->size = (size_t)(copier.to - out->bytes);
    return OK;
}

struct span loose_json_next(struct span *inside)
{
    size_t at = 0, depth = 0;
    for (bool is_quoted = false; at < inside->size; at++) {
        char byte = inside->bytes[at];
        if (byte == '"')
            is_quoted = !is_quoted;
        else if (is_quoted)
            at += byte == '\\';
        else if (byte == '{' || byte == '[')
            depth++;
        else if (byte == '}' || byte == ']')
            depth--;
        else if (!depth && (byte == ',' || byte == ':'))
            break;
    }
    struct span item = trim_blanks(span_part(*inside, 0, at));
    *inside = span_from(*inside, MIN(at + 1, inside->size));
    return item;
}
