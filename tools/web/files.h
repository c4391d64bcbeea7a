/* The other files of this folder, which scripts/embed builds into the program. */
#pragma once

#include <stddef.h>

struct web_file {
    const char *name;
    const unsigned char *bytes;
    size_t size;
};

/* The last has no name. */
extern const struct web_file web_files[];
