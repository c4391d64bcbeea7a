/* Where a model's bytes can be read: its drives, and the copies of each file on them, whole or in part. */
#pragma once

#include "io/arena.h"
#include "io/file_watch.h"
#include "io/profile.h"

/* A set of drives is a mask with a bit for each. */
enum { DRIVE_LIMIT = 16 };

struct mount {
    char *folder; /* the first that was named on this drive */
    uint64_t identity;
    double cap_bytes_per_s; /* 0 if there is none */
    struct drive_profile profile;
    struct drive *drive;
};

/* Bytes `start` to `end` of a model's file lie at `at` in a partial copy. All three are multiples of BLOCK_BYTES. */
struct held_range {
    uint64_t start, end, at;
};

struct copy {
    struct weight_file file;
    uint32_t source; /* which of the model's files */
    uint32_t mount;
    struct held_range *ranges; /* ascending and apart; NULL in a whole copy */
    size_t range_count;
    struct file_watch watch; /* the reader's */
};

/* How long a drive may have reads and answer none. A disk spins up in half of that, and Linux gives a command 30 s
 * before it resets the drive and tries again. */
#define USUAL_PATIENCE_NS UINT64_C(60000000000)

struct storage {
    struct mount mounts[DRIVE_LIMIT];
    uint32_t mount_count;
    bool pins_refused;
    _Atomic uint64_t patience_ns; /* any thread may change it */
    /* Sorted by source, each file's original first. Those of file f run from first_copies[f] to first_copies[f + 1]. */
    struct copy *copies;
    uint32_t *first_copies;
    uint32_t file_count, copy_count;
};

static inline const struct weight_file *storage_original(const struct storage *storage, uint32_t file)
{
    return &storage->copies[storage->first_copies[file]].file;
}

/* The drives that hold all of a range of a file. */
uint32_t storage_holders(const struct storage *storage, uint32_t file, uint64_t offset, uint64_t bytes);

/* The copy on one of those, and where the range starts in it. */
struct copy *storage_locate(const struct storage *storage, uint32_t file, uint64_t offset, uint64_t bytes,
                            uint32_t mount, uint64_t *at);

/* Has a silent drive given up on within moments, for someone who wants to stop. Returns the patience that it had. */
uint64_t storage_lose_patience(struct storage *storage);

/* Registers slabs with every drive's ring. */
struct pinner storage_pinner(struct storage *storage);
