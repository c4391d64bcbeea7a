/* Finds the model that a user means by a path or a name. docs/model-files.md lists the forms and the places. */
#pragma once

#include "engine/format/checkpoint.h"
#include "engine/format/paths.h"

/* A file that marks a folder as a copy of a repository's root. Its one line is OWNER/REPO. */
#define SOURCE_FILE_NAME ".sluice-source"

/* Where `sluice pull` keeps models, each under OWNER/REPO. The folder need not exist. */
status models_folder(char *path, size_t capacity, struct error *error);

struct location {
    enum format format;
    struct file_path name;   /* for messages */
    struct file_path folder; /* absolute */
    struct file_path file;   /* a name in it, which need not exist; empty if the folder is the model */
};

status locate(const char *model, struct location *location, struct error *error);
