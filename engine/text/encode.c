/* The way of a text: added tokens are cut out, the rest is normalized and split, and each piece is merged. */
#include <stdlib.h>

#include "engine/text/parts.h"
#include "engine/text/unicode.h"

struct encoding {
    const struct tokenizer *tokenizer;
    bool at_start;
    struct splitting splitting;
    struct marked_text normalized;
    struct buffer merge_scratch, tokens;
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
    TRY(merges_apply(&tokenizer->merges, &tokenizer->vocabulary, tokens, &count, &encoding->merge_scratch, error));
    encoding->tokens.size += count * sizeof *tokens;
    return OK;
}

typedef status text_stage(struct encoding *encoding, struct span text, struct added_rules rules, struct error *error);

/* Emits the added tokens in `text`, and hands what lies between them to `next`. */
static status cut_added(struct encoding *encoding, const struct added_tokens *added, struct span text,
                        struct added_rules rules, text_stage *next, struct error *error)
{
    while (text.size) {
        struct added_match match = added_tokens_find(added, text, rules);
        if (match.start > 0)
            TRY(next(encoding, span_part(text, 0, match.start), rules, error));
        if (match.token != NO_TOKEN)
            TRY(emit(encoding, match.token, error));
        encoding->at_start = false;
        text = span_from(text, match.end);
        rules = added_rules_from(rules, match.end);
    }
    return OK;
}

static status split(struct encoding *encoding, struct span text, struct added_rules rules, struct error *error)
{
    (void)rules;
    return splitting_run(&encoding->splitting, text, encoding->at_start, error);
}

static status append_normalized(const struct tokenizer *tokenizer, struct span text, struct buffer *out,
                                struct error *error)
{
    size_t start = out->size;
    if (tokenizer->prepends_space && start == 0 && text.size)
        TRY(buffer_append(out, " ", 1, error));
    TRY(tokenizer->composes ? unicode_append_nfc(out, text, error) : buffer_append(out, text.bytes, text.size, error));
    /* Such a vocabulary cannot tell the mark from the space. */
    if (tokenizer->vocabulary.alphabet == ALPHABET_CHARACTERS && out->size > start)
        out->size = start + unmark_spaces(out->bytes + start, out->size - start);
    return OK;
}

status tokenizer_normalize(const struct tokenizer *tokenizer, struct span text, struct buffer *out, struct error *error)
{
    out->size = 0;
    return append_normalized(tokenizer, text, out, error);
}

/* Normalizing changes sizes, so each run of equal marks goes through it alone. */
static status normalize_marked(const struct tokenizer *tokenizer, struct span text, const bool *quoted,
                               struct marked_text *out, struct error *error)
{
    out->text.size = out->quoted.size = 0;
    for (size_t start = 0, end = 0; start < text.size; start = end) {
        while (end < text.size && quoted[end] == quoted[start])
            end++;
        TRY(append_normalized(tokenizer, span_part(text, start, end), &out->text, error));
        TRY(marked_text_mark_rest(out, quoted[start], error));
    }
    return OK;
}

static status normalize(struct encoding *encoding, struct span text, struct added_rules rules, struct error *error)
{
    const struct added_tokens *added = &encoding->tokenizer->normalized_added;
    struct marked_text *normalized = &encoding->normalized;
    if (rules.quoted && added->list.size) {
        TRY(normalize_marked(encoding->tokenizer, text, rules.quoted, normalized, error));
        rules.quoted = (const bool *)normalized->quoted.bytes;
    } else {
        TRY(tokenizer_normalize(encoding->tokenizer, text, &normalized->text, error));
        rules.quoted = NULL;
    }
    return cut_added(encoding, added, buffer_span(&normalized->text), rules, split, error);
}

static status emit_all(struct encoding *encoding, struct span text, struct added_rules rules, bool adds_first,
                       const struct buffer *cuts, struct error *error)
{
    /* Positions in a piece have 32 bits, and normalizing can triple a text. */
    if (text.size > GIB)
        return FAIL(error, "The text is larger than 1 GiB, the most that can be tokenized at once. Cut it into parts.");
    TRY(buffer_reserve(&encoding->tokens, sizeof(int32_t), error));
    if (adds_first && encoding->tokenizer->first_token != NO_TOKEN)
        TRY(emit(encoding, encoding->tokenizer->first_token, error));
    const size_t *offsets = (const size_t *)(const void *)cuts->bytes;
    size_t cut_count = cuts->size / sizeof *offsets;
    for (size_t i = 0, start = 0, end = 0; end < text.size; i++, start = end) {
        end = i < cut_count ? offsets[i] : text.size;
        TRY(cut_added(encoding, &encoding->tokenizer->raw_added, span_part(text, start, end),
                      added_rules_from(rules, start), normalize, error));
    }
    return OK;
}

static status encode(const struct tokenizer *tokenizer, struct span text, struct added_rules rules, bool adds_first,
                     const struct buffer *cuts, int32_t **tokens, size_t *count, struct error *error)
{
    struct encoding encoding = {
        .tokenizer = tokenizer,
        .at_start = true,
        .splitting = {.splitter = &tokenizer->splitter, .sink = encode_piece, .context = &encoding},
    };
    status result = emit_all(&encoding, text, rules, adds_first, cuts, error);
    splitting_finish(&encoding.splitting);
    free(encoding.normalized.text.bytes);
    free(encoding.normalized.quoted.bytes);
    free(encoding.merge_scratch.bytes);
    if (result != OK) {
        free(encoding.tokens.bytes);
        encoding.tokens = (struct buffer){0};
    }
    *tokens = (int32_t *)encoding.tokens.bytes;
    *count = encoding.tokens.size / sizeof **tokens;
    return result;
}

status tokenizer_encode(const struct tokenizer *tokenizer, const char *text, size_t size, unsigned flags,
                        int32_t **tokens, size_t *count, struct error *error)
{
    struct added_rules rules = {.with_control = flags & ENCODE_PARSE_CONTROL};
    return encode(tokenizer, (struct span){text, size}, rules, flags & ENCODE_ADD_BOS, &(struct buffer){0}, tokens,
                  count, error);
}

status tokenizer_encode_marked(const struct tokenizer *tokenizer, const struct marked_text *text,
                               const bool *is_guarded, const struct buffer *cuts, int32_t **tokens, size_t *count,
                               struct error *error)
{
    struct added_rules rules = {true, (const bool *)text->quoted.bytes, is_guarded};
    TRY(encode(tokenizer, buffer_span(&text->text), rules, true, cuts, tokens, count, error));
    if (*count > 1 && (*tokens)[1] == tokenizer->first_token)
        memmove(*tokens, *tokens + 1, --*count * sizeof **tokens);
    return OK;
}
