/* A writer's insides: what was declared, and the files that each format makes of it. */
#pragma once

#include <stdio.h>

#include "engine/format/gguf.h"
#include "engine/format/writer.h"

struct draft_setting {
    const char *key;
    enum gguf_kind kind; /* U16, U32, I32, F32, BOOL or TEXT */
    bool is_list;
    size_t count;
    const double *numbers;
    const struct span *texts;
};

/* A head, and then a run of tensors, each padded to the alignment. */
struct draft_file {
    const char *path;
    struct span head;
    size_t first_tensor, end_tensor;
    uint64_t alignment;
};

struct writer {
    enum format format;
    status failure; /* the first, with its message in `error` */
    struct error error;
    struct pool pool;
    struct draft_setting *settings;
    struct tensor *tensors;
    struct draft_file *extras, *files; /* the paths of extras are bare names */
    size_t setting_count, tensor_count, extra_count, file_count;
    bool is_colibri;
    uint32_t first_number;
    size_t sharded_count; /* the tensors after these have a file of their own */
};

/* Prints the head of `file` to memory. Errors of the stream are left to the caller. */
typedef status head_printer(FILE *stream, const struct draft_file *file, const void *context, struct error *error);

/* Adds a file, with a copy of its path and the head that `print` gives it. */
status draft_add_file(struct writer *writer, struct draft_file file, head_printer *print, const void *context,
                      struct error *error);

/* Each adds all the files of a model. Shard `i` has the tensors from `bounds[i]` up to `bounds[i + 1]`. */
status draft_gguf(struct writer *writer, const char *path, const size_t *bounds, uint32_t shard_count,
                  struct error *error);
status draft_safetensors(struct writer *writer, const char *folder, const size_t *bounds, uint32_t shard_count,
                         struct error *error);

/* Puts the files on the drive, as writer_finish() promises. */
status draft_store(const struct writer *writer, tensor_source *source, void *context, struct error *error);
