/* Decides where each chosen file goes among the user's folders, and joins them into one model afterwards. */
#pragma once

#include <sys/types.h>

#include "tools/arguments.h"
#include "tools/pull/finding.h"

struct folder {
    struct file_path path; /* absolute */
    dev_t device;          /* folders on one file system share its space */
    uint64_t free_bytes;
    bool flat; /* it holds the shards of a repository's subfolder directly, so the others join them there */
};

struct placement {
    const struct remote_file *file;
    struct finding at;     /* FOUND_OTHER is the user's edit of a small file, which stays */
    struct file_path blob; /* in a Hugging Face cache, to take in place of a download; empty if there is none */
    enum blob_use { BLOB_COPIED, BLOB_HARD_LINKED, BLOB_POINTED_TO } blob_use;
};

struct placing {
    struct folder *folders;
    struct placement *placements; /* one for each chosen file, the smallest first */
    size_t folder_count, count;
    bool any_drive_will_do; /* the user named no folder, so weights may stay in a cache on another drive */
};

/* On the drive where `folder` is, or would be made. UINT64_MAX if that is not told. */
uint64_t folder_free_bytes(const char *folder);

/* Makes the folders and measures their free space. Free the placing even if this fails. */
status placing_open(struct placing *placing, const struct text_list *folders, struct error *error);
void placing_free(struct placing *placing);

/* Finds what is there and room for the rest. It changes no file. */
status placing_decide(struct placing *placing, const struct repository *repository, struct error *error);

static inline uint64_t placement_missing_bytes(const struct placement *placement)
{
    return placement->at.kind <= FOUND_BEGUN ? placement->file->size - placement->at.held_bytes : 0;
}

/* The file's name in the first folder. */
struct file_path placing_entry(const struct placing *placing, const struct remote_file *file);

/* Once a file is whole: links the first folder to it, if it lies in another. */
status placing_link(const struct placing *placing, const struct placement *placement, struct error *error);
