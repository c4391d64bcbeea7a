/* What `pull` would have to do for a model. */
#pragma once

#include "engine/format/paths.h"

struct download {
    uint64_t bytes, missing_bytes; /* of all its files; of those that no Hugging Face cache has */
    struct file_path folder;
    uint64_t free_bytes; /* there; UINT64_MAX if that is not told */
    bool has_room;
    struct file_path command;
};
