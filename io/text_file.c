#include "io/text_file.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utf8proc.h>

#include "io/units.h"

static const char *name_of(const char *path)
{
    return strcmp(path, "-") == 0 ? "Standard input" : path;
}

static status refuse_size(const char *path, size_t limit_bytes, struct error *error)
{
    return FAIL(error, "%s is larger than %s, the most that such a file may be. Check that it is the right one.",
                name_of(path), size_text(limit_bytes).text);
}

/* 0 where only reading tells. The kernel's own files state a size that they do not have, of a page. */
static uint64_t known_bytes_left(int fd)
{
    struct stat facts;
    if (fstat(fd, &facts) != 0 || !S_ISREG(facts.st_mode) || facts.st_size <= getpagesize())
        return 0;
    return left_after((uint64_t)facts.st_size, (uint64_t)lseek(fd, 0, SEEK_CUR));
}

static status read_to_end(int fd, const char *path, size_t limit_bytes, char **bytes, size_t *size, struct error *error)
{
    if (known_bytes_left(fd) > limit_bytes) {
        *size = limit_bytes + 1;
        return refuse_size(path, limit_bytes, error);
    }
    for (size_t capacity = 0;;) {
        if (*size == capacity) {
            capacity = MIN(MAX(4096, 2 * capacity) - 1, limit_bytes) + 1;
            char *grown = realloc(*bytes, capacity + 1);
            if (!grown)
                return FAIL_NO_MEMORY(error);
            *bytes = grown;
        }
        ssize_t got = read(fd, *bytes + *size, capacity - *size);
        if (got < 0 && errno == EINTR)
            continue;
        if (got < 0)
            return FAIL(error, "Cannot read %s: %s. Name a readable file.", path, strerror(errno));
        *size += (size_t)got;
        (*bytes)[*size] = '\0';
        if (*size > limit_bytes)
            return refuse_size(path, limit_bytes, error);
        if (got == 0)
            return OK;
    }
}

status file_read_all(const char *path, size_t limit_bytes, char **bytes, size_t *size, struct error *error)
{
    *bytes = NULL;
    *size = 0;
    int fd = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return FAIL(error, "Cannot open %s: %s. Check the path and its permissions.", path, strerror(errno));
    status result = read_to_end(fd, path, limit_bytes, bytes, size, error);
    close(fd);
    if (result != OK) {
        free(*bytes);
        *bytes = NULL;
    }
    return result;
}

static status decode_utf16(const char *path, char **text, size_t *size, struct error *error)
{
    size_t room = 2 * *size;
    char *decoded = malloc(room + 1);
    char *from = *text, *to = decoded;
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    bool opened = (intptr_t)converter != -1;
    bool converted = decoded && opened && iconv(converter, &from, size, &to, &room) != (size_t)-1;
    if (opened)
        iconv_close(converter);
    free(*text);
    *text = NULL;
    if (!converted) {
        free(decoded);
        return FAIL(error, "%s starts as UTF-16 but cannot be decoded. Save it as UTF-8.", name_of(path));
    }
    *to = '\0';
    *text = decoded;
    *size = (size_t)(to - decoded);
    return OK;
}

/* In UTF-16 even a script that is not Latin has a NUL in each space. A stray one is left to the caller, and so is a
 * run, such as an unfinished download leaves. */
status text_check_narrow(const char *path, const char *text, size_t size, struct error *error)
{
    size_t run_count = 0;
    for (size_t at = strnlen(text, size); at < size; at++)
        run_count += text[at] == '\0' && (at == 0 || text[at - 1] != '\0');
    if (run_count < MAX(2, size / 64))
        return OK;
    return FAIL(error, "%s is strewn with NUL bytes: it is UTF-16, UTF-32 or not text. Save it as UTF-8.",
                name_of(path));
}

size_t text_plain_bytes(const char *text, size_t size)
{
    size_t at = 0;
    while (at < size && text[at]) {
        utf8proc_int32_t character;
        utf8proc_ssize_t bytes =
            utf8proc_iterate((const uint8_t *)text + at, (utf8proc_ssize_t)(size - at), &character);
        if (bytes < 0)
            break;
        at += (size_t)bytes;
    }
    return at;
}

size_t text_first_foreign_line(const char *text, size_t size)
{
    enum { CUT_CHARACTER_BYTES = 3 };
    size_t plain_bytes = text_plain_bytes(text, size), line = 1;
    if (plain_bytes + CUT_CHARACTER_BYTES >= size)
        return 0;
    for (size_t at = 0; at < plain_bytes; at++)
        line += text[at] == '\n';
    return line;
}

status file_read_text(const char *path, size_t limit_bytes, char **text, size_t *size, struct error *error)
{
    TRY(file_read_all(path, limit_bytes, text, size, error));
    if (strncmp(*text, "\xff\xfe", 2) == 0 || strncmp(*text, "\xfe\xff", 2) == 0)
        TRY(decode_utf16(path, text, size, error));
    if (strncmp(*text, "\xef\xbb\xbf", 3) == 0) {
        *size -= 3;
        memmove(*text, *text + 3, *size + 1);
    }
    status result = text_check_narrow(path, *text, *size, error);
    if (result != OK) {
        free(*text);
        *text = NULL;
    }
    return result;
}
