#include "engine/text/pattern.h"

#include <ctype.h>
#include <stdio.h>

#include "engine/text/splitter.h"

struct translation {
    const char *pattern, *at;
    struct buffer *out;
    struct error *error;
};

static status put(struct translation *translation, const char *text)
{
    return buffer_append(translation->out, text, strlen(text), translation->error);
}

static status copy(struct translation *translation, size_t size)
{
    translation->at += size;
    return buffer_append(translation->out, translation->at - size, size, translation->error);
}

static bool sees(const struct translation *translation, const char *text)
{
    return strncmp(translation->at, text, strlen(text)) == 0;
}

static bool takes(struct translation *translation, const char *text)
{
    bool seen = sees(translation, text);
    translation->at += seen ? strlen(text) : 0;
    return seen;
}

static status refuse(const struct translation *translation)
{
    return FAIL(translation->error,
                "The split pattern \"%s\" is not supported, because of what starts at \"%.12s\". Use a GGUF file of "
                "the model.",
                translation->pattern, translation->at);
}

static bool compiles(const char *pattern)
{
    int code;
    size_t offset;
    pcre2_code *compiled = pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED, PCRE2_UTF, &code, &offset, NULL);
    bool valid = compiled != NULL;
    pcre2_code_free(compiled);
    return valid;
}

/* To PCRE2 the bare name of a script also means the characters that it shares with others. */
static status translate_property(struct translation *translation)
{
    size_t size = strcspn(translation->at, "}");
    if (!translation->at[size])
        return refuse(translation);
    size_t name_at = translation->at[3] == '^' ? 4 : 3;
    char script[64];
    snprintf(script, sizeof script, "%.*ssc=%.*s}", (int)name_at, translation->at, (int)(size - name_at),
             translation->at + name_at);
    if (!compiles(script))
        return copy(translation, size + 1);
    translation->at += size + 1;
    return put(translation, script);
}

/* One character or escape, inside a class or outside. */
static status translate_item(struct translation *translation)
{
    if (takes(translation, "\\s"))
        return put(translation, "\\p{White_Space}");
    if (takes(translation, "\\S"))
        return put(translation, "\\P{White_Space}");
    if (sees(translation, "\\p{") || sees(translation, "\\P{"))
        return translate_property(translation);
    if (*translation->at != '\\')
        return copy(translation, 1);
    /* The two disagree on what a word is and on these letters; strchr() also finds the end of the pattern. */
    return strchr("bBwWhHvVKQ", translation->at[1]) ? refuse(translation) : copy(translation, 2);
}

static status translate_members(struct translation *translation)
{
    while (*translation->at != ']' && !sees(translation, "&&"))
        TRY(*translation->at && *translation->at != '[' ? translate_item(translation) : refuse(translation));
    return OK;
}

/* [A&&[B]] becomes (?:[A](?<=[B])). */
static status translate_class(struct translation *translation)
{
    size_t start = translation->out->size;
    bool negated = sees(translation, "[^");
    TRY(copy(translation, 1));
    TRY(translate_members(translation));
    if (sees(translation, "]"))
        return copy(translation, 1);
    if (negated || !takes(translation, "&&["))
        return refuse(translation);
    TRY(put(translation, "](?<=["));
    TRY(translate_members(translation));
    if (!takes(translation, "]]"))
        return refuse(translation);
    TRY(put(translation, "]))"));

    const struct span group = span_of("(?:");
    struct buffer *out = translation->out;
    TRY(buffer_reserve(out, group.size, translation->error));
    memmove(out->bytes + start + group.size, out->bytes + start, out->size - start);
    memcpy(out->bytes + start, group.bytes, group.size);
    out->size += group.size;
    return OK;
}

/* {1,3}+ is a repeat of repeats to Oniguruma, {,3} is no repeat to PCRE2, and (?m) means something else to each. */
static bool sees_ambiguity(const struct translation *translation)
{
    const char *at = translation->at;
    if (at[0] == '{')
        return at[1] == ',' || strncmp(at + 1 + strspn(at + 1, "0123456789,"), "}+", 2) == 0;
    return sees(translation, "(?") && memchr(at + 2, 'm', strspn(at + 2, "imx-"));
}

status pattern_translate(const char *pattern, struct buffer *out, struct error *error)
{
    struct translation translation = {pattern, pattern, out, error};
    while (*translation.at) {
        if (sees_ambiguity(&translation))
            return refuse(&translation);
        TRY(*translation.at == '[' ? translate_class(&translation) : translate_item(&translation));
    }
    return buffer_append(out, "", 1, error);
}

status pattern_quote(const char *text, struct buffer *out, struct error *error)
{
    for (; *text; text++) {
        if ((uint8_t)*text < 0x80 && !isalnum(*text))
            TRY(buffer_append(out, "\\", 1, error));
        TRY(buffer_append(out, text, 1, error));
    }
    return buffer_append(out, "", 1, error);
}
