/* The kernel's one-line files. What is absent reads as empty, for every kernel and driver has other ones. */
#pragma once

#include <limits.h>

#include "io/base.h"

struct sysfs_text {
    char text[PATH_MAX];
};

/* The first line of folder/name, without the spaces around it. */
struct sysfs_text sysfs_line(const char *folder, const char *name);

/* The same for what follows the colon in the first line that starts with `key`, as in /proc/cpuinfo. */
struct sysfs_text sysfs_field(const char *folder, const char *name, const char *key);

/* The number that it starts with, or `absent`. */
double sysfs_number(const char *folder, const char *name, double absent);

/* The path of match number `index` of folder/pattern, with links resolved; empty if there are no more. */
struct sysfs_text sysfs_find(const char *folder, const char *pattern, size_t index);
