/* Kimi's tokenizer. Each line of tiktoken.model has a token's bytes in Base64, a space, and its rank, which is its id.
 * The special tokens follow those, and tokenizer_config.json names them. The rest is in no file but Kimi's program. */
#include <ctype.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>

#include "engine/format/debris.h"
#include "engine/text/json_values.h"
#include "engine/text/loaders.h"
#include "engine/text/split_rules.h"
#include "io/text_file.h"

enum { SPECIAL_COUNT = 256, BASE64_LIMIT = TOKEN_SIZE_LIMIT / 3 * 4 };

struct lines {
    struct span rest;
    size_t number; /* of the last one given */
};

static struct span trimmed(struct span text)
{
    while (text.size && isspace((uint8_t)text.bytes[text.size - 1]))
        text.size--;
    while (text.size && isspace((uint8_t)text.bytes[0]))
        text = span_from(text, 1);
    return text;
}

/* The next line that is not blank, without the white space around it; empty after the last. */
static struct span next_line(struct lines *lines)
{
    struct span line = span_of("");
    while (!line.size && lines->rest.size) {
        const char *newline = memchr(lines->rest.bytes, '\n', lines->rest.size);
        size_t size = newline ? (size_t)(newline + 1 - lines->rest.bytes) : lines->rest.size;
        line = trimmed(span_part(lines->rest, 0, size));
        lines->rest = span_from(lines->rest, size);
        lines->number++;
    }
    return line;
}

static size_t count_lines(struct span text)
{
    size_t count = 0;
    for (struct lines lines = {.rest = text}; next_line(&lines).size;)
        count++;
    return count;
}

/* Returns the number of bytes, which is 0 if the text is not Base64. */
static size_t read_base64(struct span text, char bytes[static TOKEN_SIZE_LIMIT])
{
    if (text.size == 0 || text.size > BASE64_LIMIT)
        return 0;
    int size = EVP_DecodeBlock((uint8_t *)bytes, (const uint8_t *)text.bytes, (int)text.size);
    /* That takes padding, wherever it stands, for zeros. */
    const char *padding = memchr(text.bytes, '=', text.size), *end = text.bytes + text.size;
    if (size <= 0 || (padding && (end - padding > 2 || end[-1] != '=')))
        return 0;
    return (size_t)(size - (padding ? end - padding : 0));
}

/* White space or the file's NUL follows the line. */
static status define_ranked(struct vocabulary *vocabulary, struct span line, size_t number, size_t rank_count,
                            struct error *error)
{
    char bytes[TOKEN_SIZE_LIMIT];
    size_t gap = MIN(strcspn(line.bytes, " \t\n"), line.size);
    struct span piece = {bytes, read_base64(span_part(line, 0, gap), bytes)}, digits = trimmed(span_from(line, gap));
    if (!piece.size || !digits.size || strspn(digits.bytes, "0123456789") != digits.size)
        return FAIL(error,
                    "Line %zu of tiktoken.model is not a token in Base64, of up to %d bytes, and its rank." DAMAGED,
                    number, BASE64_LIMIT / 4 * 3);
    size_t rank = strtoul(digits.bytes, NULL, 10);
    if (rank >= rank_count)
        return FAIL(error, "Line %zu of tiktoken.model has the rank %.*s, but there are only %zu tokens." DAMAGED,
                    number, SPAN_SHOWN(digits), rank_count);
    if (!vocabulary_is(vocabulary, (int32_t)rank, TOKEN_UNUSED))
        return FAIL(error, "Line %zu of tiktoken.model has the rank %zu, and so has another." DAMAGED, number, rank);
    return vocabulary_define_piece(vocabulary, (int32_t)rank, TOKEN_ORDINARY, piece, error);
}

/* A file that is cut at the end of a line shows it only by the gap that this leaves. */
static status check_count(const json_t *specials, size_t rank_count, struct error *error)
{
    size_t first = SIZE_MAX;
    for (size_t i = 0; i < json_array_size(specials); i++)
        first = MIN(first, (size_t)json_integer_value(json_object_get(json_array_get(specials, i), "id")));
    if (first == SIZE_MAX)
        return FAIL(error, "tiktoken.model needs the tokenizer_config.json that names its special tokens under "
                           "added_tokens_decoder. Fetch that file from the model's repository.");
    if (first != rank_count)
        return FAIL(error,
                    "tiktoken.model has %zu tokens, but by tokenizer_config.json it should have %zu: the download did "
                    "not finish, or the files are of different models. Delete both, and fetch them again.",
                    rank_count, first);
    return OK;
}

static status define_unnamed(struct tokenizer *tokenizer, int32_t first, struct error *error)
{
    for (int32_t token = first; token < first + SPECIAL_COUNT; token++) {
        if (!vocabulary_is(&tokenizer->vocabulary, token, TOKEN_UNUSED))
            continue;
        char name[32];
        snprintf(name, sizeof name, "<|reserved_token_%d|>", token);
        struct added_token added = {.text = span_of(name), .token = token, .is_control = true};
        TRY(vocabulary_define(&tokenizer->vocabulary, token, TOKEN_CONTROL, added.text, error));
        TRY(added_tokens_add(&tokenizer->raw_added, added, error));
    }
    return OK;
}

static status check_tokens(const struct vocabulary *vocabulary, int32_t rank_count, struct error *error)
{
    for (int32_t token = 0; token < rank_count; token++) {
        int32_t found = vocabulary_find(vocabulary, vocabulary_piece(vocabulary, token));
        if (found != token)
            return FAIL(error, "The ranks %d and %d of tiktoken.model have the same token." DAMAGED, token, found);
    }
    for (size_t byte = 0; byte < COUNT_OF(vocabulary->byte_tokens); byte++)
        if (vocabulary->byte_tokens[byte] == NO_TOKEN)
            return FAIL(error, "tiktoken.model has no token for the byte %zu." DAMAGED, byte);
    return OK;
}

/* `specials` starts empty. */
static status load_tokens(struct tokenizer *tokenizer, struct span text, const json_t *config, json_t *specials,
                          struct error *error)
{
    struct vocabulary *vocabulary = &tokenizer->vocabulary;
    size_t rank_count = count_lines(text), count = rank_count + SPECIAL_COUNT;
    TRY(added_entries_gather(specials, config, &count, error));
    TRY(vocabulary_create(vocabulary, ALPHABET_BYTES, count, error));
    struct lines lines = {.rest = text};
    for (struct span line; (line = next_line(&lines)).size;)
        TRY(define_ranked(vocabulary, line, lines.number, rank_count, error));
    TRY(check_count(specials, rank_count, error));
    TRY(added_entries_define(specials, tokenizer, error));
    TRY(define_unnamed(tokenizer, (int32_t)rank_count, error));
    TRY(vocabulary_index(vocabulary, error));
    return check_tokens(vocabulary, (int32_t)rank_count, error);
}

static status load_splitter(struct tokenizer *tokenizer, const json_t *config, struct error *error)
{
    const char *program = text_at(config, "tokenizer_class");
    if (*program && strcmp(program, "TikTokenTokenizer") != 0)
        return FAIL(error,
                    "tiktoken.model does not say how text is split, and that is known only for Kimi's "
                    "TikTokenTokenizer, not for %.80s. Use a GGUF file of the model.",
                    program);
    const struct split_rule *rule;
    TRY(split_rule_find("kimi-k2", &rule, error));
    tokenizer->takes_whole_words = true;
    return split_rule_apply(rule, &tokenizer->splitter, error);
}

status tokenizer_load_tiktoken(struct tokenizer *tokenizer, const char *path, const json_t *config, struct error *error)
{
    struct fault fault;
    if (debris_check(path, CONTENT_TEXT, &fault) != OK)
        return fault_report(&fault, path, error);
    TRY(load_splitter(tokenizer, config, error));
    char *text;
    size_t size;
    TRY(file_read_text(path, 256 * MIB, &text, &size, error));
    json_t *specials = json_array();
    status result =
        specials ? load_tokens(tokenizer, (struct span){text, size}, config, specials, error) : FAIL_NO_MEMORY(error);
    json_decref(specials);
    free(text);
    TRY(result);
    return merges_from_scores(&tokenizer->merges, &tokenizer->vocabulary, NULL, error);
}
