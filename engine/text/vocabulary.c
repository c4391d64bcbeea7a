#include "engine/text/vocabulary.h"

#include <ctype.h>
#include <stdlib.h>
#include <xxhash.h>

#include "engine/text/byte_level.h"

status vocabulary_create(struct vocabulary *vocabulary, enum alphabet alphabet, size_t count, struct error *error)
{
    *vocabulary = (struct vocabulary){.alphabet = alphabet};
    if (count == 0 || count > TOKEN_COUNT_LIMIT)
        return FAIL(error, "It has %zu tokens, where 1 to %d are possible." DAMAGED, count, TOKEN_COUNT_LIMIT);
    vocabulary->tokens = calloc(count, sizeof *vocabulary->tokens);
    if (!vocabulary->tokens)
        return FAIL_NO_MEMORY(error);
    vocabulary->count = (uint32_t)count;
    return buffer_reserve(&vocabulary->pieces, count, error);
}

void vocabulary_destroy(struct vocabulary *vocabulary)
{
    free(vocabulary->tokens);
    free(vocabulary->pieces.bytes);
    free(vocabulary->slots);
}

size_t unmark_spaces(char *text, size_t size)
{
    const struct span whole = {text, size}, mark = span_of(SPACE_MARK);
    size_t kept = 0;
    for (size_t at = 0; at < size;) {
        bool marked = span_starts_with(span_from(whole, at), mark);
        text[kept++] = marked ? ' ' : text[at];
        at += marked ? mark.size : 1;
    }
    return kept;
}

/* Appends to `piece`, which has room for as many bytes as the spelling has. */
static bool read_spelling(enum alphabet alphabet, struct span spelling, char *piece, size_t *size)
{
    size_t added = 0;
    if (alphabet == ALPHABET_BYTES) {
        if (!byte_level_read(spelling.bytes, spelling.size, piece + *size, &added))
            return false;
    } else if (spelling.size) {
        if (memchr(spelling.bytes, ' ', spelling.size))
            return false;
        added = unmark_spaces(memcpy(piece + *size, spelling.bytes, spelling.size), spelling.size);
    }
    *size += added;
    return true;
}

static bool read_fallback_byte(struct span spelling, char *byte)
{
    const uint8_t *text = (const uint8_t *)spelling.bytes;
    if (spelling.size != strlen("<0x00>") || !span_starts_with(spelling, span_of("<0x")) || !isxdigit(text[3]) ||
        !isxdigit(text[4]) || text[5] != '>')
        return false;
    *byte = (char)strtol(spelling.bytes + 3, NULL, 16);
    return true;
}

status vocabulary_define(struct vocabulary *vocabulary, int32_t token, enum token_kind kind, struct span spelling,
                         struct error *error)
{
    if (spelling.size > TOKEN_SIZE_LIMIT)
        return FAIL(error, "Token %d has %zu bytes, where at most %d are possible." DAMAGED, token, spelling.size,
                    TOKEN_SIZE_LIMIT);
    if (vocabulary->pieces.size > GIB)
        return FAIL(error, "Its tokens have over 1 GiB in all." DAMAGED);
    char bytes[TOKEN_SIZE_LIMIT];
    struct span piece = {bytes, 0};
    if (kind == TOKEN_ORDINARY) {
        if (vocabulary->alphabet == ALPHABET_CHARACTERS && read_fallback_byte(spelling, bytes)) {
            kind = TOKEN_BYTE;
            piece.size = 1;
        } else if (!read_spelling(vocabulary->alphabet, spelling, bytes, &piece.size)) {
            kind = TOKEN_UNREACHABLE;
        }
    }
    if (kind == TOKEN_UNREACHABLE || kind == TOKEN_USER || kind == TOKEN_CONTROL)
        piece = spelling;
    return vocabulary_define_piece(vocabulary, token, kind, piece, error);
}

status vocabulary_define_piece(struct vocabulary *vocabulary, int32_t token, enum token_kind kind, struct span piece,
                               struct error *error)
{
    vocabulary->tokens[token] =
        (struct token){.offset = (uint32_t)vocabulary->pieces.size, .size = (uint16_t)piece.size, .kind = kind};
    return buffer_append(&vocabulary->pieces, piece.bytes, piece.size, error);
}

/* The slot that holds the piece, or the empty one where it belongs. */
static int32_t *slot_of(const struct vocabulary *vocabulary, struct span piece)
{
    for (uint64_t hash = XXH3_64bits(piece.bytes, piece.size);; hash++) {
        int32_t *slot = &vocabulary->slots[hash & vocabulary->slot_mask];
        if (*slot == NO_TOKEN || (vocabulary->tokens[*slot].size == piece.size &&
                                  span_starts_with(vocabulary_piece(vocabulary, *slot), piece)))
            return slot;
    }
}

static void index_kind(struct vocabulary *vocabulary, enum token_kind kind)
{
    enum token_kind kind_for_bytes = vocabulary->alphabet == ALPHABET_BYTES ? TOKEN_ORDINARY : TOKEN_BYTE;
    for (int32_t token = 0; (uint32_t)token < vocabulary->count; token++) {
        struct span piece = vocabulary_piece(vocabulary, token);
        if (!vocabulary_is(vocabulary, token, kind) || piece.size == 0)
            continue;
        if (kind != TOKEN_BYTE)
            *slot_of(vocabulary, piece) = token;
        if (kind == kind_for_bytes && piece.size == 1)
            vocabulary->byte_tokens[(uint8_t)piece.bytes[0]] = token;
    }
}

status vocabulary_index(struct vocabulary *vocabulary, struct error *error)
{
    uint32_t slot_count = 2;
    while (slot_count <= vocabulary->count + vocabulary->count / 2)
        slot_count *= 2;
    vocabulary->slots = malloc(slot_count * sizeof *vocabulary->slots);
    if (!vocabulary->slots)
        return FAIL_NO_MEMORY(error);
    vocabulary->slot_mask = slot_count - 1;
    memset(vocabulary->slots, NO_TOKEN, slot_count * sizeof *vocabulary->slots);
    memset(vocabulary->byte_tokens, NO_TOKEN, sizeof vocabulary->byte_tokens);
    index_kind(vocabulary, TOKEN_CONTROL);
    index_kind(vocabulary, TOKEN_USER);
    index_kind(vocabulary, TOKEN_ORDINARY);
    index_kind(vocabulary, TOKEN_BYTE);
    return OK;
}

int32_t vocabulary_find(const struct vocabulary *vocabulary, struct span piece)
{
    return *slot_of(vocabulary, piece);
}

int32_t vocabulary_find_spelled(const struct vocabulary *vocabulary, struct span start, struct span end)
{
    char piece[TOKEN_SIZE_LIMIT];
    size_t size = 0;
    if (start.size + end.size > sizeof piece || !read_spelling(vocabulary->alphabet, start, piece, &size) ||
        !read_spelling(vocabulary->alphabet, end, piece, &size))
        return NO_TOKEN;
    return vocabulary_find(vocabulary, (struct span){piece, size});
}
