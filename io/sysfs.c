#include "io/sysfs.h"

#include <ctype.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/plain_locale.h"

struct sysfs_text sysfs_field(const char *folder, const char *name, const char *key)
{
    struct sysfs_text line = {""};
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return line;
    while (fgets(path, sizeof line.text, file)) {
        if (strncmp(path, key, strlen(key)) != 0)
            continue;
        const char *start = path + strlen(key);
        start += strspn(start, *key ? " \t:" : " ");
        size_t length = strlen(start);
        while (length > 0 && isspace((unsigned char)start[length - 1]))
            length--;
        memcpy(line.text, start, length);
        break;
    }
    fclose(file);
    return line;
}

struct sysfs_text sysfs_line(const char *folder, const char *name)
{
    return sysfs_field(folder, name, "");
}

double sysfs_number(const char *folder, const char *name, double absent)
{
    struct sysfs_text line = sysfs_line(folder, name);
    char *end;
    double number = strtod_l(line.text, &end, plain_locale());
    return end > line.text ? number : absent;
}

struct sysfs_text sysfs_find(const char *folder, const char *pattern, size_t index)
{
    struct sysfs_text found = {""};
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, pattern);
    glob_t matches = {0};
    if (glob(path, 0, NULL, &matches) != 0 || index >= matches.gl_pathc ||
        !realpath(matches.gl_pathv[index], found.text))
        found.text[0] = '\0';
    globfree(&matches);
    return found;
}
