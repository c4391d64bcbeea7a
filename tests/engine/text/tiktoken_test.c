#include <criterion/criterion.h>
#include <stdio.h>

#include "engine/text/json_values.h"
#include "tests/support/tokenizers.h"

static json_t *fixture, *small;
static struct span clean; /* its tiktoken.model */

static void read_fixture(void)
{
    fixture = text_fixture("ranks.json");
    small = json_array_get(json_object_get(fixture, "cases"), 0);
    clean = span_of_json(json_object_get(small, "file"));
}

static void free_fixture(void)
{
    json_decref(fixture);
}

TestSuite(tiktoken, .init = read_fixture, .fini = free_fixture);

static struct path folder_with(struct span file)
{
    struct writer *writer = folder_with_tokenizer(NULL);
    writer_file(writer, "tiktoken.model", file.bytes, file.size);
    char *config = json_dumps(json_object_get(small, "config"), 0);
    if (config)
        writer_file(writer, "tokenizer_config.json", config, strlen(config));
    free(config);
    return write_tokenizer_model(writer, FORMAT_SAFETENSORS);
}

/* `start`, then the clean file with every `old` in it replaced. It lasts until the next call. */
static struct span changed(const char *start, const char *old, const char *new)
{
    static char text[1 << 15];
    cr_assert(strstr(clean.bytes, old));
    char *to = stpcpy(text, start);
    for (const char *from = clean.bytes; *from;) {
        bool is_old = span_starts_with(span_of(from), span_of(old));
        to = is_old ? stpcpy(to, new) : mempcpy(to, from, 1);
        from += is_old ? strlen(old) : 1;
    }
    return (struct span){text, (size_t)(to - text)};
}

static size_t count_wrong_texts(struct path model)
{
    struct tokenizer *tokenizer = tokenizer_at(model);
    size_t i, count = 0;
    json_t *text;
    json_array_foreach (json_object_get(fixture, "texts"), i, text)
        count += strcmp(ids_of(tokenizer, span_of_json(text), ENCODE_PARSE_CONTROL).text,
                        json_string_value(json_array_get(json_object_get(small, "ids"), i))) != 0;
    cr_assert(i > 0);
    tokenizer_close(tokenizer);
    return count;
}

static struct path gguf_with(const char *pre)
{
    return write_tokenizer_model(gguf_with_tokenizer(json_object_get(small, "document"), pre), FORMAT_GGUF);
}

Test(tiktoken, a_folder_gives_the_ids_of_the_oracle)
{
    cr_assert_eq(count_wrong_texts(folder_with(clean)), 0);
}

Test(tiktoken, so_does_gguf_though_its_merges_would_not)
{
    cr_assert_eq(count_wrong_texts(gguf_with("kimi-k2")), 0);
    struct tokenizer *ranked = tokenizer_at(gguf_with("kimi-k2")), *listed = tokenizer_at(gguf_with("gpt-4o"));
    cr_assert(strcmp(ids_of(ranked, span_of("qjzz"), 0).text, ids_of(listed, span_of("qjzz"), 0).text) != 0);
    tokenizer_close(ranked);
    tokenizer_close(listed);
}

Test(tiktoken, the_file_may_be_saved_in_any_way)
{
    cr_expect_eq(count_wrong_texts(folder_with(changed("\xef\xbb\xbf", "\n", "\r\n"))), 0);
    cr_expect_eq(count_wrong_texts(folder_with(changed("\n", "\n", " \n\n"))), 0);
    cr_expect_eq(count_wrong_texts(folder_with(changed("", " ", "\t"))), 0);
    cr_expect_eq(count_wrong_texts(folder_with(span_part(clean, 0, clean.size - 1))), 0);
}

Test(tiktoken, special_tokens_follow_the_ranks_named_or_not)
{
    struct tokenizer *tokenizer = tokenizer_at(folder_with(clean));
    int32_t first = added_token_id(json_object_get(small, "document"), "<s>");
    cr_assert_eq(tokenizer_size(tokenizer), (uint32_t)first + 256);
    cr_expect(tokenizer_is_control(tokenizer, first) && tokenizer_is_added(tokenizer, first + 1));
    cr_expect(tokenizer_is_end(tokenizer, first + 2) && tokenizer_is_control(tokenizer, first + 255));
    char name[32];
    snprintf(name, sizeof name, "<|reserved_token_%d|>", first + 3);
    cr_expect_eq(strtol(ids_of(tokenizer, span_of(name), ENCODE_PARSE_CONTROL).text, NULL, 10), first + 3);
    cr_expect(!*ids_of(tokenizer, span_of(""), ENCODE_ADD_BOS).text);
    tokenizer_close(tokenizer);
}

static void expect_refusal(struct span file, const char *cause)
{
    struct error error;
    struct tokenizer *tokenizer;
    cr_assert(open_tokenizer_at(folder_with(file), &tokenizer, &error) == FAILED, "%s", cause);
    ASSERT_SAYS(error.message, "tiktoken.model");
    ASSERT_SAYS(error.message, cause);
}

Test(tiktoken, damage_is_refused_by_its_line)
{
    static const char *const cases[][2] = {
        {"Ig==\n", "Line 2 of tiktoken.model is not a token in Base64, of up to 4095 bytes"},
        {"Ig== -1\n", "Line 2 of tiktoken.model is not a token"},
        {"Ig== 1 1\n", "Line 2 of tiktoken.model is not a token"},
        {"I?== 1\n", "Line 2 of tiktoken.model is not a token"},
        {"Ig= 1\n", "Line 2 of tiktoken.model is not a token"},
        {"I=g= 1\n", "Line 2 of tiktoken.model is not a token"},
        {"Ig== 99999999999999999999\n", "Line 2 of tiktoken.model has the rank 99999999999999999999, but"},
        {"Ig== 0\n", "Line 2 of tiktoken.model has the rank 0, and so has another"},
        {"", "but there are only"},
        {"IQ== 1\n", "ranks 0 and 1 of tiktoken.model have the same token"},
        {"IiIi 1\n", "no token for the byte 34"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_refusal(changed("", "Ig== 1\n", cases[i][0]), cases[i][1]);
}

Test(tiktoken, a_file_that_is_cut_anywhere_is_refused)
{
    for (size_t lost = 2; lost < 30; lost++)
        expect_refusal(span_part(clean, 0, clean.size - lost),
                       clean.bytes[clean.size - lost - 1] == '\n' ? "the download did not finish" : "again.");
}

Test(tiktoken, it_needs_the_configuration_of_a_kimi_model)
{
    json_object_set_new(json_object_get(small, "config"), "tokenizer_class", json_string("OtherTokenizer"));
    expect_refusal(clean, "not for OtherTokenizer");
    json_object_del(small, "config");
    expect_refusal(clean, "needs the tokenizer_config.json");
}
