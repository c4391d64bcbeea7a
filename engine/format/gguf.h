/* GGUF, versions 2 and 3: a magic, a version, counts of tensors and settings, the settings, the tensor table, and then
 * the weights from the next multiple of the alignment on. Each shard of a split model is such a file. */
#pragma once

#include "engine/format/catalog.h"

#define GGUF_MAGIC "GGUF"
#define GGUF_ALIGNMENT_KEY "general.alignment"
#define GGUF_SHARD_KEY "split.no" /* counted from 0 */
#define GGUF_SHARD_COUNT_KEY "split.count"
#define GGUF_TENSOR_COUNT_KEY "split.tensors.count"

enum { GGUF_VERSION = 3, GGUF_ALIGNMENT = 32 };

enum { GGUF_TENSOR_I32 = 26 };

enum gguf_kind {
    GGUF_U8,
    GGUF_I8,
    GGUF_U16,
    GGUF_I16,
    GGUF_U32,
    GGUF_I32,
    GGUF_F32,
    GGUF_BOOL,
    GGUF_TEXT,
    GGUF_LIST,
    GGUF_U64,
    GGUF_I64,
    GGUF_F64,
    GGUF_KIND_COUNT
};

/* For texts and lists, the least that they take. */
extern const uint8_t gguf_kind_bytes[GGUF_KIND_COUNT];

/* Reads the model of which `path` is any shard. */
void gguf_read(struct catalog *catalog, const char *path, struct faults *faults);
