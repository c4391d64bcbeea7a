/* The loaders, and what they share. Each fills a tokenizer that has no tokens yet, and its caller names the model in
 * its messages. `config` is the folder's tokenizer_config.json, or NULL if it has none. */
#pragma once

#include <jansson.h>

#include "engine/text/parts.h"

status tokenizer_load_gguf(struct tokenizer *tokenizer, const struct checkpoint *checkpoint, struct error *error);
/* Calls one of the next two, and adds what the configurations say. */
status tokenizer_load_folder(struct tokenizer *tokenizer, const struct checkpoint *checkpoint, struct error *error);
status tokenizer_load_json(struct tokenizer *tokenizer, const char *path, const json_t *config, struct error *error);
status tokenizer_load_tiktoken(struct tokenizer *tokenizer, const char *path, const json_t *config,
                               struct error *error);

/* Reads the normalizer and the pre-tokenizer of a tokenizer.json, which also tell its alphabet. */
status tokenizer_load_json_steps(struct tokenizer *tokenizer, const json_t *root, enum alphabet *alphabet,
                                 struct error *error);

/* ---- Tokens as JSON names them ---- */

/* By a text, or by an object that holds one. NO_TOKEN if there is none. */
int32_t tokenizer_token_named(const struct tokenizer *tokenizer, const json_t *name);

/* Starts each text with that token; with none for a name that is absent or null. */
status tokenizer_start_with(struct tokenizer *tokenizer, const json_t *name, struct error *error);

/* Raises `*count` to make room for `id`, if that is one. */
status cover_id(int64_t id, struct span spelling, size_t *count, struct error *error);

/* Appends to `entries`, a list like the added_tokens of a tokenizer.json, those of the configuration. Then raises
 * `*count` to make room for them all. */
status added_entries_gather(json_t *entries, const json_t *config, size_t *count, struct error *error);

/* Defines their tokens. The first entry for an id counts. */
status added_entries_define(const json_t *entries, struct tokenizer *tokenizer, struct error *error);

/* ---- What ends an answer ---- */

/* Configurations name ids beyond the vocabulary too, which are passed over. */
void tokenizer_mark_end(struct tokenizer *tokenizer, double token);

/* Completes what the files have named with the end tokens of the chat formats that the vocabulary belongs to. */
void tokenizer_mark_known_ends(struct tokenizer *tokenizer);
