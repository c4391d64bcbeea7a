#include "engine/format/paths.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/text_file.h"

struct file_path path_format(const char *format, ...)
{
    struct file_path path;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path.text, sizeof path.text, format, arguments);
    va_end(arguments);
    return path;
}

struct file_path path_join(const char *folder, const char *name)
{
    return path_format("%s%s%s", folder, has_suffix(folder, "/") ? "" : "/", name);
}

struct file_path path_parent(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? path_format("%.*s", MAX(1, (int)(slash - path)), path) : path_format(".");
}

struct file_path path_absolute(const char *path)
{
    struct file_path whole = {"/"}, rest = path_format("%s", path), resolved;
    if (path[0] != '/' && !getcwd(whole.text, sizeof whole.text))
        return rest;
    char *state;
    for (char *part = strtok_r(rest.text, "/", &state); part; part = strtok_r(NULL, "/", &state)) {
        if (strcmp(part, ".") != 0)
            whole = path_join(whole.text, part);
        /* Only the kernel knows where ".." leads from behind a link. */
        if (strcmp(part, "..") == 0 && realpath(whole.text, resolved.text))
            whole = resolved;
    }
    return whole;
}

struct file_path path_expand(const char *path)
{
    const char *home = getenv("HOME");
    bool is_short = home && path[0] == '~' && (path[1] == '/' || !path[1]);
    return path_format("%s%s", is_short ? home : "", path + is_short);
}

struct file_path path_quote(const char *path)
{
    static const char apostrophe[] = "'\\''";
    const char *at = path;
    while (*at && (isalnum((unsigned char)*at) || strchr("-_./:+,@=", *at)))
        at++;
    if (!*at)
        return path_format("%s", path);
    struct file_path quoted = {"'"};
    char *to = quoted.text + 1;
    for (at = path; *at && to < quoted.text + PATH_MAX - sizeof apostrophe; at++)
        to = *at == '\'' ? stpcpy(to, apostrophe) : mempcpy(to, at, 1);
    *to = '\'';
    return quoted;
}

const char *path_below(const char *path, const char *folder)
{
    size_t length = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    if (strncmp(path, folder, length) != 0 || (path[length] && path[length] != '/'))
        return NULL;
    return path + length + (path[length] == '/');
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash && slash[1] ? slash + 1 : path;
}

bool path_exists(const char *path)
{
    struct stat facts;
    return lstat(path, &facts) == 0;
}

bool path_is_folder(const char *path)
{
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
}

bool path_leads_back(const char *path)
{
    struct file_path target, folder;
    return readlink(path, target.text, 1) > 0 && realpath(path, target.text) &&
           realpath(path_parent(path).text, folder.text) && path_below(folder.text, target.text);
}

struct file_path first_line_of(const char *path)
{
    struct stat facts;
    struct error ignored;
    char *text;
    size_t size;
    if (stat(path, &facts) != 0 || !S_ISREG(facts.st_mode) ||
        file_read_text(path, PATH_MAX, &text, &size, &ignored) != OK)
        return (struct file_path){""};
    for (size = strcspn(text, "\r\n"); size > 0 && isspace((unsigned char)text[size - 1]);)
        size--;
    struct file_path line = path_format("%.*s", (int)size, text);
    free(text);
    return line;
}

bool has_prefix(const char *text, const char *prefix)
{
    return strncasecmp(text, prefix, strlen(prefix)) == 0;
}

bool has_suffix(const char *text, const char *suffix)
{
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && strcasecmp(text + length - suffix_length, suffix) == 0;
}

bool is_gguf_model(const char *path)
{
    static const char *const others[] = {"*mmproj*", "imatrix*", "*[-_.]imatrix.gguf", "mtp-*",
                                         "eagle3-*", "dflash-*", "dflash[0-9]-*"};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (fnmatch(others[i], path_name(path), FNM_CASEFOLD) == 0)
            return false;
    return has_suffix(path, ".gguf");
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

struct listing listing_read(const char *folder)
{
    struct dirent **entries;
    int count = scandir(folder, &entries, is_visible, versionsort);
    return count < 0 ? (struct listing){0} : (struct listing){entries, (size_t)count};
}

void listing_release(struct listing *listing)
{
    for (size_t i = 0; i < listing->count; i++)
        free(listing->entries[i]);
    free(listing->entries);
    *listing = (struct listing){0};
}

bool shard_name_parse(const char *path, struct shard_name *name)
{
    const char *base = path_name(path), *ending = NULL;
    for (const char *at = base; (at = strcasestr(at, "-of-")); at++)
        ending = at;
    if (!ending || !isdigit((unsigned char)ending[strlen("-of-")]))
        return false;
    const char *digits = ending;
    while (digits > base && isdigit((unsigned char)digits[-1]))
        digits--;
    char *extension;
    unsigned long number = strtoul(digits, NULL, 10), count = strtoul(ending + strlen("-of-"), &extension, 10);
    if (digits == ending || *extension != '.' || count == 0 || count > SHARD_LIMIT || number > count)
        return false;
    int digit_count = *digits == '0' ? (int)(ending - digits) : 1;
    *name = (struct shard_name){path, (int)(digits - path), digit_count, ending, (uint32_t)number, (uint32_t)count};
    return true;
}

struct file_path shard_path(const struct shard_name *name, uint32_t number)
{
    return path_format("%.*s%0*u%s", name->stem_length, name->path, name->digit_count, number, name->ending);
}

struct file_path first_shard_path(const char *path)
{
    struct shard_name name;
    return shard_name_parse(path, &name) ? shard_path(&name, 1) : path_format("%s", path);
}
