/* Tokenizers of every format. The input is a text to encode, and then the files as a bundle. */
#include <assert.h>
#include <stdlib.h>

#include "engine/text/parts.h"
#include "tests/fuzz/bundle.h"

static bool matches_only_spellings(const struct added_tokens *added, const struct tokenizer *tokenizer)
{
    const struct added_token *list = (const struct added_token *)(const void *)added->list.bytes;
    for (size_t i = 0; i < added->list.size / sizeof *list; i++) {
        struct span piece = tokenizer_piece(tokenizer, list[i].token);
        if (list[i].strips_left || list[i].strips_right || piece.size != list[i].text.size ||
            !span_starts_with(piece, list[i].text))
            return false;
    }
    return true;
}

static bool is_ascii(struct span text)
{
    while (text.size && (uint8_t)text.bytes[0] < 0x80)
        text = span_from(text, 1);
    return text.size == 0;
}

/* Whether nothing but spaces may be added, and nothing lost. */
static bool keeps_text(const struct tokenizer *tokenizer, struct span text)
{
    const struct vocabulary *vocabulary = &tokenizer->vocabulary;
    for (size_t i = 0; i < text.size; i++)
        if (vocabulary->byte_tokens[(uint8_t)text.bytes[i]] == NO_TOKEN)
            return false;
    for (size_t i = 0; i < tokenizer->splitter.step_count; i++)
        if (tokenizer->splitter.steps[i].action == SPLIT_KEEP_MATCHES)
            return false;
    bool has_mark = vocabulary->alphabet == ALPHABET_CHARACTERS && memmem(text.bytes, text.size, SPACE_MARK, 3);
    return !has_mark && (!tokenizer->composes || is_ascii(text)) && vocabulary->byte_tokens[' '] != NO_TOKEN &&
           matches_only_spellings(&tokenizer->raw_added, tokenizer) &&
           matches_only_spellings(&tokenizer->normalized_added, tokenizer);
}

static bool adds_spaces(const struct tokenizer *tokenizer)
{
    bool adds = tokenizer->prepends_space;
    for (size_t i = 0; i < tokenizer->splitter.step_count; i++)
        adds |= !tokenizer->splitter.steps[i].pattern;
    return adds;
}

static void check_round_trip(const struct tokenizer *tokenizer, struct span text, const int32_t *tokens, size_t count)
{
    bool may_add = adds_spaces(tokenizer);
    size_t at = 0;
    for (size_t t = 0; t < count; t++) {
        struct span piece = tokenizer_piece(tokenizer, tokens[t]);
        for (size_t i = 0; i < piece.size; i++) {
            bool is_next = at < text.size && text.bytes[at] == piece.bytes[i];
            assert(is_next || (may_add && piece.bytes[i] == ' '));
            at += is_next;
        }
    }
    assert(at == text.size);
}

static void encode(const struct tokenizer *tokenizer, struct span text, unsigned flags, struct error *error)
{
    int32_t *tokens;
    size_t count;
    if (tokenizer_encode(tokenizer, text.bytes, text.size, flags, &tokens, &count, error) != OK)
        return;
    for (size_t i = 0; i < count; i++) {
        assert((uint32_t)tokens[i] < tokenizer_size(tokenizer));
        assert(flags || !tokenizer_is_control(tokenizer, tokens[i]) || tokens[i] == tokenizer->unknown_token);
    }
    if (keeps_text(tokenizer, text))
        check_round_trip(tokenizer, text, tokens, count);
    free(tokens);
}

/* As a chat would: there is a cut, and the second half is quoted. */
static void encode_marked(const struct tokenizer *tokenizer, struct span text, struct error *error)
{
    size_t half = text.size / 2, count;
    bool *quoted = calloc(text.size + 1, 1), *is_guarded = malloc(tokenizer_size(tokenizer));
    assert(quoted && is_guarded);
    memset(quoted + half, true, text.size - half);
    memset(is_guarded, true, tokenizer_size(tokenizer));
    struct marked_text marked = {{(char *)text.bytes, text.size, text.size}, {(char *)quoted, text.size, text.size}};
    size_t cut = half / 2;
    int32_t *tokens;
    if (tokenizer_encode_marked(tokenizer, &marked, is_guarded, &(struct buffer){(char *)&cut, sizeof cut, sizeof cut},
                                &tokens, &count, error) == OK)
        free(tokens);
    free(quoted);
    free(is_guarded);
}

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size)
{
    struct bundle bundle;
    bundle_unpack(input, size, &bundle);
    struct error error;
    struct checkpoint *checkpoint;
    struct tokenizer *tokenizer;
    if (checkpoint_open(bundle_model(&bundle), &checkpoint, &error) == OK &&
        tokenizer_open(checkpoint, &tokenizer, &error) == OK) {
        encode(tokenizer, bundle.prelude, 0, &error);
        encode(tokenizer, bundle.prelude, ENCODE_PARSE_CONTROL, &error);
        encode_marked(tokenizer, bundle.prelude, &error);
        tokenizer_close(tokenizer);
    }
    checkpoint_close(checkpoint);
    bundle_remove(&bundle);
    return 0;
}
