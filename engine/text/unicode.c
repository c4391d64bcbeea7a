#include "engine/text/unicode.h"

#include <stdlib.h>
#include <utf8proc.h>

enum {
    CHARACTER_BITS = 21,
    UTF8_SIZE_LIMIT = 4,
    DECOMPOSITION_LIMIT = 4,
    FIRST_MARK = 0x300,
    /* It composes with nothing, but utf8proc swallows it after a syllable. */
    HANGUL_VOWEL_O_YAE = 0x11a7,
};

static size_t decode(struct span text, int32_t *character)
{
    utf8proc_ssize_t size = utf8proc_iterate((const uint8_t *)text.bytes, (utf8proc_ssize_t)text.size, character);
    return size > 0 ? (size_t)size : 0;
}

size_t unicode_character_size(struct span text)
{
    if (text.size && (uint8_t)text.bytes[0] < 0x80)
        return 1;
    int32_t character;
    return decode(text, &character);
}

size_t unicode_valid_size(struct span text)
{
    size_t at = 0;
    for (size_t size; (size = unicode_character_size(span_from(text, at)));)
        at += size;
    return at;
}

static bool is_space(int32_t character)
{
    utf8proc_category_t category = utf8proc_category(character);
    return (character >= '\t' && character <= '\r') || character == 0x85 || category == UTF8PROC_CATEGORY_ZS ||
           category == UTF8PROC_CATEGORY_ZL || category == UTF8PROC_CATEGORY_ZP;
}

size_t unicode_leading_space_size(struct span text)
{
    size_t at = 0;
    int32_t character;
    for (size_t size; (size = decode(span_from(text, at), &character)) && is_space(character);)
        at += size;
    return at;
}

size_t unicode_trailing_space_size(struct span text)
{
    size_t end = text.size;
    while (end > 0) {
        size_t start = end - 1;
        while (start > 0 && (text.bytes[start] & 0xc0) == 0x80)
            start--;
        if (unicode_leading_space_size(span_part(text, start, end)) != end - start)
            break;
        end = start;
    }
    return text.size - end;
}

static uint64_t combining_class(int32_t character)
{
    return (uint64_t)utf8proc_get_property(character)->combining_class;
}

static int compare_keys(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

static status sort_marks(int32_t *marks, size_t count, struct error *error)
{
    uint64_t *keys = malloc(count * sizeof *keys);
    if (!keys)
        return FAIL_NO_MEMORY(error);
    for (size_t i = 0; i < count; i++)
        keys[i] = (combining_class(marks[i]) << 32 | i) << CHARACTER_BITS | (uint64_t)marks[i];
    qsort(keys, count, sizeof *keys, compare_keys);
    for (size_t i = 0; i < count; i++)
        marks[i] = (int32_t)(keys[i] & ((1U << CHARACTER_BITS) - 1));
    free(keys);
    return OK;
}

/* utf8proc_map() would do this too, but in quadratic time. */
static status order_marks(int32_t *characters, size_t count, struct error *error)
{
    for (size_t start = 0, end = 0; start < count; start = ++end) {
        while (end < count && combining_class(characters[end]))
            end++;
        if (end - start > 1)
            TRY(sort_marks(characters + start, end - start, error));
    }
    return OK;
}

/* Appends the decomposed characters that are `pending`, composed, and forgets them. */
static status flush(struct buffer *out, struct buffer *pending, struct error *error)
{
    int32_t *characters = (int32_t *)pending->bytes;
    utf8proc_ssize_t count = (utf8proc_ssize_t)(pending->size / sizeof *characters);
    pending->size = 0;
    if (count > 1) {
        TRY(order_marks(characters, (size_t)count, error));
        count = utf8proc_normalize_utf32(characters, count, UTF8PROC_COMPOSE | UTF8PROC_STABLE);
    }
    TRY(buffer_reserve(out, (size_t)count * UTF8_SIZE_LIMIT, error));
    for (utf8proc_ssize_t i = 0; i < count; i++)
        out->size += (size_t)utf8proc_encode_char(characters[i], (uint8_t *)out->bytes + out->size);
    return OK;
}

static status decompose(struct buffer *pending, int32_t character, struct error *error)
{
    int32_t parts[DECOMPOSITION_LIMIT];
    utf8proc_ssize_t count = utf8proc_decompose_char(character, parts, COUNT_OF(parts), UTF8PROC_DECOMPOSE, NULL);
    return buffer_append(pending, parts, (size_t)count * sizeof *parts, error);
}

/* Leaves out the last ASCII character before others, as a mark may follow it. */
static size_t settled_ascii_size(struct span text)
{
    size_t size = 0;
    while (size < text.size && (uint8_t)text.bytes[size] < 0x80)
        size++;
    return size > 0 && size < text.size ? size - 1 : size;
}

static status append_nfc(struct buffer *out, struct span text, struct buffer *pending, struct error *error)
{
    while (text.size) {
        int32_t character;
        size_t size = decode(text, &character);
        size_t settled_size = size ? settled_ascii_size(text) : 1;
        if (settled_size || character < FIRST_MARK || character == HANGUL_VOWEL_O_YAE)
            TRY(flush(out, pending, error));
        TRY(settled_size ? buffer_append(out, text.bytes, settled_size, error) : decompose(pending, character, error));
        text = span_from(text, settled_size ? settled_size : size);
    }
    return flush(out, pending, error);
}

status unicode_append_nfc(struct buffer *out, struct span text, struct error *error)
{
    struct buffer pending = {0};
    status result = append_nfc(out, text, &pending, error);
    free(pending.bytes);
    return result;
}
