/* What `sluice verify` knows of a model's files. Each file of this folder does one step of it. */
#pragma once

#include <jansson.h>

#include "engine/format/catalog.h"
#include "engine/format/locate.h"
#include "io/drive.h"
#include "io/drive_spec.h"
#include "tools/arguments.h"

#define UNKNOWN_SIZE UINT64_MAX

/* From VERDICT_INCOMPLETE on, the command fails. */
enum verdict {
    VERDICT_OPEN,       /* the file has yet to be read */
    VERDICT_INTACT,     /* it matches its checksum */
    VERDICT_SCANNED,    /* it has none, and looks sound */
    VERDICT_CHANGED,    /* a config or the like that differs, as after an edit */
    VERDICT_INCOMPLETE, /* absent, or good as far as it goes */
    VERDICT_DAMAGED,    /* it must be deleted before it is fetched again */
    VERDICT_UNUSABLE,   /* fetching will not help */
    VERDICT_COUNT,
};

/* Where a checksum came from. */
enum authority { AUTHORITY_NONE, AUTHORITY_BLOB, AUTHORITY_HUB, AUTHORITY_LIST };

struct item {
    const char *path;
    const char *original; /* of a copy in a --drive folder; otherwise NULL */
    uint64_t bytes;       /* or UNKNOWN_SIZE, if it is no readable file */
    bool is_weights;
    const struct tensor *tensors; /* by offset */
    size_t tensor_count;

    enum authority authority;
    char checksum[65];        /* as in tools/pull/listing.h */
    uint64_t published_bytes; /* or UNKNOWN_SIZE */
    const char *hub_path;     /* its path in the repository, or NULL */

    enum verdict verdict;
    bool mismatches;                         /* its header is sound, but it is not the published file */
    char detail[sizeof(struct fault) + 128]; /* ends a sentence that starts with the file's name, or is empty */
};

struct audit {
    struct location location;
    struct drive_spec drives[REPEAT_LIMIT];
    size_t drive_count;
    struct catalog catalog; /* of the files whose headers are sound; its pool holds the items' texts */
    struct item *items;
    size_t count;
    bool out_of_memory;
    struct file_path repo; /* empty if it is unknown */
    bool repo_was_named;
    bool is_renamed; /* another program's store has given the files names of its own */
};

/* The steps, in order. The audit starts zeroed; release it whichever of them fails. */
status audit_list_files(struct audit *audit, const struct arguments *arguments, struct error *error);
status audit_find_checksums(struct audit *audit, const struct arguments *arguments, struct error *error);
status audit_read_files(struct audit *audit, enum io_mode mode, struct error *error);
void audit_print(const struct audit *audit);
json_t *audit_describe(const struct audit *audit);
/* Fails, with the commands that mend the model, unless it is sound. */
status audit_conclude(const struct audit *audit, struct error *error);
void audit_release(struct audit *audit);

/* Sets `repo` and `is_renamed` from the model's place. */
void audit_trace_origin(struct audit *audit);

void item_judge(struct item *item, enum verdict verdict, const char *format, ...) PRINTF_LIKE(3);

static inline bool item_fails(const struct item *item)
{
    return item->verdict >= VERDICT_INCOMPLETE;
}

#define EACH_ITEM(each, audit) \
    for (struct item * (each) = (audit)->items; (each) < (audit)->items + (audit)->count; (each)++)
