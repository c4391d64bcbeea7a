#include "engine/text/grammar/json_scalars.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define HEX "[0-9a-fA-F]"
#define TAIL "[\x80-\xbf]"
#define WIDE_CHARACTER                                                                                  \
    "[\xc2-\xdf]" TAIL "|\xe0[\xa0-\xbf]" TAIL "|[\xe1-\xec\xee\xef]" TAIL TAIL "|\xed[\x80-\x9f]" TAIL \
    "|\xf0[\x90-\xbf]" TAIL TAIL "|[\xf1-\xf3]" TAIL TAIL TAIL "|\xf4[\x80-\x8f]" TAIL TAIL

enum { FRACTION_DIGITS = 20, TRIE_DEPTH = 64 };

static rule text(struct grammar *grammar, const char *bytes)
{
    return grammar_literal(grammar, span_of(bytes));
}

static rule plain_byte_except(struct grammar *grammar, byte_test *is_plain, const struct byte_set *taken)
{
    struct byte_set set = {0};
    for (uint8_t byte = 0; byte < 0x80; byte++)
        if (is_plain(byte) && !byte_set_has(taken, byte))
            byte_set_add(&set, byte, byte);
    return grammar_byte(grammar, &set);
}

rule plain_character(struct grammar *grammar, byte_test *is_plain)
{
    static const struct byte_set none;
    return grammar_choice(grammar,
                          RULES(plain_byte_except(grammar, is_plain, &none), grammar_pattern(grammar, WIDE_CHARACTER)));
}

static rule run_of(struct grammar *grammar, const char *pattern, uint32_t least, uint32_t most)
{
    return grammar_repeat(grammar, grammar_pattern(grammar, pattern), least, most);
}

static rule digit_between(struct grammar *grammar, int first, int last)
{
    struct byte_set set = {0};
    byte_set_add(&set, first, last);
    return grammar_byte(grammar, &set);
}

/* The two bounds have the same number of digits. */
static rule digits_between(struct grammar *grammar, const char *least, const char *most)
{
    static const char zeros[] = "0000000000000000000", nines[] = "9999999999999999999";
    size_t count = strlen(least);
    if (!*least || !*most)
        return EMPTY_TEXT;
    if (strspn(least, "0") == count && strspn(most, "9") == count)
        return run_of(grammar, "[0-9]", count, count);
    rule lowest = digit_between(grammar, *least, *least), highest = digit_between(grammar, *most, *most);
    if (*least == *most)
        return grammar_sequence(grammar, RULES(lowest, digits_between(grammar, least + 1, most + 1)));
    const char *bottom = zeros + sizeof zeros - count, *top = nines + sizeof nines - count;
    rule middle = digit_between(grammar, *least + 1, *most - 1);
    return grammar_choice(grammar,
                          RULES(grammar_sequence(grammar, RULES(lowest, digits_between(grammar, least + 1, top))),
                                grammar_sequence(grammar, RULES(middle, digits_between(grammar, bottom, top))),
                                grammar_sequence(grammar, RULES(highest, digits_between(grammar, bottom, most + 1)))));
}

static rule natural_between(struct grammar *grammar, int64_t least, int64_t most)
{
    if (least > most)
        return NO_TEXT;
    char first[24], last[24] = "";
    size_t count = snprintf(first, sizeof first, "%" PRId64, least);
    if (count == (size_t)snprintf(last, sizeof last, "%" PRId64, most))
        return digits_between(grammar, first, last);
    memset(last, '9', count);
    last[count] = '\0';
    rule longer = natural_between(grammar, strtoll(last, NULL, 10) + 1, most);
    return grammar_choice(grammar, RULES(digits_between(grammar, first, last), longer));
}

static rule with_sign(struct grammar *grammar, rule positive, rule negative)
{
    return grammar_choice(grammar, RULES(positive, grammar_sequence(grammar, RULES(text(grammar, "-"), negative))));
}

rule integer_between(struct grammar *grammar, int64_t least, int64_t most)
{
    return with_sign(grammar, natural_between(grammar, MAX(least, 0), most),
                     natural_between(grammar, MAX(-most, 1), -least));
}

static rule fraction_of(struct grammar *grammar, const char *digit, uint32_t most)
{
    return grammar_optional(grammar,
                            grammar_sequence(grammar, RULES(text(grammar, "."), run_of(grammar, digit, 1, most))));
}

static rule magnitude_between(struct grammar *grammar, int64_t least, int64_t most)
{
    if (least > most)
        return NO_TEXT;
    rule below = natural_between(grammar, least, most - 1), top = natural_between(grammar, most, most);
    rule decimal = grammar_choice(
        grammar, RULES(grammar_sequence(grammar, RULES(below, fraction_of(grammar, "[0-9]", FRACTION_DIGITS))),
                       grammar_sequence(grammar, RULES(top, fraction_of(grammar, "0", FRACTION_DIGITS)))));
    if (least > 0 || most < INT64_MAX)
        return decimal;
    rule exponent =
        grammar_sequence(grammar, RULES(grammar_pattern(grammar, "[eE]|[eE][+-]"), run_of(grammar, "[0-9]", 1, 2)));
    return grammar_sequence(grammar, RULES(decimal, grammar_optional(grammar, exponent)));
}

rule number_between(struct grammar *grammar, int64_t least, int64_t most)
{
    return with_sign(grammar, magnitude_between(grammar, MAX(least, 0), most),
                     least < 0 ? magnitude_between(grammar, MAX(-most, 0), -least) : NO_TEXT);
}

static rule date(struct grammar *grammar)
{
    rule fourth = grammar_pattern(grammar, "0[48]|[2468][048]|[13579][26]");
    rule leap_year =
        grammar_choice(grammar, RULES(grammar_sequence(grammar, RULES(run_of(grammar, "[0-9]", 2, 2), fourth)),
                                      grammar_sequence(grammar, RULES(fourth, text(grammar, "00")))));
    rule day = grammar_choice(
        grammar, RULES(grammar_sequence(grammar, RULES(digits_between(grammar, "01", "12"), text(grammar, "-"),
                                                       digits_between(grammar, "01", "28"))),
                       grammar_pattern(grammar, "0[13-9]-29|0[13-9]-30|1[0-2]-29|1[0-2]-30|0[13578]-31|1[02]-31")));
    return grammar_choice(grammar, RULES(grammar_sequence(grammar, RULES(digits_between(grammar, "0001", "9999"),
                                                                         text(grammar, "-"), day)),
                                         grammar_sequence(grammar, RULES(leap_year, text(grammar, "-02-29")))));
}

static rule time_of_day(struct grammar *grammar)
{
    rule hour = digits_between(grammar, "00", "23"), sixtieths = grammar_pattern(grammar, ":[0-5][0-9]");
    rule offset = grammar_sequence(grammar, RULES(grammar_pattern(grammar, "[+-]"), hour, sixtieths));
    return grammar_sequence(grammar, RULES(hour, sixtieths, sixtieths, fraction_of(grammar, "[0-9]", 9),
                                           grammar_choice(grammar, RULES(text(grammar, "Z"), offset))));
}

static rule date_and_time(struct grammar *grammar)
{
    return grammar_sequence(grammar, RULES(date(grammar), text(grammar, "T"), time_of_day(grammar)));
}

static rule uuid(struct grammar *grammar)
{
    return grammar_sequence(grammar, RULES(run_of(grammar, HEX, 8, 8), run_of(grammar, "-" HEX HEX HEX HEX, 4, 4),
                                           run_of(grammar, HEX, 8, 8)));
}

static rule ipv4(struct grammar *grammar)
{
    rule part = natural_between(grammar, 0, 255), dot = text(grammar, ".");
    return grammar_sequence(grammar, RULES(part, dot, part, dot, part, dot, part));
}

bool string_in_format(struct grammar *grammar, const char *quote, const char *format, rule *string)
{
    static const struct {
        const char *name;
        rule (*content)(struct grammar *grammar);
    } formats[] = {{"date", date}, {"time", time_of_day}, {"date-time", date_and_time}, {"uuid", uuid}, {"ipv4", ipv4}};
    for (size_t i = 0; format && i < COUNT_OF(formats); i++) {
        if (strcmp(format, formats[i].name) == 0) {
            *string = grammar_sequence(grammar,
                                       RULES(text(grammar, quote), formats[i].content(grammar), text(grammar, quote)));
            return true;
        }
    }
    return false;
}

/* How many of the sorted texts have the same byte at `offset` as the first. */
static size_t count_alike(const struct span *texts, size_t count, size_t offset)
{
    size_t alike = 1;
    while (alike < count && texts[alike].bytes[offset] == texts[0].bytes[offset])
        alike++;
    return alike;
}

/* What may follow the `offset` bytes that the sorted names share. It parts from them at an unescaped character, as an
 * escape could spell a name in another way. */
static rule rest_other_than(struct grammar *grammar, rule rest, byte_test *is_plain, const struct span *names,
                            size_t count, size_t offset)
{
    struct id_list options = {0};
    struct byte_set taken = {0};
    bool has_wide = false;
    size_t i = count && names[0].size == offset;
    if (i == 0)
        id_list_add(&options, EMPTY_TEXT);
    for (size_t alike; i < count; i += alike) {
        uint8_t byte = names[i].bytes[offset];
        alike = count_alike(names + i, count - i, offset);
        byte_set_add(&taken, byte, byte);
        has_wide |= byte >= 0x80;
        if (is_plain(byte) && offset < TRIE_DEPTH) {
            rule after = rest_other_than(grammar, rest, is_plain, names + i, alike, offset + 1);
            id_list_add(&options, grammar_sequence(grammar, RULES(digit_between(grammar, byte, byte), after)));
        }
    }
    rule other = grammar_choice(grammar, RULES(plain_byte_except(grammar, is_plain, &taken),
                                               has_wide ? NO_TEXT : grammar_pattern(grammar, WIDE_CHARACTER)));
    id_list_add(&options, grammar_sequence(grammar, RULES(other, rest)));
    return grammar_choice_of(grammar, &options);
}

rule text_other_than(struct grammar *grammar, rule character, byte_test *is_plain, const json_t *names)
{
    rule rest = grammar_repeat(grammar, character, 0, UNBOUNDED);
    if (!json_object_size(names))
        return rest;
    struct span *sorted = calloc(json_object_size(names), sizeof *sorted);
    if (!sorted)
        return grammar_fail(grammar);
    size_t count = 0;
    const char *name;
    const json_t *value;
    json_object_foreach ((json_t *)names, name, value)
        sorted[count++] = span_of(name);
    qsort(sorted, count, sizeof *sorted, compare_spans);
    rule content = rest_other_than(grammar, rest, is_plain, sorted, count, 0);
    free(sorted);
    return content;
}

/* What follows `offset` in the sorted texts, as a trie, so that thousands of them are still few readings. */
static rule rest_among(struct grammar *grammar, const struct span *texts, size_t count, size_t offset, unsigned depth)
{
    size_t shared = shared_start_size(texts[0], texts[count - 1]);
    struct id_list options = {0};
    for (size_t i = 0, alike; i < count; i += alike) {
        bool is_leaf = texts[i].size == shared || depth == TRIE_DEPTH;
        alike = is_leaf ? 1 : count_alike(texts + i, count - i, shared);
        id_list_add(&options, is_leaf ? grammar_literal(grammar, span_from(texts[i], shared))
                                      : rest_among(grammar, texts + i, alike, shared, depth + 1));
    }
    return grammar_sequence(grammar, RULES(grammar_literal(grammar, span_part(texts[0], offset, shared)),
                                           grammar_choice_of(grammar, &options)));
}

rule value_among(struct grammar *grammar, value_speller *spell, const json_t *values)
{
    size_t count = json_array_size(values), spelled = 0;
    if (!count)
        return NO_TEXT;
    struct span *spellings = calloc(count, sizeof *spellings);
    for (char *spelling; spellings && spelled < count && (spelling = spell(json_array_get(values, spelled)));)
        spellings[spelled++] = span_of(spelling);
    if (spelled == count)
        qsort(spellings, count, sizeof *spellings, compare_spans);
    rule choice = spelled == count ? rest_among(grammar, spellings, count, 0, 0) : grammar_fail(grammar);
    for (size_t i = 0; i < spelled; i++)
        free((char *)spellings[i].bytes);
    free(spellings);
    return choice;
}
