#include "engine/text/jinja/runes.h"

#include <stdarg.h>
#include <stdio.h>
#include <utf8proc.h>

/* A FENCE stands at both ends of every string's memory. Between it and the characters may lie VACANT places, which the
 * first join to want them takes. No existing string sees that, since each knows its own size. */
#define FENCE UINT32_MAX
#define VACANT (UINT32_MAX - 1)

enum { SHORT_STRING = 128, REPLACEMENT = 0xfffd };

static rune *take_fenced(struct work *work, size_t capacity)
{
    rune *runes = work_take(work, capacity + 2, sizeof(rune));
    runes[0] = runes[capacity + 1] = FENCE;
    return runes + 1;
}

static void check_size(struct work *work, size_t size, size_t extra)
{
    if (extra > STRING_LIMIT - size)
        work_fail(work, "its text grows past %d million characters. Mend the template, or shorten its input.",
                  STRING_LIMIT / 1000000);
}

static void reserve(struct builder *builder, size_t extra)
{
    if (extra <= builder->capacity - builder->size)
        return;
    check_size(builder->work, builder->size, extra);
    builder->capacity = MIN(MAX(builder->size + extra, 2 * builder->capacity + 6), STRING_LIMIT);
    rune *grown = take_fenced(builder->work, builder->capacity);
    if (builder->size)
        memcpy(grown, builder->runes, builder->size * sizeof(rune));
    builder->runes = grown;
}

void builder_put(struct builder *builder, rune character)
{
    reserve(builder, 1);
    builder->runes[builder->size++] = character;
}

void builder_repeat(struct builder *builder, rune character, int64_t count)
{
    reserve(builder, MAX(count, 0));
    for (int64_t i = 0; i < count; i++)
        builder->runes[builder->size++] = character;
}

void builder_add(struct builder *builder, struct string string)
{
    if (string.size == 0)
        return;
    reserve(builder, string.size);
    memcpy(builder->runes + builder->size, string.runes, string.size * sizeof(rune));
    builder->size += string.size;
}

void builder_print(struct builder *builder, rune mark, const char *format, ...)
{
    char text[96];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    work_spend(builder->work, 8);
    for (const char *at = text; *at; at++)
        builder_put(builder, (rune)*at | mark);
}

void builder_ascii(struct builder *builder, const char *text)
{
    for (; *text; text++)
        builder_put(builder, (rune)*text);
}

struct string builder_finish(struct builder *builder)
{
    if (builder->runes)
        builder->runes[builder->size] = FENCE;
    return (struct string){builder->runes, builder->size};
}

struct string string_decode(struct work *work, struct span text, rune mark)
{
    struct builder out = {.work = work};
    reserve(&out, MIN(text.size, STRING_LIMIT));
    const uint8_t *bytes = (const uint8_t *)text.bytes;
    for (size_t at = 0; at < text.size;) {
        int32_t code = bytes[at];
        utf8proc_ssize_t size = code < 0x80 ? 1 : utf8proc_iterate(bytes + at, text.size - at, &code);
        builder_put(&out, (size > 0 ? (rune)code : REPLACEMENT) | mark);
        at += MAX(size, 1);
    }
    return builder_finish(&out);
}

static size_t encode_rune(rune character, char *bytes)
{
    int32_t code = code_of(character);
    return utf8proc_encode_char(utf8proc_codepoint_valid(code) ? code : REPLACEMENT, (uint8_t *)bytes);
}

status string_encode(struct string string, struct marked_text *output, struct error *error)
{
    struct buffer *text = &output->text, *quoted = &output->quoted;
    text->size = quoted->size = 0;
    TRY(buffer_reserve(text, string.size + 4, error));
    TRY(buffer_reserve(quoted, string.size + 4, error));
    for (size_t i = 0; i < string.size; i++) {
        if (MIN(text->capacity, quoted->capacity) < text->size + 4) {
            TRY(buffer_reserve(text, 4, error));
            TRY(buffer_reserve(quoted, 4, error));
        }
        memset(quoted->bytes + quoted->size, mark_of(string.runes[i]) != 0, 4);
        text->size += encode_rune(string.runes[i], text->bytes + text->size);
        quoted->size = text->size;
    }
    return OK;
}

struct string string_of(struct work *work, const char *text)
{
    return string_decode(work, span_of(text), 0);
}

const char *string_utf8(struct work *work, struct string string, size_t limit)
{
    size_t count = MIN(string.size, limit), size = 0;
    char *text = work_take(work, count + 1, 4);
    for (size_t i = 0; i < count; i++)
        size += encode_rune(string.runes[i], text + size);
    text[size] = '\0';
    return text;
}

/* Makes the places from `edge` outwards spell `wanted`, if each is vacant or does so already. */
static bool claim(const rune *edge, const rune *wanted, size_t count, ptrdiff_t direction)
{
    for (ptrdiff_t i = 0; count > 0; count--, i += direction) {
        if (edge[i] == VACANT)
            ((rune *)edge)[i] = wanted[i];
        else if (edge[i] != wanted[i])
            return false;
    }
    return true;
}

struct string string_join(struct work *work, struct string left, struct string right)
{
    if (left.size == 0 || right.size == 0)
        return left.size ? left : right;
    check_size(work, left.size, right.size);
    work_spend(work, MIN(left.size, right.size) / CHARACTERS_PER_STEP);
    size_t size = left.size + right.size;
    if (left.size >= right.size && claim(left.runes + left.size, right.runes, right.size, 1))
        return (struct string){left.runes, size};
    if (left.size < right.size && claim(right.runes - 1, left.runes + left.size - 1, left.size, -1))
        return (struct string){right.runes - left.size, size};

    size_t margin = size < SHORT_STRING ? 0 : size / 3;
    rune *runes = take_fenced(work, size + 2 * margin);
    for (size_t i = 0; i < margin; i++)
        runes[i] = runes[margin + size + i] = VACANT;
    memcpy(runes + margin, left.runes, left.size * sizeof(rune));
    memcpy(runes + margin + left.size, right.runes, right.size * sizeof(rune));
    return (struct string){runes + margin, size};
}

bool string_has_ascii_at(struct string string, size_t start, const char *ascii)
{
    for (size_t i = 0; ascii[i]; i++)
        if (string_at(string, start + i) != ascii[i])
            return false;
    return true;
}

bool string_is(struct string string, const char *ascii)
{
    return string_has_ascii_at(string, 0, ascii) && strlen(ascii) == string.size;
}

int string_compare(struct work *work, struct string a, struct string b)
{
    size_t same = 0, size = MIN(a.size, b.size);
    while (same < size && code_of(a.runes[same] ^ b.runes[same]) == 0)
        same++;
    work_spend(work, 1 + same / CHARACTERS_PER_STEP);
    return string_at(a, same) - string_at(b, same);
}

bool string_has_at(struct work *work, struct string string, size_t start, struct string part)
{
    return start <= string.size && part.size <= string.size - start &&
           string_compare(work, string_part(string, start, start + part.size), part) == 0;
}

static size_t search(struct work *work, struct string string, size_t start, ptrdiff_t direction, struct string part)
{
    work_spend(work, 1);
    int32_t first = string_at(part, 0);
    if (first < 0)
        return start <= string.size ? start : NOWHERE;
    size_t at = start, passed = 0;
    for (; at < string.size; at += direction, passed++)
        if (code_of(string.runes[at]) == first && string_has_at(work, string, at, part))
            break;
    work_spend(work, passed / CHARACTERS_PER_STEP);
    return at < string.size ? at : NOWHERE;
}

size_t string_find(struct work *work, struct string string, size_t start, struct string part)
{
    return search(work, string, start, 1, part);
}

size_t string_find_last(struct work *work, struct string string, struct string part)
{
    return part.size > string.size ? NOWHERE : search(work, string, string.size - part.size, -1, part);
}

rune string_mark(struct string string)
{
    rune all = 0;
    for (size_t i = 0; i < string.size; i++)
        all |= string.runes[i];
    return mark_of(all);
}
