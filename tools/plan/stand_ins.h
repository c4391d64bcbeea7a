/* A temporary folder that looks like a downloaded repository. Its entries are links to sparse files in this process's
 * memory, so no drive needs room for them, and even a killed process leaves nothing that could pass for a model. */
#pragma once

#include "tools/pull/listing.h"

struct stand_in {
    const struct remote_file *file;
    int fd; /* of the file's full size, and zeros until it is written */
};

struct stand_ins {
    struct file_path top;   /* OWNER/NAME lies in it; empty until it is made */
    struct stand_in *items; /* one for each chosen file */
    size_t count;
};

/* Remove them even if this fails. */
status stand_ins_make(struct stand_ins *stand_ins, const struct repository *repository, struct error *error);
void stand_ins_remove(struct stand_ins *stand_ins);

struct file_path stand_in_path(const struct stand_ins *stand_ins, const char *repo, const char *file);
