/* Strings as Python has them: runs of code points that never change. Each code point carries its "quoted" mark in a
 * spare bit, so the mark goes wherever the character is copied. Comparisons ignore it. */
#pragma once

#include "engine/text/jinja/work.h"
#include "engine/text/marked_text.h"

typedef uint32_t rune;

enum { QUOTED = 1 << 30, STRING_LIMIT = 16 * 1000 * 1000 };

#define NOWHERE SIZE_MAX

/* Unless it is empty, it is all or part of what a builder or string_join() made. */
struct string {
    const rune *runes;
    size_t size;
};

static inline int32_t code_of(rune character)
{
    return (int32_t)(character & ~(rune)QUOTED);
}

static inline rune mark_of(rune character)
{
    return character & QUOTED;
}

/* The code point, or -1 outside the string. */
static inline int32_t string_at(struct string string, size_t index)
{
    return index < string.size ? code_of(string.runes[index]) : -1;
}

static inline struct string string_part(struct string string, size_t start, size_t end)
{
    return start < end ? (struct string){string.runes + start, end - start} : (struct string){0};
}

static inline struct string string_from(struct string string, size_t start)
{
    return string_part(string, start, string.size);
}

/* Starts as {.work = work}. */
struct builder {
    struct work *work;
    rune *runes;
    size_t size, capacity;
};

void builder_put(struct builder *builder, rune character);
void builder_repeat(struct builder *builder, rune character, int64_t count);
void builder_add(struct builder *builder, struct string string);
/* For a few dozen ASCII characters at most. Each gets the mark. */
void builder_print(struct builder *builder, rune mark, const char *format, ...) PRINTF_LIKE(3);
void builder_ascii(struct builder *builder, const char *text);
struct string builder_finish(struct builder *builder);

/* Bytes that are not UTF-8 become U+FFFD, and so do surrogates on the way out. */
struct string string_decode(struct work *work, struct span text, rune mark);
status string_encode(struct string string, struct marked_text *output, struct error *error);
struct string string_of(struct work *work, const char *text);
/* A C string of at most `limit` characters. */
const char *string_utf8(struct work *work, struct string string, size_t limit);
#define SHOWN(work, string) string_utf8(work, string, 60)

/* Adding to either end of a long string again and again takes linear time and memory. */
struct string string_join(struct work *work, struct string left, struct string right);

bool string_is(struct string string, const char *ascii);
bool string_has_ascii_at(struct string string, size_t start, const char *ascii);
int string_compare(struct work *work, struct string a, struct string b);
bool string_has_at(struct work *work, struct string string, size_t start, struct string part);
/* The first place from `start` on, or the last of all; NOWHERE if there is none. */
size_t string_find(struct work *work, struct string string, size_t start, struct string part);
size_t string_find_last(struct work *work, struct string string, struct string part);
/* QUOTED if any character is. */
rune string_mark(struct string string);
