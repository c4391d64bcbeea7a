/* The tokens, by id and by the bytes they stand for. How a file spells them ends here: nothing else sees "Ġ" or "▁".
 * Create it, define the tokens, index it; from then on it is only read, but for the marks of end tokens. */
#pragma once

#include "engine/text/buffer.h"

enum { NO_TOKEN = -1, TOKEN_COUNT_LIMIT = 1 << 22, TOKEN_SIZE_LIMIT = 4096 };

/* SentencePiece's stand-in for a space, U+2581. */
#define SPACE_MARK "\xe2\x96\x81"

/* The cure for every fault in a tokenizer's data. */
#define DAMAGED " The file is damaged: fetch it again."

/* What merging starts from, which also decides how tokens are spelled. */
enum alphabet {
    ALPHABET_BYTES,      /* spelled as in byte_level.h */
    ALPHABET_CHARACTERS, /* a space is SPACE_MARK, and a character without a token falls back to bytes like <0x0A> */
};

enum token_kind {
    TOKEN_UNUSED,
    TOKEN_ORDINARY,
    TOKEN_BYTE,        /* a fallback for one byte */
    TOKEN_UNREACHABLE, /* spelled outside the alphabet, so that no text gives it */
    TOKEN_USER,        /* added to the vocabulary, and matched before the text is split */
    TOKEN_CONTROL,     /* likewise, but only on request */
};

struct token {
    uint32_t offset; /* in `pieces` */
    uint16_t size;
    uint8_t kind;
    bool ends_answer;
};

struct vocabulary {
    enum alphabet alphabet;
    uint32_t count;
    struct token *tokens;
    struct buffer pieces;
    int32_t *slots; /* a hash table of ids */
    uint32_t slot_mask;
    int32_t byte_tokens[256]; /* NO_TOKEN where a byte has none */
};

/* All ids start unused. Destroy it even if this fails. */
status vocabulary_create(struct vocabulary *vocabulary, enum alphabet alphabet, size_t count, struct error *error);
void vocabulary_destroy(struct vocabulary *vocabulary);

/* Gives an id below the count its meaning, or a new one. User and control tokens are spelled as plain text. */
status vocabulary_define(struct vocabulary *vocabulary, int32_t token, enum token_kind kind, struct span spelling,
                         struct error *error);
/* The same, by the bytes that the token stands for: TOKEN_SIZE_LIMIT at most. */
status vocabulary_define_piece(struct vocabulary *vocabulary, int32_t token, enum token_kind kind, struct span piece,
                               struct error *error);

/* Makes the ordinary, user and control tokens findable. Of equals an ordinary token wins, then the highest id. */
status vocabulary_index(struct vocabulary *vocabulary, struct error *error);

/* These give NO_TOKEN if there is none. The second looks for what two spellings make together. */
int32_t vocabulary_find(const struct vocabulary *vocabulary, struct span piece);
int32_t vocabulary_find_spelled(const struct vocabulary *vocabulary, struct span start, struct span end);

/* Whether `token`, which may be any number, is of that kind. */
static inline bool vocabulary_is(const struct vocabulary *vocabulary, int32_t token, enum token_kind kind)
{
    return (uint32_t)token < vocabulary->count && vocabulary->tokens[token].kind == kind;
}

static inline struct span vocabulary_piece(const struct vocabulary *vocabulary, int32_t token)
{
    return (struct span){vocabulary->pieces.bytes + vocabulary->tokens[token].offset, vocabulary->tokens[token].size};
}

/* Turns each SPACE_MARK into a space, in place, and returns the new size. */
size_t unmark_spaces(char *text, size_t size);
