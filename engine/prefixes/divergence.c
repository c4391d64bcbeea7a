#include "engine/prefixes/divergence.h"

#include <stdio.h>
#include <utf8proc.h>

#include "io/log.h"

enum { NOTABLE_TOKENS = 32, SHOWN_TOKENS = 32, SHOWN_BYTES = 48 };

struct quote {
    char text[SHOWN_BYTES * 6 + 1];
};

static bool is_visible(int32_t character)
{
    utf8proc_category_t category = utf8proc_category(character);
    return category != UTF8PROC_CATEGORY_CC && category != UTF8PROC_CATEGORY_CF && category != UTF8PROC_CATEGORY_ZL &&
           category != UTF8PROC_CATEGORY_ZP;
}

/* Escaped as in C. No byte takes more than six. */
static struct quote quote_bytes(const uint8_t *bytes, size_t size)
{
    static const char plain[] = "\n\t\r\"\\", escaped[] = "ntr\"\\";
    struct quote quote = {""};
    char *out = quote.text;
    for (size_t at = 0; at < size;) {
        int32_t character;
        ssize_t length = utf8proc_iterate(bytes + at, (ssize_t)(size - at), &character);
        const char *special = memchr(plain, bytes[at], sizeof plain - 1);
        if (special)
            out += sprintf(out, "\\%c", escaped[special - plain]);
        else if (length < 0)
            out += sprintf(out, "\\x%02x", bytes[at]);
        else if (!is_visible(character))
            out += sprintf(out, character > 0xffff ? "\\U%08x" : "\\u%04x", (unsigned)character);
        else
            out += sprintf(out, "%.*s", (int)length, (const char *)bytes + at);
        at += (size_t)MAX(length, 1);
    }
    return quote;
}

static bool continues_character(uint8_t byte)
{
    return (byte & 0xc0) == 0x80;
}

static struct quote quote_start(const struct tokenizer *tokenizer, const int32_t *tokens)
{
    uint8_t bytes[SHOWN_BYTES + 1];
    size_t size = 0;
    for (size_t t = 0; t < SHOWN_TOKENS; t++) {
        struct span piece = tokenizer_piece(tokenizer, tokens[t]);
        for (size_t i = 0; i < piece.size && size < sizeof bytes; i++)
            bytes[size++] = (uint8_t)piece.bytes[i];
    }
    if (size == sizeof bytes)
        for (size--; size > SHOWN_BYTES - 3 && continues_character(bytes[size]);)
            size--;
    return quote_bytes(bytes, size);
}

static struct quote quote_end(const struct tokenizer *tokenizer, const int32_t *tokens, size_t count)
{
    uint8_t bytes[SHOWN_BYTES];
    size_t start = sizeof bytes;
    for (; count > 0 && start > 0; count--) {
        struct span piece = tokenizer_piece(tokenizer, tokens[count - 1]);
        while (piece.size > 0 && start > 0)
            bytes[--start] = (uint8_t)piece.bytes[--piece.size];
    }
    while (start < 3 && continues_character(bytes[start]))
        start++;
    return quote_bytes(bytes + start, sizeof bytes - start);
}

void divergence_log(const struct tokenizer *tokenizer, const int32_t *tokens, size_t count, size_t shared_count,
                    const struct token_run *sequel)
{
    if (shared_count == 0 || MIN(count - shared_count, sequel->count) < NOTABLE_TOKENS)
        return;
    log_line("The prompt diverges from an earlier one at token %zu: after \"%s\", that had \"%s\" and this has "
             "\"%s\".",
             shared_count, quote_end(tokenizer, tokens, shared_count).text, quote_start(tokenizer, sequel->tokens).text,
             quote_start(tokenizer, tokens + shared_count).text);
}
