#include <criterion/criterion.h>
#include <stdio.h>
#include <unistd.h>

#include "engine/text/byte_level.h"
#include "engine/text/parts.h"
#include "engine/text/unicode.h"
#include "io/text_file.h"
#include "tests/support/tokenizers.h"

static struct tokenizer *tokenizer_of(const char *case_name, const char *gguf_pre)
{
    json_t *document = tokenizer_document(case_name);
    struct path path = gguf_pre ? write_tokenizer_model(gguf_with_tokenizer(document, gguf_pre), FORMAT_GGUF)
                                : write_tokenizer_model(folder_with_tokenizer(document), FORMAT_SAFETENSORS);
    json_decref(document);
    return tokenizer_at(path);
}

static void expect_ids(const struct tokenizer *tokenizer, struct span text, const char *expected, const char *name)
{
    struct id_line ids = ids_of(tokenizer, text, ENCODE_PARSE_CONTROL);
    cr_expect(strcmp(ids.text, expected) == 0, "%s on \"%.*s\":\n%s\nis not\n%s", name, SPAN_SHOWN(text), ids.text,
              expected);
}

static void expect_oracle_ids(bool from_gguf)
{
    json_t *fixture = text_fixture("encodings.json"), *entry, *text;
    size_t i, j, checked = 0;
    json_array_foreach (json_object_get(fixture, "cases"), i, entry) {
        const char *name = json_string_value(json_object_get(entry, "name"));
        const char *pre = json_string_value(json_object_get(entry, "gguf_pre"));
        if (from_gguf && !pre)
            continue;
        struct tokenizer *tokenizer = tokenizer_of(name, from_gguf ? pre : NULL);
        json_array_foreach (json_object_get(fixture, "texts"), j, text)
            expect_ids(tokenizer, (struct span){json_string_value(text), json_string_length(text)},
                       json_string_value(json_array_get(json_object_get(entry, "ids"), j)), name);
        checked += j;
        tokenizer_close(tokenizer);
    }
    cr_assert(checked > 0);
    json_decref(fixture);
}

Test(encode, tokenizer_json_gives_the_ids_of_the_oracle)
{
    expect_oracle_ids(false);
}

Test(encode, gguf_gives_the_same_ids)
{
    expect_oracle_ids(true);
}

static void expect_conformance(const char *folder, const char *name)
{
    struct error error;
    struct path path;
    char *inputs, *outputs;
    size_t size;
    cr_assert(snprintf(path.text, sizeof path.text, "%s/%s.gguf.inp", folder, name) < PATH_MAX);
    ASSERT_OK(file_read_all(path.text, MIB, &inputs, &size, &error));
    char *suffix = strrchr(path.text, '.');
    memcpy(suffix, ".out", sizeof ".out");
    ASSERT_OK(file_read_all(path.text, MIB, &outputs, &size, &error));
    *suffix = '\0';
    struct tokenizer *tokenizer = tokenizer_at(path);

    const char *separator = "\n__ggml_vocab_test__\n";
    char *lines = outputs;
    for (const char *text = inputs, *end; lines && (end = strstr(text, separator)); text = end + strlen(separator)) {
        const char *line = strsep(&lines, "\n");
        expect_ids(tokenizer, (struct span){text, (size_t)(end - text)}, line + strspn(line, " "), name);
    }
    cr_assert(lines && !*lines, "%s has not as many texts as lines of ids", name);
    tokenizer_close(tokenizer);
    free(inputs);
    free(outputs);
}

Test(encode, public_vocabularies_give_their_published_ids)
{
    struct path folder = source_path("../shared/conformance/vocab");
    if (access(folder.text, R_OK) != 0)
        cr_skip_test("../shared/conformance/vocab is absent");
    expect_conformance(folder.text, "gpt-2");
    expect_conformance(folder.text, "mpt");
    expect_conformance(folder.text, "refact");
}

/* Checks that the pieces of the text's tokens spell `prefix` and the text, and returns how many are control tokens. */
static size_t round_trip(const struct tokenizer *tokenizer, struct span text, unsigned flags, const char *prefix)
{
    struct error error;
    int32_t *tokens;
    size_t count, control_count = 0;
    ASSERT_OK(tokenizer_encode(tokenizer, text.bytes, text.size, flags, &tokens, &count, &error));
    struct buffer decoded = {0};
    status result = OK;
    for (size_t i = 0; i < count && result == OK; i++) {
        struct span piece = tokenizer_piece(tokenizer, tokens[i]);
        result = buffer_append(&decoded, piece.bytes, piece.size, &error);
        control_count += tokenizer_is_control(tokenizer, tokens[i]);
    }
    cr_assert(decoded.size == strlen(prefix) + text.size && span_starts_with(buffer_span(&decoded), span_of(prefix)) &&
              span_starts_with(span_from(buffer_span(&decoded), strlen(prefix)), text));
    free(decoded.bytes);
    free(tokens);
    return control_count;
}

Test(encode, any_bytes_come_back_from_their_pieces)
{
    char text[20000];
    for (size_t i = 0; i < sizeof text; i++)
        text[i] = (char)scramble(i);
    struct tokenizer *characters = tokenizer_of("llama-2", "default"), *bytes = tokenizer_of("smollm", NULL);
    round_trip(characters, (struct span){text, sizeof text}, 0, " ");
    for (char *tokenless; (tokenless = memchr(text, 4, sizeof text));)
        *tokenless = '\0';
    round_trip(bytes, (struct span){text, sizeof text}, 0, "");
    tokenizer_close(characters);
    tokenizer_close(bytes);
}

Test(encode, gemma_gives_back_spaces_newlines_and_bytes_and_adds_nothing)
{
    struct span text = span_of(" a  b\n\n\n🦙 <0x0A>\xff\t");
    for (int from_gguf = 0; from_gguf < 2; from_gguf++) {
        struct tokenizer *tokenizer = tokenizer_of("gemma-4", from_gguf ? "gemma4" : NULL);
        cr_expect(round_trip(tokenizer, text, ENCODE_PARSE_CONTROL, "") == 0);
        tokenizer_close(tokenizer);
    }
}

Test(encode, long_runs_come_back_from_their_pieces)
{
    struct tokenizer *tokenizer = tokenizer_of("qwen", "qwen2");
    const size_t size = MIB / 2;
    char *text = malloc(size);
    for (const char *byte = "l 1<\xff"; *byte; byte++)
        round_trip(tokenizer, (struct span){memset(text, *byte, size), size}, ENCODE_PARSE_CONTROL, "");
    free(text);
    tokenizer_close(tokenizer);
}

/* Letters and spaces, as merging starts from them. The caller frees the result. */
static int32_t *merged_words(const struct tokenizer *tokenizer, size_t *count, size_t *scratch_bytes)
{
    struct error error;
    const char letters[] = "the  ll wor\n";
    int32_t *tokens = calloc(*count, sizeof *tokens);
    for (size_t i = 0; i < *count; i++)
        tokens[i] = vocabulary_find(&tokenizer->vocabulary, (struct span){&letters[scramble(i) % strlen(letters)], 1});
    struct buffer scratch = {0};
    ASSERT_OK(merges_apply(&tokenizer->merges, &tokenizer->vocabulary, tokens, count, &scratch, &error));
    *scratch_bytes = scratch.capacity;
    free(scratch.bytes);
    return tokens;
}

Test(encode, a_long_piece_is_merged_in_parts_and_gives_the_same_ids)
{
    enum { LETTER_COUNT = 100000 };
    const char *const cases[][2] = {{"gemma-4", "gemma4"}, {"gpt-2", "gpt-2"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct tokenizer *tokenizer = tokenizer_of(cases[i][0], cases[i][1]);
        size_t parts_count = LETTER_COUNT, whole_count = LETTER_COUNT, parts_bytes, whole_bytes;
        int32_t *in_parts = merged_words(tokenizer, &parts_count, &parts_bytes);
        memset(tokenizer->merges.seams, 0xff, sizeof tokenizer->merges.seams);
        int32_t *whole = merged_words(tokenizer, &whole_count, &whole_bytes);
        cr_assert(parts_count == whole_count && whole_count < LETTER_COUNT, "%s", cases[i][0]);
        cr_expect(memcmp(in_parts, whole, whole_count * sizeof *whole) == 0, "%s", cases[i][0]);
        cr_expect(parts_bytes < 64 * KIB && whole_bytes > MIB, "%s took %zu bytes", cases[i][0], parts_bytes);
        free(in_parts);
        free(whole);
        tokenizer_close(tokenizer);
    }
}

Test(encode, control_tokens_match_only_on_request_and_user_tokens_always)
{
    for (int from_gguf = 0; from_gguf < 2; from_gguf++) {
        struct tokenizer *tokenizer = tokenizer_of("llama-3", from_gguf ? "llama-bpe" : NULL);
        cr_expect(round_trip(tokenizer, span_of("a<s>b<s>"), ENCODE_PARSE_CONTROL, "") == 2);
        cr_expect(round_trip(tokenizer, span_of("a<s>b<s>"), 0, "") == 0);
        cr_expect(strchr(ids_of(tokenizer, span_of("<think>"), 0).text, ' ') == NULL);
        cr_expect(round_trip(tokenizer, span_of("<think>"), ENCODE_PARSE_CONTROL, "") == 0);
        tokenizer_close(tokenizer);
    }
}

Test(encode, ids_outside_the_vocabulary_stand_for_nothing)
{
    struct tokenizer *tokenizer = tokenizer_of("gpt-2", NULL);
    const int32_t size = (int32_t)tokenizer_size(tokenizer), outside[] = {-1, size, INT32_MAX, INT32_MIN};
    cr_expect(tokenizer_piece(tokenizer, size - 1).size > 0);
    for (size_t i = 0; i < COUNT_OF(outside); i++)
        cr_expect(tokenizer_piece(tokenizer, outside[i]).size == 0 && !tokenizer_is_control(tokenizer, outside[i]) &&
                  !tokenizer_is_end(tokenizer, outside[i]));
    tokenizer_close(tokenizer);
}

Test(encode, every_byte_has_a_spelling_that_reads_back)
{
    char spelling[2], bytes[3];
    size_t count;
    for (int byte = 0; byte < 256; byte++)
        cr_assert(byte_level_read(spelling, byte_level_spell(byte, spelling), bytes, &count) && count == 1 &&
                  (uint8_t)bytes[0] == byte);
    cr_expect(byte_level_spell(' ', spelling) == 2 && memcmp(spelling, "Ġ", 2) == 0);
    const char *const strangers[] = {" ", "\u00ad", "\u0144", "\u20ac", "\xc4", "\xc1\x81"};
    for (size_t i = 0; i < COUNT_OF(strangers); i++)
        cr_expect(!byte_level_read(strangers[i], strlen(strangers[i]), bytes, &count), "%zu", i);
}

Test(encode, nfc_orders_a_long_run_of_marks)
{
    struct error error;
    const size_t count = 200000;
    const char above[] = "\u0301", below[] = "\u0316";
    char *text = malloc(2 * count), *ordered = malloc(2 * count);
    for (size_t i = 0; i < count; i++) {
        memcpy(text + 2 * i, i % 2 ? below : above, 2);
        memcpy(ordered + 2 * i, i < count / 2 ? below : above, 2);
    }
    struct buffer out = {0};
    ASSERT_OK(unicode_append_nfc(&out, (struct span){text, 2 * count}, &error));
    cr_expect(out.size == 2 * count && memcmp(out.bytes, ordered, out.size) == 0);
    free(out.bytes);
    free(text);
    free(ordered);
}
