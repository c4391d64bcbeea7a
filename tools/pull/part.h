/* A file on its way in: NAME.part, locked against other pulls and renamed once it is whole.
 *
 * A short NAME is continued by becoming the part. Only the checksum can tell whether it was the start of this file or
 * something else of the user's, so NAME.part.adopted records its length, and it can be given back as it was. */
#pragma once

#include "engine/format/paths.h"
#include "io/error.h"

struct part {
    const char *name; /* the finished file's path */
    struct file_path path, note_path;
    int fd; /* -1 if another pull finished the file meanwhile */
    uint64_t size;
};

/* `name` must outlive the part. Close it even if this fails. */
status part_open(struct part *part, const char *name, uint64_t full_size, struct error *error);

/* Keeps what has arrived, for the next pull. */
void part_close(struct part *part);

/* What is written leaves the page cache soon after. */
status part_append(struct part *part, const void *bytes, size_t size, struct error *error);

/* Empties the part. An adopted file is set aside. */
status part_discard(struct part *part, struct error *error);

/* Syncs the part and gives it its name. */
status part_finish(struct part *part, struct error *error);
