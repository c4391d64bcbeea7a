#include "io/text_file.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/units.h"

static status read_to_end(int fd, const char *path, size_t limit_bytes, char **bytes, size_t *size, struct error *error)
{
    for (size_t capacity = 0;;) {
        if (*size == capacity) {
            capacity = MAX(4096, 2 * capacity);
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
            return FAIL(error,
                        "%s is larger than %s, the most that such a file may be. Check that it is the right one.", path,
                        size_text(limit_bytes).text);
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
        return FAIL(error, "%s starts as UTF-16 but cannot be decoded. Save it as UTF-8.", path);
    }
    *to = '\0';
    *text = decoded;
    *size = (size_t)(to - decoded);
    return OK;
}

status file_read_text(const char *path, size_t limit_bytes, char **text, size_t *size, struct error *error)
{
    TRY(file_read_all(path, limit_bytes, text, size, error));
    if (strncmp(*text, "\xff\xfe", 2) == 0 || strncmp(*text, "\xfe\xff", 2) == 0)
        return decode_utf16(path, text, size, error);
    if (strncmp(*text, "\xef\xbb\xbf", 3) == 0) {
        *size -= 3;
        memmove(*text, *text + 3, *size + 1);
    }
    return OK;
}
