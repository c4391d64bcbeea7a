/* The way of a text: added tokens are cut out, the rest is normalized and split, and each piece is merged. */
#include <stdlib.h>

#include "engine/text/parts.h"
#include "engine/text/unicode.h"

struct encoding {
    const struct tokenizer *tokenizer;
    bool parses_control;
    bool at_start;
    struct splitting splitting;
    struct buffer normalized, merge_scratch, tokens;
};

static status emit(struct encoding *encoding, int32_t token, struct error *error)
{
    return buffer_append(&encoding->tokens, &token, sizeof token, error);
}

/* Writes the tokens of one letter of the alphabet and returns their number, which is 0 if it cannot be spelled. */
static size_t spell_letter(const struct vocabulary *vocabulary, struct span letter, int32_t *tokens)
{
    if (vocabulary->alphabet == ALPHABET_CHARACTERS) {
        tokens[0] = vocabulary_find(vocabulary, letter);
        if (tokens[0] != NO_TOKEN && !vocabulary_is(vocabulary, tokens[0], TOKEN_CONTROL))
            return 1;
    }
    for (size_t i = 0; i < letter.size; i++) {
        tokens[i] = vocabulary->byte_tokens[(uint8_t)letter.bytes[i]];
        if (tokens[i] == NO_TOKEN)
            return 0;
    }
    return letter.size;
}

/* Writes the tokens that merging starts from, at most one per byte, and returns their number. */
static size_t spell_piece(const struct tokenizer *tokenizer, struct span piece, int32_t *tokens)
{
    size_t count = 0;
    for (bool after_unknown = false; piece.size;) {
        size_t size = tokenizer->vocabulary.alphabet == ALPHABET_CHARACTERS ? unicode_character_size(piece) : 1;
        struct span letter = span_part(piece, 0, MAX(size, 1));
        size_t spelled = spell_letter(&tokenizer->vocabulary, letter, tokens + count);
        count += spelled;
        if (!spelled && tokenizer->unknown_token != NO_TOKEN && !(after_unknown && tokenizer->fuses_unknown))
            tokens[count++] = tokenizer->unknown_token;
        after_unknown = !spelled;
        piece = span_from(piece, letter.size);
    }
    return count;
}

static status encode_piece(void *context, struct span piece, struct error *error)
{
    struct encoding *encoding = context;
    const struct tokenizer *tokenizer = encoding->tokenizer;
    if (tokenizer->takes_whole_words) {
        int32_t token = vocabulary_find(&tokenizer->vocabulary, piece);
        if (vocabulary_is(&tokenizer->vocabulary, token, TOKEN_ORDINARY))
            return emit(encoding, token, error);
    }
    TRY(buffer_reserve(&encoding->tokens, piece.size * sizeof(int32_t), error));
    int32_t *tokens = (int32_t *)(encoding->tokens.bytes + encoding->tokens.size);
    size_t count = spell_piece(tokenizer, piece, tokens);
    TRY(merges_apply(&tokenizer->merges, tokens, &count, &encoding->merge_scratch, error));
    encoding->tokens.size += count * sizeof *tokens;
    return OK;
}

typedef status text_stage(struct encoding *encoding, struct span text, struct error *error);

/* Emits the added tokens in `text`, and hands what lies between them to `next`. */
static status cut_added(struct encoding *encoding, const struct added_tokens *added, struct span text, text_stage *next,
                        struct error *error)
{
    while (text.size) {
        struct added_match match = added_tokens_find(added, text, encoding->parses_control);
        if (match.start > 0)
            TRY(next(encoding, span_part(text, 0, match.start), error));
        if (match.token != NO_TOKEN)
            TRY(emit(encoding, match.token, error));
        encoding->at_start = false;
        text = span_from(text, match.end);
    }
    return OK;
}

static status split(struct encoding *encoding, struct span text, struct error *error)
{
    return splitting_run(&encoding->splitting, text, encoding->at_start, error);
}

status tokenizer_normalize(const struct tokenizer *tokenizer, struct span text, struct buffer *out, struct error *error)
{
    out->size = 0;
    if (tokenizer->prepends_space && text.size)
        TRY(buffer_append(out, " ", 1, error));
    TRY(tokenizer->composes ? unicode_append_nfc(out, text, error) : buffer_append(out, text.bytes, text.size, error));
    /* Such a vocabulary cannot tell the mark from the space. */
    if (tokenizer->vocabulary.alphabet == ALPHABET_CHARACTERS)
        out->size = unmark_spaces(out->bytes, out->size);
    return OK;
}

static status normalize(struct encoding *encoding, struct span text, struct error *error)
{
    TRY(tokenizer_normalize(encoding->tokenizer, text, &encoding->normalized, error));
    return cut_added(encoding, &encoding->tokenizer->normalized_added, buffer_span(&encoding->normalized), split,
                     error);
}

static status encode(struct encoding *encoding, struct span text, bool adds_first, struct error *error)
{
    /* Positions in a piece have 32 bits, and normalizing can triple a text. */
    if (text.size > GIB)
        return FAIL(error, "The text is larger than 1 GiB, the most that can be tokenized at once. Cut it into parts.");
    TRY(buffer_reserve(&encoding->tokens, sizeof(int32_t), error));
    if (adds_first && encoding->tokenizer->first_token != NO_TOKEN)
        TRY(emit(encoding, encoding->tokenizer->first_token, error));
    return cut_added(encoding, &encoding->tokenizer->raw_added, text, normalize, error);
}

status tokenizer_encode(const struct tokenizer *tokenizer, const char *text, size_t size, unsigned flags,
                        int32_t **tokens, size_t *count, struct error *error)
{
    struct encoding encoding = {
        .tokenizer = tokenizer,
        .parses_control = flags & ENCODE_PARSE_CONTROL,
        .at_start = true,
        .splitting = {.splitter = &tokenizer->splitter, .sink = encode_piece, .context = &encoding},
    };
    status result = encode(&encoding, (struct span){text, size}, flags & ENCODE_ADD_BOS, error);
    splitting_finish(&encoding.splitting);
    free(encoding.normalized.bytes);
    free(encoding.merge_scratch.bytes);
    if (result != OK) {
        free(encoding.tokens.bytes);
        encoding.tokens = (struct buffer){0};
    }
    *tokens = (int32_t *)encoding.tokens.bytes;
    *count = encoding.tokens.size / sizeof **tokens;
    return result;
}
