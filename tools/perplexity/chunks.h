/* A text, cut into chunks of tokens as llama.cpp's llama-perplexity cuts it, so that the figures compare. */
#pragma once

#include "engine/sluice.h"
#include "io/error.h"

struct chunks {
    const char *name;   /* of the text, for messages */
    uint64_t text_hash; /* of all of it, however it was saved */
    uint32_t vocabulary_size;
    uint32_t count, length;
    int32_t *tokens; /* count * length; each chunk starts with BOS in place of its own token, if the model wants one */
};

/* Reads the file at `path`, or standard input for "-", and keeps up to `most_count` chunks. The caller frees the
 * tokens, after a failure too. */
status chunks_read(const sluice_model *model, const char *path, uint32_t length, uint32_t most_count,
                   struct chunks *chunks, struct error *error);

/* The tokens at the start of a chunk that are only context, and the others. */
static inline uint32_t chunks_context(const struct chunks *chunks)
{
    return chunks->length / 2 + 1;
}

static inline uint32_t chunks_scored(const struct chunks *chunks)
{
    return chunks->length - chunks_context(chunks);
}

/* The token that is scored after `index` others. */
static inline int32_t chunks_scored_token(const struct chunks *chunks, uint64_t index)
{
    uint32_t scored = chunks_scored(chunks);
    return chunks->tokens[index / scored * chunks->length + chunks_context(chunks) + index % scored];
}
