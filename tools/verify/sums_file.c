#include "tools/verify/sums_file.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "engine/format/pool.h"
#include "io/text_file.h"

#define HEX_DIGITS "0123456789abcdefABCDEF"
/* What stands between a name and its sum, or around either. */
#define TRIMMINGS " \t*,;:=|\"'`"

enum { MD5_DIGITS = 32 };

static char *trim(char *text)
{
    text += strspn(text, TRIMMINGS);
    for (size_t length = strlen(text); length > 0 && strchr(TRIMMINGS, text[length - 1]);)
        text[--length] = '\0';
    return text;
}

/* The first word of `least` to `most` hexadecimal digits, or NULL. */
static char *find_digits(char *line, size_t least, size_t most)
{
    for (char *at = line; *at; at++) {
        size_t length = at == line || strchr(TRIMMINGS, at[-1]) ? strspn(at, HEX_DIGITS) : 0;
        if (length >= least && length <= most && strchr(TRIMMINGS, at[length]))
            return at;
    }
    return NULL;
}

/* Windows has backslashes between folders. sha256sum doubles them, and slashes may be doubled. */
static void turn_backslashes(char *name)
{
    for (char *at = name; (at = strchr(at, '\\'));)
        *at = '/';
}

/* Returns the sum, which does not end there, or NULL. */
static const char *split_line(char *line, char **name)
{
    char *opening = strchr(line, '('), *closing = strrchr(line, ')');
    bool is_tagged = has_prefix(line, "SHA") && opening && closing > opening && strchr(closing, '=');
    char *sum = find_digits(is_tagged ? closing : line, SHA256_DIGITS, SHA256_DIGITS);
    if (!sum)
        return NULL;
    *name = trim(sum + SHA256_DIGITS);
    if (is_tagged) {
        *closing = '\0';
        *name = opening + 1;
    } else if (!**name && sum > line) {
        sum[-1] = '\0';
        char *label = has_suffix(trim(line), "sha256") ? line + strlen(line) - strlen("sha256") : NULL;
        if (label)
            *label = '\0';
        *name = trim(line);
    }
    if (strcmp(*name, "-") == 0) /* the sum of a pipe */
        **name = '\0';
    turn_backslashes(*name);
    return sum;
}

static status add_sum(struct repository *list, const char *sum, const char *name, struct error *error)
{
    struct remote_file *files = array_grow(list->files, list->count, sizeof *files);
    if (!files)
        return FAIL_NO_MEMORY(error);
    list->files = files;
    struct remote_file *file = &files[list->count++];
    *file = (struct remote_file){.path = strdup(name), .size = UINT64_MAX};
    for (size_t i = 0; i < SHA256_DIGITS; i++)
        file->checksum[i] = (char)tolower((unsigned char)sum[i]);
    return file->path ? OK : FAIL_NO_MEMORY(error);
}

static status read_lines(char *text, struct repository *list, struct error *error)
{
    size_t other_digits = 0;
    for (char *line, *name; (line = strsep(&text, "\r\n"));) {
        line += strspn(line, " \t\\");
        if (*line == '#')
            continue;
        const char *other = find_digits(line, MD5_DIGITS, SIZE_MAX), *sum = split_line(line, &name);
        if (sum)
            TRY(add_sum(list, sum, name, error));
        else if (other)
            other_digits = strspn(other, HEX_DIGITS);
    }
    if (list->count > 0)
        return OK;
    error_set(error, "%s holds no SHA-256 sum", list->name);
    if (other_digits > 0)
        error_append(error, ": its sums have %zu digits, not %d", other_digits, SHA256_DIGITS);
    error_append(error, ". Name a list that sha256sum wrote, or the repository with --repo.");
    return FAILED;
}

status sums_file_read(const char *path, struct repository *list, struct error *error)
{
    *list = (struct repository){.name = path};
    char *text;
    size_t size;
    TRY(file_read_text(path, 16 * MIB, &text, &size, error));
    status result = read_lines(text, list, error);
    free(text);
    return result;
}
