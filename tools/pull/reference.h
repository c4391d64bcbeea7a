/* What the user asked to pull. */
#pragma once

#include "engine/format/paths.h"
#include "io/error.h"

struct reference {
    char repo[256];        /* OWNER/NAME, safe in a path and in an address */
    struct file_path file; /* empty if none was named */
};

/* Reads OWNER/NAME[:FILE], or the address of a repository, folder or file on huggingface.co. */
status reference_parse(const char *text, struct reference *reference, struct error *error);
