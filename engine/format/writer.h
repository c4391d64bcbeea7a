/* Writes a new model, as GGUF or as a safetensors folder. Declare its settings and tensors, then finish. */
#pragma once

#include "engine/format/checkpoint.h"

struct writer;

/* Produces `bytes` of tensor number `tensor`, from `offset` on. Both are whole rows, and calls come in file order.
 * A fourth dimension counts as part of the row, which it cuts into blocks. */
typedef status tensor_source(void *context, size_t tensor, uint64_t offset, void *buffer, size_t bytes,
                             struct error *error);

enum setting_kind { SETTING_COUNT, SETTING_REAL, SETTING_FLAG }; /* in GGUF: uint32, float32, bool */

/* NULL if memory is short. The declarations copy their arguments, and leave any failure for writer_finish(). */
struct writer *writer_create(enum format format);
void writer_destroy(struct writer *writer);

/* Keys are as in checkpoint.h. */
void writer_number(struct writer *writer, const char *key, enum setting_kind kind, double value);
void writer_text(struct writer *writer, const char *key, const char *text);
void writer_texts(struct writer *writer, const char *key, const struct span *texts, size_t count);
void writer_integers(struct writer *writer, const char *key, const int32_t *values, size_t count);

/* Tensors are numbered from 0 as declared. `shape` is outermost first. */
void writer_tensor(struct writer *writer, const char *name, enum weight_type type, const uint64_t *shape,
                   uint32_t rank);
/* The same for a part of a quantized weight in safetensors, by its dtype, such as "F8_E4M3". GGUF takes
 * only "I32". */
void writer_part(struct writer *writer, const char *name, const char *dtype, const uint64_t *shape, uint32_t rank);

/* Makes the folder one of colibri's, whose files count from `first_number`; see series.h. Its bytes and their scales
 * are listed with one dimension. Any tensors that are declared from now on go into a file of the indexer's series. */
void writer_as_colibri(struct writer *writer, uint32_t first_number);

/* A further file for a safetensors folder, such as tokenizer.json. */
void writer_file(struct writer *writer, const char *name, const void *bytes, size_t size);

/* Writes the model to `path`, a .gguf file or a folder; several shards get the format's usual names. It checks the free
 * space first, overwrites nothing, leaves nothing behind on failure, and keeps what it writes out of the page cache.
 * With no `source` the tensors are holes in sparse files. */
status writer_finish(struct writer *writer, const char *path, uint32_t shard_count, tensor_source *source,
                     void *context, struct error *error);
