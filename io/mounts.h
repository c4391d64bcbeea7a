/* The mount that a path lies on. `root` is put before /proc: "" but in tests. */
#pragma once

#include <limits.h>

#include "io/base.h"

struct mount {
    char point[PATH_MAX], source[PATH_MAX];
    char device[24]; /* "259:2" */
    char type[32];   /* "ext4", "fuse.sshfs" */
    char options[PATH_MAX];
};

/* False if the path does not exist or the kernel does not say. */
bool mount_find(const char *root, const char *path, struct mount *mount);

/* The first option that starts with `prefix`, whole; NULL if there is none. It ends at a comma, `*length` bytes on. */
const char *mount_option(const struct mount *mount, const char *prefix, int *length);
