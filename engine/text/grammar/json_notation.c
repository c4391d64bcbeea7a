/* JSON's strings and keys. */
#include <stdlib.h>

#include "engine/text/grammar/json_scalars.h"

#define HEX "[0-9a-fA-F]"
#define NONZERO_HEX "[1-9a-fA-F]"

static rule text(struct grammar *grammar, const char *bytes)
{
    return grammar_literal(grammar, span_of(bytes));
}

static bool is_plain(uint8_t byte)
{
    return byte >= ' ' && byte < 0x80 && byte != '"' && byte != '\\';
}

static rule string_character(struct grammar *grammar)
{
    /* Surrogates come in pairs. NUL is left out, as many parsers refuse it. */
    rule code = grammar_pattern(grammar, "[1-9a-cefA-CEF]" HEX HEX HEX "|[dD][0-7]" HEX HEX "|0" NONZERO_HEX HEX HEX
                                         "|00" NONZERO_HEX HEX "|000" NONZERO_HEX "|[dD][89abAB]" HEX HEX
                                         "\\u[dD][c-fC-F]" HEX HEX);
    rule escape = grammar_choice(grammar, RULES(grammar_pattern(grammar, "[\"\\/bfnrt]"),
                                                grammar_sequence(grammar, RULES(text(grammar, "u"), code))));
    return grammar_choice(grammar, RULES(plain_character(grammar, is_plain),
                                         grammar_sequence(grammar, RULES(text(grammar, "\\"), escape))));
}

static rule quoted(struct grammar *grammar, rule content)
{
    rule quote = text(grammar, "\"");
    return grammar_sequence(grammar, RULES(quote, content, quote));
}

static rule quoted_repeat(struct grammar *grammar, rule character, uint32_t least, uint32_t most)
{
    return quoted(grammar, grammar_repeat(grammar, character, least, most));
}

static rule string_other_than(struct grammar *grammar, rule character, const json_t *names)
{
    return quoted(grammar, text_other_than(grammar, character, is_plain, names));
}

static rule string_literal(struct grammar *grammar, const char *name)
{
    json_t *string = json_string(name);
    char *spelling = json_dumps(string, JSON_ENCODE_ANY);
    rule literal = spelling ? text(grammar, spelling) : grammar_fail(grammar);
    free(spelling);
    json_decref(string);
    return literal;
}

/* With the fewest digits that give the same value: 0.1, not 0.10000000000000001. */
static char *spell(const json_t *value)
{
    for (int digits = 15; digits < 17 && !json_is_string(value); digits++) {
        char *spelling = json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(digits));
        json_t *read = spelling ? json_loads(spelling, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL) : NULL;
        bool is_same = json_equal(read, value);
        json_decref(read);
        if (is_same)
            return spelling;
        free(spelling);
    }
    return json_dumps(value, JSON_ENCODE_ANY);
}

#define IN_JSON                                                                                            \
    .quote = "\"", .character = string_character, .string = quoted_repeat, .other_key = string_other_than, \
    .key = string_literal, .spell = spell

const struct notation json_notation = {IN_JSON, .comma = ", ", .colon = ": "};
const struct notation compact_notation = {IN_JSON, .comma = ",", .colon = ":", .sorts_keys = true};
