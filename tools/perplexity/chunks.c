#include "tools/perplexity/chunks.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "engine/model.h"
#include "io/text_file.h"
#include "tools/load.h"

/* Another encoding would give a figure that is plausible and wrong. */
static status check_encoding(const char *name, const char *text, size_t size, struct error *error)
{
    size_t line = text_first_foreign_line(text, size);
    return line ? FAIL(error, "Line %zu of %s is not UTF-8 text. Save it as UTF-8, or name another file.", line, name)
                : OK;
}

static status tokenize(const sluice_model *model, const char *path, struct chunks *chunks, size_t *token_count,
                       struct error *error)
{
    char *text;
    size_t size;
    TRY(read_prompt_text(model, NULL, path, &text, &size, error));
    size -= size > 0 && text[size - 1] == '\n';
    chunks->text_hash = XXH3_64bits(text, size);
    status result = check_encoding(chunks->name, text, size, error);
    if (result == OK)
        result = API(sluice_tokenize(model, text, size, SLUICE_ADD_BOS, &chunks->tokens, token_count, OUTER(error)));
    free(text);
    return result;
}

static status start_each_with_bos(const sluice_model *model, struct chunks *chunks, struct error *error)
{
    int32_t *bos;
    size_t count;
    TRY(API(sluice_tokenize(model, "", 0, SLUICE_ADD_BOS, &bos, &count, OUTER(error))));
    for (size_t c = 0; count > 0 && c < chunks->count; c++)
        chunks->tokens[c * chunks->length] = bos[0];
    free(bos);
    return OK;
}

status chunks_read(const sluice_model *model, const char *path, uint32_t length, uint32_t most_count,
                   struct chunks *chunks, struct error *error)
{
    *chunks = (struct chunks){.name = strcmp(path, "-") == 0 ? "standard input" : path,
                              .vocabulary_size = unpadded_vocabulary_size(&model->blueprint.shape),
                              .length = length};
    size_t token_count;
    TRY(tokenize(model, path, chunks, &token_count, error));
    chunks->count = (uint32_t)MIN(token_count / length, most_count);
    if (chunks->count == 0)
        return FAIL(error,
                    "There are only %zu tokens in %s, and a chunk takes %u. Use a longer text, or a smaller --ctx.",
                    token_count, chunks->name, length);
    size_t kept_count = (size_t)chunks->count * length;
    int32_t *kept = realloc(chunks->tokens, kept_count * sizeof *kept);
    chunks->tokens = kept ? kept : chunks->tokens;
    for (size_t i = 0; i < kept_count; i++)
        if ((uint32_t)chunks->tokens[i] >= chunks->vocabulary_size)
            return FAIL(error, "Token %d is outside the model's vocabulary of %u. Use the tokenizer that came with it.",
                        chunks->tokens[i], chunks->vocabulary_size);
    return start_each_with_bos(model, chunks, error);
}
