/* Models that hold just a tokenizer, made from the cases in tests/engine/text/fixtures. Failures end the test. */
#pragma once

#include <jansson.h>

#include "engine/format/writer.h"
#include "engine/text/tokenizer.h"
#include "tests/support/scratch.h"

/* The caller owns these results. A document is a whole tokenizer.json. */
json_t *text_fixture(const char *file_name);
json_t *tokenizer_document(const char *case_name);

/* A token for each byte, whose id it is, and then one for each of the `spellings`, which NULL ends. */
json_t *byte_document(const char *const *spellings, bool are_control);

/* The id that a document gives to an added token. */
int32_t added_token_id(const json_t *document, const char *content);

/* A folder or GGUF file, to which a test may add settings. The `pre` "default" makes a SentencePiece vocabulary,
 * and "gemma4" one of that kind. */
struct writer *folder_with_tokenizer(const json_t *document);
struct writer *gguf_with_tokenizer(const json_t *document, const char *pre);

/* Finishes and destroys the writer, and returns a path that no earlier call did. */
struct path write_tokenizer_model(struct writer *writer, enum format format);

/* Opens the tokenizer of a model, and closes the checkpoint. */
status open_tokenizer_at(struct path path, struct tokenizer **tokenizer, struct error *error);
struct tokenizer *tokenizer_at(struct path path);

struct id_line {
    char text[4096];
};

/* The ids, with spaces between. */
struct id_line ids_of(const struct tokenizer *tokenizer, struct span text, unsigned flags);
