#include "io/mounts.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Takes the next field, in which the kernel wrote spaces and the like in octal: "\040". */
static void take_field(char **rest, char *field, size_t capacity)
{
    const char *from = *rest ? strsep(rest, " \n") : "";
    size_t length = 0;
    while (*from && length + 1 < capacity) {
        bool escaped = *from == '\\' && strspn(from + 1, "01234567") >= 3;
        field[length++] = (char)(escaped ? (from[1] - '0') * 64 + (from[2] - '0') * 8 + (from[3] - '0') : *from);
        from += escaped ? 4 : 1;
    }
    field[length] = '\0';
}

/* id parent major:minor root point options [tags] - type source options */
static void parse_line(char *line, struct mount *mount)
{
    char *tail = strstr(line, " - ");
    tail = tail ? tail + 3 : NULL;
    strsep(&line, " ");
    strsep(&line, " ");
    take_field(&line, mount->device, sizeof mount->device);
    strsep(&line, " ");
    take_field(&line, mount->point, sizeof mount->point);
    take_field(&tail, mount->type, sizeof mount->type);
    take_field(&tail, mount->source, sizeof mount->source);
    take_field(&tail, mount->options, sizeof mount->options);
}

bool mount_find(const char *root, const char *path, struct mount *mount)
{
    char table[PATH_MAX], real[PATH_MAX], *line = NULL;
    snprintf(table, sizeof table, "%s/proc/self/mountinfo", root);
    FILE *file = realpath(path, real) ? fopen(table, "re") : NULL;
    if (!file)
        return false;
    size_t longest = 0;
    for (size_t capacity = 0; getline(&line, &capacity, file) > 0;) {
        struct mount candidate;
        parse_line(line, &candidate);
        size_t length = strlen(candidate.point);
        if (length >= longest && strncmp(real, candidate.point, length) == 0 &&
            (length == 1 || real[length] == '/' || real[length] == '\0')) {
            *mount = candidate;
            longest = length;
        }
    }
    free(line);
    fclose(file);
    return longest > 0;
}

const char *mount_option(const struct mount *mount, const char *prefix, int *length)
{
    for (const char *option = mount->options; *option; option += *length + (option[*length] == ',')) {
        *length = (int)strcspn(option, ",");
        if (strncmp(option, prefix, strlen(prefix)) == 0)
            return option;
    }
    return NULL;
}
