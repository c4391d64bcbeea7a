#include "engine/format/json.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "engine/format/debris.h"
#include "io/plain_locale.h"
#include "io/text_file.h"

enum { FILE_LIMIT_BYTES = 512 * MIB, ESCAPE_BYTES = 6, FLAGS = JSON_ALLOW_NUL | JSON_DECODE_ANY };

/* Rewrites text into the dialect that jansson reads. Lines stay where they are. */
struct mender {
    const char *from, *end;
    char *to;
};

static void keep(struct mender *mender, size_t bytes)
{
    mender->to = mempcpy(mender->to, mender->from, bytes);
    mender->from += bytes;
}

static void replace(struct mender *mender, size_t bytes, const char *text)
{
    mender->to = stpcpy(mender->to, text);
    mender->from += bytes;
}

/* The UTF-16 unit of the escape at `at`, or -1 if there is none. */
static long escaped_unit(const char *at, const char *end)
{
    if (end - at < ESCAPE_BYTES || at[0] != '\\' || at[1] != 'u')
        return -1;
    char digits[] = {at[2], at[3], at[4], at[5], '\0'};
    return strspn(digits, "0123456789abcdefABCDEF") == 4 ? strtol(digits, NULL, 16) : -1;
}

static void mend_string(struct mender *mender)
{
    size_t left = (size_t)(mender->end - mender->from), length = 1;
    while (length < left && mender->from[length] != '"')
        length += mender->from[length] == '\\' ? 2 : 1;
    const char *end = mender->from + MIN(length + 1, left), *next = end;
    while (next < mender->end && isspace((unsigned char)*next))
        next++;
    bool is_key = next < mender->end && *next == ':';

    while (mender->from < end) {
        long unit = escaped_unit(mender->from, end);
        if ((unit & ~0x3ff) == 0xd800 && (escaped_unit(mender->from + ESCAPE_BYTES, end) & ~0x3ff) == 0xdc00)
            keep(mender, (size_t)2 * ESCAPE_BYTES);
        else if ((unit & ~0x7ff) == 0xd800 || (unit == 0 && is_key))
            replace(mender, ESCAPE_BYTES, "\\ufffd");
        else
            keep(mender, *mender->from == '\\' && end - mender->from > 1 ? 2 : 1);
    }
}

static bool is_in_word(char c)
{
    return isalnum((unsigned char)c) || c == '-' || c == '+' || c == '.';
}

/* A number, or a literal such as true or NaN. */
static void mend_word(struct mender *mender)
{
    char *word = mender->to, *rest;
    while (mender->from < mender->end && is_in_word(*mender->from))
        keep(mender, 1);
    *mender->to = '\0';
    const char *magnitude = word + (*word == '-');
    bool overflows = isdigit((unsigned char)*magnitude) && isinf(strtod_l(word, &rest, plain_locale())) && !*rest;
    if (overflows || strcmp(word, "NaN") == 0 || strcmp(magnitude, "Infinity") == 0) {
        mender->to = stpcpy(word, "null");
        return;
    }
    errno = 0;
    if (strtoll(word, &rest, 10) != 0 && errno == ERANGE && !*rest)
        replace(mender, 0, ".0");
}

static json_t *load(const char *text, size_t size, json_error_t *problem)
{
    if (size >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0) {
        text += 3;
        size -= 3;
    }
    json_t *root = json_loadb(text, size, FLAGS, problem);
    char *mended = root ? NULL : malloc(size + size / 3 + 2); /* "NaN" grows the most */
    if (!mended)
        return root;
    struct mender mender = {text, text + size, mended};
    while (mender.from < mender.end) {
        if (*mender.from == '"')
            mend_string(&mender);
        else if (is_in_word(*mender.from))
            mend_word(&mender);
        else
            keep(&mender, 1);
    }
    root = json_loadb(mended, (size_t)(mender.to - mended), FLAGS, problem);
    free(mended);
    return root;
}

status json_parse(const char *text, size_t size, const char *name, json_t **root, struct error *error)
{
    json_error_t problem;
    *root = load(size > 0 ? text : "", size, &problem);
    return *root ? OK : FAIL(error, "%s is not valid JSON: %s, on line %d.", name, problem.text, problem.line);
}

/* A cut inside a number, an escape or a character gets another complaint than one between them. */
static bool breaks_off(const char *text, size_t size, const json_error_t *problem)
{
    while (size > 0 && isspace((unsigned char)text[size - 1]))
        size--;
    bool is_closed = size > 0 && (text[size - 1] == '}' || text[size - 1] == ']');
    int last_line = 1;
    for (size_t i = 0; i < size; i++)
        last_line += text[i] == '\n';
    return json_error_code(problem) == json_error_premature_end_of_input ||
           (!is_closed && problem->line == last_line && json_error_code(problem) != json_error_end_of_input_expected);
}

status json_read_text(const char *path, char **text, size_t *size, struct fault *fault)
{
    TRY(debris_check(path, CONTENT_JSON, fault));
    struct error error;
    if (file_read_text(path, FILE_LIMIT_BYTES, text, size, &error) != OK)
        return FAULT(fault, CURE_STATED, "cannot be read. %s", error.message);
    return OK;
}

status json_read_or_fault(const char *path, json_t **root, struct fault *fault)
{
    *root = NULL;
    char *text;
    size_t size;
    TRY(json_read_text(path, &text, &size, fault));
    json_error_t problem;
    *root = load(text, size, &problem);
    bool is_cut = !*root && breaks_off(text, size, &problem);
    free(text);
    if (*root)
        return OK;
    if (is_cut)
        return FAULT(fault, CURE_FETCH, "breaks off after %zu bytes: the download did not finish.", size);
    return FAULT(fault, CURE_STATED,
                 "is not valid JSON: %s, on line %d. Correct that, or delete the file and download it again.",
                 problem.text, problem.line);
}

status json_read(const char *path, json_t **root, struct error *error)
{
    struct fault fault;
    return json_read_or_fault(path, root, &fault) == OK ? OK : fault_report(&fault, path, error);
}

status json_read_optional(const char *folder, const char *name, json_t **root, struct error *error)
{
    struct file_path path = path_join(folder, name);
    *root = NULL;
    return was_started(path.text) ? json_read(path.text, root, error) : OK;
}
