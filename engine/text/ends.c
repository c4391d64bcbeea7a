/* The tokens that end an answer. GGUF has room for three, and many a file of either format names only the one that the
 * base model had, so those of the chat formats are known by their spellings too. */
#include "engine/text/loaders.h"

static const struct known_end {
    const char *spelling;
    const char *beside; /* if the spelling means an end only in vocabularies that also have this token */
} known_ends[] = {
    {.spelling = "<|endoftext|>"},
    {.spelling = "<|end_of_text|>"},
    {.spelling = "<|im_end|>"}, /* Qwen, Kimi */
    {.spelling = "[EOS]"},
    {.spelling = "[EOT]"},
    {.spelling = "<|end_of_msg|>"},
    {.spelling = "<｜end▁of▁sentence｜>"},          /* DeepSeek */
    {.spelling = "<|content_model_end_sampling|>"}, /* Inkling */
    {.spelling = "<|eot_id|>"},                     /* Llama */
    {.spelling = "<|eom_id|>"},
    {.spelling = "<|eot|>"},
    {.spelling = "<|eom|>"},
    {.spelling = "<|end|>"},    /* Phi */
    {.spelling = "<|return|>"}, /* gpt-oss */
    {.spelling = "<|call|>"},
    {.spelling = "<end_of_turn>"}, /* gemma */
    {.spelling = "<turn|>"},
    {"<|tool_response>", .beside = "<turn|>"},
    {"<eos>", .beside = "<turn|>"},
    {"<|observation|>", .beside = "[gMASK]"}, /* GLM, which ends its turn by starting the next */
    {"<|user|>", .beside = "[gMASK]"},
};

void tokenizer_mark_end(struct tokenizer *tokenizer, double token)
{
    if (token >= 0 && token < tokenizer_size(tokenizer))
        tokenizer->vocabulary.tokens[(uint32_t)token].ends_answer = true;
}

static int32_t spelled(const struct tokenizer *tokenizer, const char *spelling)
{
    return vocabulary_find(&tokenizer->vocabulary, span_of(spelling));
}

static bool has_control(const struct tokenizer *tokenizer, const char *spelling)
{
    return tokenizer_is_control(tokenizer, spelled(tokenizer, spelling));
}

void tokenizer_mark_known_ends(struct tokenizer *tokenizer)
{
    for (const struct known_end *end = known_ends; end < known_ends + COUNT_OF(known_ends); end++)
        if (has_control(tokenizer, end->beside ? end->beside : end->spelling))
            tokenizer_mark_end(tokenizer, spelled(tokenizer, end->spelling));
    /* In gpt-oss's format it ends one message, of the several in an answer. */
    if (has_control(tokenizer, "<|call|>") && has_control(tokenizer, "<|end|>"))
        tokenizer->vocabulary.tokens[spelled(tokenizer, "<|end|>")].ends_answer = false;
}
