/* gemma-4's strings and keys: {lines:[1,20],path:<|"|>a.c<|"|>} */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "engine/text/grammar/json_scalars.h"

static bool is_plain(uint8_t byte)
{
    return byte && byte < 0x80 && (isalnum(byte) || strchr("_-.$@/", byte));
}

static rule key_character(struct grammar *grammar)
{
    return plain_character(grammar, is_plain);
}

static rule any_string(struct grammar *grammar, rule character, uint32_t least, uint32_t most)
{
    (void)character, (void)least, (void)most;
    struct span quote = span_of(GEMMA_QUOTE);
    return grammar_sequence(grammar, RULES(grammar_literal(grammar, quote), grammar_text_through(grammar, quote)));
}

static rule other_key(struct grammar *grammar, rule character, const json_t *names)
{
    return text_other_than(grammar, character, is_plain, names);
}

/* A key that could be misread is written as a string. */
static const char *quote_of(const char *name)
{
    for (; *name; name++)
        if ((uint8_t)*name < 0x80 && !is_plain(*name))
            return GEMMA_QUOTE;
    return "";
}

static rule key(struct grammar *grammar, const char *name)
{
    rule quote = grammar_literal(grammar, span_of(quote_of(name)));
    return grammar_sequence(grammar, RULES(quote, grammar_literal(grammar, span_of(name)), quote));
}

static bool write_value(FILE *out, const json_t *value)
{
    bool is_written = true;
    size_t count = 0;
    const char *name;
    const json_t *item;
    if (json_is_string(value)) {
        fprintf(out, GEMMA_QUOTE "%s" GEMMA_QUOTE, json_string_value(value));
    } else if (json_is_array(value)) {
        fputc('[', out);
        json_array_foreach (value, count, item) {
            fputs(count ? "," : "", out);
            is_written &= write_value(out, item);
        }
        fputc(']', out);
    } else if (json_is_object(value)) {
        fputc('{', out);
        json_object_foreach ((json_t *)value, name, item) {
            fprintf(out, "%s%s%s%s:", count++ ? "," : "", quote_of(name), name, quote_of(name));
            is_written &= write_value(out, item);
        }
        fputc('}', out);
    } else {
        char *scalar = json_notation.spell(value);
        is_written = scalar && fputs(scalar, out) >= 0;
        free(scalar);
    }
    return is_written;
}

static char *spell(const json_t *value)
{
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return NULL;
    bool is_written = write_value(out, value) && !ferror(out);
    if (fclose(out) == 0 && is_written)
        return text;
    free(text);
    return NULL;
}

const struct notation gemma_notation = {
    .comma = ",",
    .colon = ":",
    .quote = GEMMA_QUOTE,
    .sorts_keys = true,
    .character = key_character,
    .string = any_string,
    .other_key = other_key,
    .key = key,
    .spell = spell,
};
