/* The prefixes on disk, in a folder that other models, builds and processes may share. Any thread may call, but only
 * one saves. Trouble is logged. */
#pragma once

#include "engine/prefixes/folder.h"
#include "engine/prefixes/record.h"

/* A waiting request dates the prefix that it will use this far ahead, so that newer ones do not push it out. */
#define CLAIM_NS (UINT64_C(600) * 1000000000)

/* Starts zeroed, but for the first four fields. */
struct shelf {
    struct state_path folder;
    struct series series[CONTENT_COUNT];
    uint64_t limit_bytes;
    uint64_t reserve_bytes; /* of the disk stay free, or a twentieth of it if that is less */

    pthread_mutex_t lock;
    struct tree tree;
    uint64_t listed_ns;     /* the folder's time when the tree was last known to mirror it */
    _Atomic uint64_t bytes; /* of all series */
    int logged_cause;       /* of the latest save's failure */
};

void shelf_open(struct shelf *shelf);
void shelf_close(struct shelf *shelf);

struct shelved {
    size_t length;
    struct key last; /* of the node with the last of those tokens */
    struct token_run sequel;
};

/* Finds the longest start of the tokens that is there, and notes it as used at that time. */
struct shelved shelf_use(struct shelf *shelf, const int32_t *tokens, size_t count, uint64_t used_ns);

/* The same for the last snapshot within the tokens. */
struct snapshot_name shelf_use_snapshot(struct shelf *shelf, const int32_t *tokens, size_t count, uint64_t used_ns);

bool shelf_has(struct shelf *shelf, struct key parent, struct key key);

/* Drops the record if it is damaged. After a failure, `block` may hold anything. */
bool shelf_read(struct shelf *shelf, enum content content, struct key parent, struct key key, uint8_t *block,
                struct passage passage);

/* Saves a record whose parent is there, if need be in place of prefixes that were used before `used_ns`. */
void shelf_save(struct shelf *shelf, enum content content, const struct record *record, const uint8_t *block,
                uint64_t used_ns, struct passage passage);

/* Makes the saves durable, and brings the folder under its limit with all that other processes have added. */
void shelf_tidy(struct shelf *shelf);
