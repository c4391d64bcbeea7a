/* A model's files as their headers describe them: settings by key and tensors by name, whatever the format.
 * Opening reads no weights. Lookups change nothing, so any thread may make them. */
#pragma once

#include "io/error.h"
#include "kernels/types.h"

enum format { FORMAT_GGUF, FORMAT_SAFETENSORS, FORMAT_COUNT };

enum { TENSOR_RANK_LIMIT = 6 };

struct tensor {
    const char *name;
    enum weight_type type; /* TYPE_COUNT if sluice cannot compute with it */
    const char *type_name; /* known or not: "Q4_K", "IQ2_XS", "F8_E4M3", "type 66" */
    uint32_t rank;
    uint64_t shape[TENSOR_RANK_LIMIT]; /* outermost first, in either format */
    uint32_t file;                     /* index into the checkpoint's files */
    uint64_t offset, bytes;            /* from the start of that file, and checked to lie within it */
};

struct checkpoint_file {
    const char *path;
    uint64_t bytes;
};

struct checkpoint {
    enum format format;
    const char *name;   /* for messages: the file's or folder's own name */
    const char *folder; /* where config.json and tokenizer.json would be */
    const struct checkpoint_file *files;
    size_t file_count;
    const struct tensor *tensors;
    size_t tensor_count;
};

static inline uint64_t checkpoint_bytes(const struct checkpoint *checkpoint)
{
    uint64_t bytes = 0;
    for (size_t f = 0; f < checkpoint->file_count; f++)
        bytes += checkpoint->files[f].bytes;
    return bytes;
}

/* `model` is what a user types: any shard, a folder, or the name of something that a download tool fetched. Absent and
 * short files, and whatever else a failed download leaves, are all reported in one message. */
status checkpoint_open(const char *model, struct checkpoint **checkpoint, struct error *error);
/* The same, but a shard that is not beside the others may lie in one of `folders`, which ends with NULL. */
status checkpoint_open_spread(const char *model, const char *const *folders, struct checkpoint **checkpoint,
                              struct error *error);
/* The same for just those files of colibri's that the others leave out, which hold the MTP head. */
status checkpoint_open_drafts(const char *model, const char *const *folders, struct checkpoint **checkpoint,
                              struct error *error);
struct faults;
/* As checkpoint_open(), and also fills `faults`, which starts zeroed. There are none if no files were found. */
status checkpoint_examine(const char *model, struct checkpoint **checkpoint, struct faults *faults,
                          struct error *error);
void checkpoint_close(struct checkpoint *checkpoint);

/* NULL if there is none. */
const struct tensor *checkpoint_tensor(const struct checkpoint *checkpoint, const char *name);

/* Frees the tensors and their names, which take 100 MB in the largest models. No other thread may be using them. */
void checkpoint_forget_tensors(struct checkpoint *checkpoint);

/* Settings. In GGUF a key is the whole metadata key; for safetensors it is a path into config.json, such as
 * "rope_parameters.rope_theta", and ModelOpt's hf_quant_config.json lies under "hf_quant_config". Each lookup returns
 * false or NULL if the key is absent, null or of another kind. */

/* Whether there is a value of any kind but null. */
bool checkpoint_has(const struct checkpoint *checkpoint, const char *key);
/* Booleans count as 0 and 1. */
bool checkpoint_number(const struct checkpoint *checkpoint, const char *key, double *value);
const char *checkpoint_text(const struct checkpoint *checkpoint, const char *key);
/* The names of an object's members in turn, with a `*cursor` that starts at 0; NULL after the last. */
const char *checkpoint_member(const struct checkpoint *checkpoint, const char *key, size_t *cursor);

/* Bytes that need not be UTF-8 and have no NUL after them. */
struct span {
    const char *bytes;
    size_t size;
};

/* Lists. They last as long as the checkpoint. */
const struct span *checkpoint_texts(const struct checkpoint *checkpoint, const char *key, size_t *count);
const double *checkpoint_numbers(const struct checkpoint *checkpoint, const char *key, size_t *count);
