/* Says what lies where a repository's file belongs. It changes nothing. */
#pragma once

#include "tools/pull/listing.h"

enum finding_kind {
    FOUND_NOTHING, /* or nothing of worth: a dead link, a pointer, an error page */
    FOUND_BEGUN,   /* a short file, a part, or an empty place in a Hugging Face cache */
    FOUND_OTHER,   /* a file that is not this one */
    FOUND_WHOLE,
};

struct finding {
    enum finding_kind kind;
    uint64_t held_bytes;
    struct file_path path; /* where the bytes are or belong, which a link may lead to */
};

/* A large file of the right size is taken as whole, unless it has holes. Others are checked by their checksum. */
status find_file(const struct remote_file *file, const char *path, struct finding *finding, struct error *error);
