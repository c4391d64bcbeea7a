/* What the grammar tests share. JSON is written with ' for ". Failures end the test. */
#pragma once

#include <criterion/criterion.h>
#include <math.h>
#include <stdio.h>

#include "engine/format/json.h"
#include "engine/text/byte_level.h"
#include "engine/text/grammar/grammar.h"
#include "tests/support/tokenizers.h"

/* Every byte is a token, whose id is its value. Then come these, a few longer pieces, and ids without a token. */
enum { END_TOKEN = 256, OPEN_TOKEN, CLOSE_TOKEN, TOKEN_COUNT = 300 };

struct trial {
    struct tokenizer *tokenizer;
    struct token_tree *tree;
    struct grammar *grammar;
    struct matcher *matcher;
};

static inline struct tokenizer *sample_tokenizer(void)
{
    /* Those after the first three are ordinary text. */
    static const char *const added[] = {"<s>",     "<call>",
                                        "</call>", "{\"",
                                        "\": ",    "\": \"",
                                        "\", \"",  "\"}",
                                        "\"]",     "}}",
                                        "]}",      "}, {",
                                        "[]",      "{}",
                                        "12",      "00",
                                        ".5",      "e-",
                                        "true",    "null",
                                        "name",    "nam",
                                        "\\u",     "\\ud83d",
                                        "\\n",     "é",
                                        "日本",    "a\"",
                                        "\n\n",    "  ",
                                        "\",\n",   "</",
                                        ">x",      "abcdefghijklmnopqrstuvwxyz"};
    json_t *vocabulary = json_object(), *tokens = json_array();
    for (int byte = 0; byte < 256; byte++) {
        char spelling[3] = {0};
        byte_level_spell(byte, spelling);
        json_object_set_new(vocabulary, spelling, json_integer(byte));
    }
    for (int i = 0; i < (int)COUNT_OF(added); i++)
        json_array_append_new(tokens, json_pack("{si ss sb}", "id", 256 + i, "content", added[i], "special", i < 3));
    json_t *document = json_pack("{s{so s[]} so}", "model", "vocab", vocabulary, "merges", "added_tokens", tokens);
    struct writer *writer = gguf_with_tokenizer(document, "gpt-2");
    json_decref(document);
    writer_number(writer, "tokenizer.ggml.eos_token_id", SETTING_COUNT, END_TOKEN);
    return tokenizer_at(write_tokenizer_model(writer, FORMAT_GGUF));
}

static inline struct trial trial_open(void)
{
    struct error error;
    struct trial trial = {.tokenizer = sample_tokenizer(), .grammar = grammar_create()};
    ASSERT_OK(token_tree_create(trial.tokenizer, TOKEN_COUNT, &trial.tree, &error));
    return trial;
}

static inline void trial_close(struct trial *trial)
{
    matcher_free(trial->matcher);
    grammar_free(trial->grammar);
    token_tree_free(trial->tree);
    tokenizer_close(trial->tokenizer);
}

static inline void trial_start(struct trial *trial, rule start)
{
    struct error error;
    matcher_free(trial->matcher);
    ASSERT_OK(matcher_create(trial->grammar, start, trial->tree, &trial->matcher, &error));
}

struct requoted {
    char text[2048];
};

static inline struct requoted requote(const char *text)
{
    struct requoted copy;
    cr_assert(snprintf(copy.text, sizeof copy.text, "%s", text) < (int)sizeof copy.text);
    for (char *at = copy.text; (at = strchr(at, '\''));)
        *at = '"';
    return copy;
}

static inline json_t *sample_json(const char *text)
{
    json_t *value = json_loads(requote(text).text, JSON_DECODE_ANY, NULL);
    cr_assert(value != NULL, "not JSON: %s", text);
    return value;
}

/* Takes over the schema. */
static inline rule rule_of(struct trial *trial, json_t *schema)
{
    rule value = grammar_json(trial->grammar, schema, schema);
    json_decref(schema);
    return value;
}

struct mask {
    float logits[TOKEN_COUNT];
};

static inline struct mask mask_of(struct trial *trial)
{
    struct mask mask = {0};
    matcher_mask(trial->matcher, mask.logits);
    return mask;
}

static inline bool allows(struct trial *trial, int token)
{
    return mask_of(trial).logits[token] == 0;
}

static inline bool fits(struct trial *trial, rule start, const char *text)
{
    trial_start(trial, start);
    return matcher_accept(trial->matcher, span_of(requote(text).text)) && allows(trial, END_TOKEN);
}

static const char tree_schema[] =
    "{'$ref': '#/$defs/Node', '$defs': {'Node': {'type': 'object', 'required': ['name'], 'properties': {"
    "'name': {'type': 'string', 'maxLength': 5}, 'size': {'anyOf': [{'type': 'number'}, {'type': 'null'}]},"
    "'children': {'type': 'array', 'items': {'$ref': '#/$defs/Node'}}}}}}";

/* Its two objects differ only at their ends. */
static const char sum_schema[] =
    "{'anyOf': [{'type': 'integer'}, {'properties': {'a': {'$ref': '#'}, 'op': {'const': '+'}}, 'required': ['a', "
    "'op']}, {'properties': {'a': {'$ref': '#'}, 'op': {'const': '-'}}, 'required': ['a', 'op']}]}";
