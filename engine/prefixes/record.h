/* The file that holds one node's keys and values, or its snapshot; docs/state.md has its layout. They pass by the page
 * cache. */
#pragma once

#include "engine/prefixes/ferry.h"
#include "engine/prefixes/provenance.h"
#include "engine/prefixes/tree.h"

enum { RECORD_HEADER_BYTES = 4096, RECORD_BUFFER_BYTES = 1 << 20 };

enum content { CONTENT_BLOCK, CONTENT_SNAPSHOT, CONTENT_COUNT };

/* What all records of one model, build and content have in common. */
struct series {
    struct provenance provenance;
    uint64_t block_bytes; /* of the payload; a multiple of BLOCK_BYTES */
    enum kv_type kv_type;
    enum content content;
};

struct record {
    struct key parent;
    uint32_t position; /* of its first token */
    struct token_run stretch;
};

/* A worker's way between files and back-end memory. */
struct passage {
    struct ferry *ferry;
    uint8_t *buffer; /* RECORD_BUFFER_BYTES, aligned to BLOCK_BYTES */
};

/* What went wrong, if either is set. */
struct trouble {
    int cause;          /* an errno; ECANCELED if the card failed, which has been logged */
    const char *damage; /* "its checksum is wrong" */
};

static inline bool is_trouble(struct trouble trouble)
{
    return trouble.cause || trouble.damage;
}

/* The parent of the series' first nodes. */
struct key series_root(const struct series *series);

static inline struct key record_key(const struct record *record)
{
    return key_after(record->parent, record->stretch.tokens, record->stretch.count);
}

/* Fills an empty file and syncs it. Returns 0 or a cause. */
int record_write(int fd, const struct series *series, const struct record *record, const uint8_t *block,
                 struct passage passage);

/* Reads just the header of the file that should have that key. */
struct trouble record_peek(int fd, const struct series *series, struct key key, struct record *record);

/* Reads its payload. After trouble, `block` may hold anything. */
struct trouble record_read(int fd, const struct series *series, struct key key, uint8_t *block, struct passage passage);
