/* The text functions of sluice.h. */
#include "engine/model.h"
#include "engine/text/chat/chat.h"

sluice_status sluice_tokenize(const sluice_model *model, const char *text, size_t size, unsigned flags,
                              int32_t **tokens, size_t *count, sluice_error *error)
{
    unsigned inner_flags =
        (flags & SLUICE_ADD_BOS ? ENCODE_ADD_BOS : 0) | (flags & SLUICE_PARSE_CONTROL ? ENCODE_PARSE_CONTROL : 0);
    return (sluice_status)tokenizer_encode(model->tokenizer, text, size, inner_flags, tokens, count,
                                           inner_error(error));
}

const char *sluice_token_text(const sluice_model *model, int32_t token, size_t *size)
{
    struct span piece = tokenizer_piece(model->tokenizer, token);
    *size = tokenizer_is_control(model->tokenizer, token) ? 0 : piece.size;
    return *size ? piece.bytes : "";
}

bool sluice_token_is_end(const sluice_model *model, int32_t token)
{
    return tokenizer_is_end(model->tokenizer, token);
}

const char *sluice_chat_template(const sluice_model *model)
{
    return chat_template_source(model->chat);
}
