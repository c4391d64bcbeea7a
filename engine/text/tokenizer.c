#include "engine/text/tokenizer.h"

#include <stdlib.h>

#include "engine/text/loaders.h"

status tokenizer_open(const struct checkpoint *checkpoint, struct tokenizer **tokenizer, struct error *error)
{
    *tokenizer = NULL;
    struct tokenizer *opened = malloc(sizeof *opened);
    if (!opened)
        return FAIL_NO_MEMORY(error);
    *opened = (struct tokenizer){.first_token = NO_TOKEN, .unknown_token = NO_TOKEN};
    status result = checkpoint->format == FORMAT_GGUF ? tokenizer_load_gguf(opened, checkpoint, error)
                                                      : tokenizer_load_folder(opened, checkpoint, error);
    if (result != OK) {
        tokenizer_close(opened);
        return FAIL(error, "Cannot use the tokenizer of %s. %s", checkpoint->name, error->message);
    }
    tokenizer_mark_known_ends(opened);
    added_tokens_sort(&opened->raw_added);
    added_tokens_sort(&opened->normalized_added);
    *tokenizer = opened;
    return OK;
}

void tokenizer_close(struct tokenizer *tokenizer)
{
    if (!tokenizer)
        return;
    added_tokens_destroy(&tokenizer->raw_added);
    added_tokens_destroy(&tokenizer->normalized_added);
    splitter_destroy(&tokenizer->splitter);
    vocabulary_destroy(&tokenizer->vocabulary);
    merges_destroy(&tokenizer->merges);
    free(tokenizer);
}

struct span tokenizer_piece(const struct tokenizer *tokenizer, int32_t token)
{
    return (uint32_t)token < tokenizer_size(tokenizer) ? vocabulary_piece(&tokenizer->vocabulary, token) : span_of("");
}

bool tokenizer_has_special(const struct tokenizer *tokenizer, const char *spelling)
{
    int32_t token = vocabulary_find(&tokenizer->vocabulary, span_of(spelling));
    return tokenizer_is_control(tokenizer, token) || tokenizer_is_added(tokenizer, token);
}

uint32_t tokenizer_size(const struct tokenizer *tokenizer)
{
    return tokenizer->vocabulary.count;
}

bool tokenizer_is_control(const struct tokenizer *tokenizer, int32_t token)
{
    return vocabulary_is(&tokenizer->vocabulary, token, TOKEN_CONTROL);
}

bool tokenizer_is_added(const struct tokenizer *tokenizer, int32_t token)
{
    return vocabulary_is(&tokenizer->vocabulary, token, TOKEN_USER);
}

bool tokenizer_is_end(const struct tokenizer *tokenizer, int32_t token)
{
    return (uint32_t)token < tokenizer_size(tokenizer) && tokenizer->vocabulary.tokens[token].ends_answer;
}
