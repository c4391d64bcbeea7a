#include "engine/format/scanner.h"

#include <endian.h>
#include <string.h>

#include "engine/format/json.h"

/* The next character that is no white space, or NUL. */
static char peek(struct scanner *scanner)
{
    for (; scanner->at < scanner->end && !scanner->failed; scanner->at++)
        if (*scanner->at != ' ' && *scanner->at != '\n' && *scanner->at != '\r' && *scanner->at != '\t')
            return *scanner->at;
    return '\0';
}

static bool take(struct scanner *scanner, char mark)
{
    bool is_there = peek(scanner) == mark;
    scanner->at += is_there;
    return is_there;
}

static bool expect(struct scanner *scanner, char mark)
{
    scanner->failed = !take(scanner, mark);
    return !scanner->failed;
}

void scan_enter(struct scanner *scanner, char bracket)
{
    scanner->has_just_entered = expect(scanner, bracket);
}

static bool goes_on(struct scanner *scanner, char closing_bracket)
{
    bool is_first = scanner->has_just_entered;
    scanner->has_just_entered = false;
    return !take(scanner, closing_bracket) && (is_first || expect(scanner, ','));
}

const char *scan_member(struct scanner *scanner)
{
    const char *name = goes_on(scanner, '}') ? scan_text(scanner) : NULL;
    return name && expect(scanner, ':') ? name : NULL;
}

bool scan_item(struct scanner *scanner)
{
    return goes_on(scanner, ']');
}

/* Passes what stands for itself in a string: ASCII but for controls, quotes and backslashes. */
static char *skip_plain(char *at, const char *end)
{
    const uint64_t ones = UINT64_MAX / 0xff;
    for (uint64_t word; end - at >= (ptrdiff_t)sizeof word; at += sizeof word) {
        memcpy(&word, at, sizeof word);
        word = le64toh(word);
        /* A borrow can only flag bytes after one that is rightly flagged. */
        uint64_t flags = word | (word - ' ' * ones) | ((word ^ '"' * ones) - ones) | ((word ^ '\\' * ones) - ones);
        if (flags & 0x80 * ones)
            return at + __builtin_ctzll(flags & 0x80 * ones) / 8;
    }
    while (at < end && (signed char)*at >= ' ' && *at != '"' && *at != '\\')
        at++;
    return at;
}

/* A string is never longer than its spelling, so it can take that one's place. */
static const char *decode_text(struct scanner *scanner)
{
    char *place = scanner->at;
    json_t *value = scan_value(scanner);
    const char *text = json_string_value(value);
    scanner->failed = !text || strlen(text) != json_string_length(value);
    if (!scanner->failed)
        memcpy(place, text, strlen(text) + 1);
    json_decref(value);
    return scanner->failed ? NULL : place;
}

const char *scan_text(struct scanner *scanner)
{
    if (!expect(scanner, '"'))
        return NULL;
    char *text = scanner->at, *stop = skip_plain(text, scanner->end);
    if (stop == scanner->end || *stop != '"') {
        scanner->at--;
        return decode_text(scanner);
    }
    *stop = '\0';
    scanner->at = stop + 1;
    return text;
}

uint64_t scan_count(struct scanner *scanner)
{
    int64_t count = 0;
    char first = peek(scanner), *at = scanner->at;
    bool is_bad = first < '0' || first > '9';
    for (; !is_bad && at < scanner->end && *at >= '0' && *at <= '9'; at++)
        is_bad = __builtin_mul_overflow(count, 10, &count) || __builtin_add_overflow(count, *at - '0', &count);
    scanner->at = at;
    scanner->failed = is_bad;
    return is_bad ? 0 : (uint64_t)count;
}

/* At the first comma, colon or closing bracket that is not its own. */
static char *end_of_value(char *at, const char *end)
{
    bool is_quoted = false;
    for (size_t depth = 0; at < end; at++) {
        if (*at == '"')
            is_quoted = !is_quoted;
        else if (is_quoted)
            at += *at == '\\' && end - at > 1;
        else if (*at == '{' || *at == '[')
            depth++;
        else if (depth == 0 && strchr(",:]}", *at))
            break;
        else
            depth -= *at == '}' || *at == ']';
    }
    return at;
}

json_t *scan_value(struct scanner *scanner)
{
    if (scanner->failed)
        return NULL;
    char *stop = end_of_value(scanner->at, scanner->end);
    json_t *value;
    struct error ignored;
    scanner->failed = json_parse(scanner->at, (size_t)(stop - scanner->at), "", &value, &ignored) != OK;
    if (!scanner->failed)
        scanner->at = stop;
    return value;
}

bool scan_finish(struct scanner *scanner)
{
    peek(scanner);
    return !scanner->failed && scanner->at == scanner->end;
}
