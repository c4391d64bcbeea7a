#include "tools/pull/files.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/log.h"
#include "io/whole_file.h"

void drop_final_slashes(char *path)
{
    for (size_t length = strlen(path); length > 0 && path[length - 1] == '/';)
        path[--length] = '\0';
}

bool name_matches(const char *path, const char *pattern)
{
    return fnmatch(pattern, path_name(path), FNM_CASEFOLD) == 0;
}

status fail_to_write(const char *path, struct error *error)
{
    if (errno == ENOSPC || errno == EDQUOT)
        return FAIL(error, "The disk filled up while writing %s. Free some space and run the same command to go on.",
                    path);
    if (errno == EFBIG)
        return FAIL(error, "%s is larger than its file system or `ulimit -f` allows. Choose another drive with --to.",
                    path);
    return FAIL(error, "Cannot write %s: %s. Check its permissions, or choose another folder with --to.", path,
                strerror(errno));
}

struct file_path nearest_existing(const char *path)
{
    struct file_path nearest = path_format("%s", path);
    while (!path_exists(nearest.text) && strlen(nearest.text) > 1)
        nearest = path_parent(nearest.text);
    return nearest;
}

status make_parents(const char *path, struct error *error)
{
    struct file_path folder = path_format("%s", path);
    for (char *slash = folder.text; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (mkdir(folder.text, 0777) != 0 && errno != EEXIST)
            return fail_to_write(folder.text, error);
    }
    return OK;
}

status write_small_file(const char *path, const char *text, struct error *error)
{
    errno = file_write(path, text, strlen(text));
    return errno ? fail_to_write(path, error) : OK;
}

bool is_download_litter(const char *path)
{
    static const char *const openings[] = {
        "version https://git-lfs", "<!doctype html",   "<html",           "<?xml", "{\"error\"", "Entry not found",
        "Repository not found",    "Invalid username", "Access to model",
    };
    char head[128] = "";
    struct stat info;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return false;
    bool small = fstat(fd, &info) == 0 && S_ISREG(info.st_mode) && (uint64_t)info.st_size < 4 * MIB &&
                 read(fd, head, sizeof head - 1) >= 0;
    close(fd);
    const char *text = head + strspn(head, " \t\r\n\xef\xbb\xbf");
    for (size_t i = 0; small && i < COUNT_OF(openings); i++)
        if (has_prefix(text, openings[i]))
            return true;
    return small && info.st_size == 0;
}

status set_aside(const char *from, const char *name, struct error *error)
{
    struct file_path aside = path_format("%s.old", name);
    for (unsigned number = 2; path_exists(aside.text); number++)
        aside = path_format("%s.old%u", name, number);
    if (rename(from, aside.text) != 0)
        return fail_to_write(aside.text, error);
    log_line("The earlier %s is kept as %s. Delete it if you do not need it.", path_name(name), aside.text);
    return OK;
}

status make_way(const char *path, struct error *error)
{
    struct stat info;
    if (lstat(path, &info) != 0)
        return OK;
    if (!S_ISLNK(info.st_mode) && !is_download_litter(path))
        return set_aside(path, path, error);
    return unlink(path) == 0 ? OK : fail_to_write(path, error);
}
