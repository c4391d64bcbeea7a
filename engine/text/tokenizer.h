/* Text to token ids and back. An open tokenizer never changes, so any number of threads may use it. */
#pragma once

#include "engine/text/marked_text.h"

struct tokenizer;

enum encode_flags {
    ENCODE_ADD_BOS = 1,       /* start with the model's first token, if the model wants one */
    ENCODE_PARSE_CONTROL = 2, /* spellings of control tokens become those tokens; otherwise they are ordinary text */
};

/* Reads the GGUF metadata, or the files beside safetensors. It keeps nothing of the checkpoint. */
status tokenizer_open(const struct checkpoint *checkpoint, struct tokenizer **tokenizer, struct error *error);
void tokenizer_close(struct tokenizer *tokenizer);

/* `text` may be any bytes; those that are not UTF-8 become byte tokens. The caller frees `*tokens`. */
status tokenizer_encode(const struct tokenizer *tokenizer, const char *text, size_t size, unsigned flags,
                        int32_t **tokens, size_t *count, struct error *error);

/* As with both flags, but a first token that the text spells is not added again, and the tokens that `is_guarded` (a
 * flag for each id) are matched only where none of their bytes is quoted. No token reaches across one of the `cuts`,
 * which are ascending offsets as size_t. */
status tokenizer_encode_marked(const struct tokenizer *tokenizer, const struct marked_text *text,
                               const bool *is_guarded, const struct buffer *cuts, int32_t **tokens, size_t *count,
                               struct error *error);

/* The bytes that a token stands for, which may be part of a character. Empty for an id outside the vocabulary. */
struct span tokenizer_piece(const struct tokenizer *tokenizer, int32_t token);

/* Whether a control or added token has that spelling. */
bool tokenizer_has_special(const struct tokenizer *tokenizer, const char *spelling);

/* One more than the highest id. */
uint32_t tokenizer_size(const struct tokenizer *tokenizer);
bool tokenizer_is_control(const struct tokenizer *tokenizer, int32_t token);
/* Whether it is matched in the text as it stands, like a control token, but is none. */
bool tokenizer_is_added(const struct tokenizer *tokenizer, int32_t token);
/* Whether the token ends an answer. */
bool tokenizer_is_end(const struct tokenizer *tokenizer, int32_t token);
