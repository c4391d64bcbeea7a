/* A tokenizer from GGUF metadata. */
#include "engine/text/loaders.h"
#include "engine/text/split_rules.h"

#define KEY(name) "tokenizer.ggml." name

/* The values in tokenizer.ggml.token_type. */
enum { GGUF_UNKNOWN = 2, GGUF_CONTROL = 3, GGUF_USER_DEFINED = 4, GGUF_UNUSED = 5 };

static bool flag_or(const struct checkpoint *checkpoint, const char *key, bool otherwise)
{
    double value;
    return checkpoint_number(checkpoint, key, &value) ? value != 0 : otherwise;
}

static int32_t token_at(const struct tokenizer *tokenizer, const struct checkpoint *checkpoint, const char *key)
{
    double id;
    return checkpoint_number(checkpoint, key, &id) && id >= 0 && id < tokenizer_size(tokenizer) ? (int32_t)id
                                                                                                : NO_TOKEN;
}

static enum token_kind kind_of(double type)
{
    if (type == GGUF_CONTROL || type == GGUF_UNKNOWN)
        return TOKEN_CONTROL;
    if (type == GGUF_USER_DEFINED)
        return TOKEN_USER;
    return type == GGUF_UNUSED ? TOKEN_UNUSED : TOKEN_ORDINARY;
}

static status load_tokens(struct tokenizer *tokenizer, const struct checkpoint *checkpoint, enum alphabet alphabet,
                          struct error *error)
{
    size_t count = 0, type_count = 0;
    const struct span *spellings = checkpoint_texts(checkpoint, KEY("tokens"), &count);
    const double *types = checkpoint_numbers(checkpoint, KEY("token_type"), &type_count);
    if (!spellings)
        return FAIL(error, "It has no " KEY("tokens") "." DAMAGED);
    if (types && type_count != count)
        return FAIL(error, "It has %zu tokens but %zu token types." DAMAGED, count, type_count);
    TRY(vocabulary_create(&tokenizer->vocabulary, alphabet, count, error));
    for (int32_t token = 0; (size_t)token < count; token++) {
        enum token_kind kind = types ? kind_of(types[token]) : TOKEN_ORDINARY;
        TRY(vocabulary_define(&tokenizer->vocabulary, token, kind, spellings[token], error));
        struct added_token added = {.text = spellings[token], .token = token, .is_control = kind == TOKEN_CONTROL};
        if (kind == TOKEN_CONTROL || kind == TOKEN_USER)
            TRY(added_tokens_add(&tokenizer->raw_added, added, error));
    }
    return vocabulary_index(&tokenizer->vocabulary, error);
}

static status load_merges(struct tokenizer *tokenizer, const struct checkpoint *checkpoint, struct error *error)
{
    size_t count = 0;
    const struct span *lines = checkpoint_texts(checkpoint, KEY("merges"), &count);
    if (!checkpoint_has(checkpoint, KEY("merges")) || (!lines && count))
        return FAIL(error, "It has no " KEY("merges") "." DAMAGED);
    TRY(merges_create(&tokenizer->merges, count, error));
    for (uint32_t rank = 0; rank < count; rank++)
        TRY(merges_add_line(&tokenizer->merges, &tokenizer->vocabulary, rank, lines[rank], error));
    return OK;
}

static status load_first_token(struct tokenizer *tokenizer, const struct checkpoint *checkpoint, struct error *error)
{
    tokenizer->first_token = token_at(tokenizer, checkpoint, KEY("bos_token_id"));
    if (tokenizer->first_token == NO_TOKEN)
        return FAIL(error, "A text must start with " KEY("bos_token_id") ", which names no token." DAMAGED);
    return OK;
}

static status load_byte_level(struct tokenizer *tokenizer, const struct checkpoint *checkpoint, struct error *error)
{
    const char *name = checkpoint_text(checkpoint, KEY("pre"));
    if (!name)
        return FAIL(error, "It does not say how text is split (" KEY("pre") "), as files from before May 2024 do not. "
                                                                            "Fetch a newer GGUF file of the model.");
    const struct split_rule *rule;
    TRY(split_rule_find(name, &rule, error));
    TRY(split_rule_apply(rule, &tokenizer->splitter, error));
    tokenizer->composes = rule->traits & RULE_NFC;
    tokenizer->takes_whole_words = rule->traits & RULE_WHOLE_WORDS;
    TRY(load_tokens(tokenizer, checkpoint, ALPHABET_BYTES, error));
    TRY(rule->traits & RULE_RANKED ? merges_from_scores(&tokenizer->merges, &tokenizer->vocabulary, NULL, error)
                                   : load_merges(tokenizer, checkpoint, error));
    bool adds_bos = flag_or(checkpoint, KEY("add_bos_token"), rule->traits & RULE_BOS);
    return adds_bos ? load_first_token(tokenizer, checkpoint, error) : OK;
}

static status load_sentencepiece(struct tokenizer *tokenizer, const struct checkpoint *checkpoint, struct error *error)
{
    TRY(load_tokens(tokenizer, checkpoint, ALPHABET_CHARACTERS, error));
    size_t count = 0;
    const double *scores = checkpoint_numbers(checkpoint, KEY("scores"), &count);
    if (!scores || count != tokenizer_size(tokenizer))
        return FAIL(error, "It has %u tokens but %zu scores." DAMAGED, tokenizer_size(tokenizer), count);
    TRY(merges_from_scores(&tokenizer->merges, &tokenizer->vocabulary, scores, error));
    tokenizer->prepends_space = flag_or(checkpoint, KEY("add_space_prefix"), true);
    tokenizer->unknown_token = token_at(tokenizer, checkpoint, KEY("unknown_token_id"));
    tokenizer->fuses_unknown = true;
    return flag_or(checkpoint, KEY("add_bos_token"), true) ? load_first_token(tokenizer, checkpoint, error) : OK;
}

/* gemma is lost without BOS, which its first files did not ask for. */
static status load_gemma(struct tokenizer *tokenizer, const struct checkpoint *checkpoint, struct error *error)
{
    TRY(load_tokens(tokenizer, checkpoint, ALPHABET_CHARACTERS, error));
    TRY(load_merges(tokenizer, checkpoint, error));
    return load_first_token(tokenizer, checkpoint, error);
}

status tokenizer_load_gguf(struct tokenizer *tokenizer, const struct checkpoint *checkpoint, struct error *error)
{
    const char *kind = checkpoint_text(checkpoint, KEY("model"));
    if (!kind)
        return FAIL(error, "The file has none (no " KEY("model") "). Name the GGUF file of a whole language model.");
    if (strcmp(kind, "gpt2") == 0)
        TRY(load_byte_level(tokenizer, checkpoint, error));
    else if (strcmp(kind, "llama") == 0)
        TRY(load_sentencepiece(tokenizer, checkpoint, error));
    else if (strcmp(kind, "gemma4") == 0)
        TRY(load_gemma(tokenizer, checkpoint, error));
    else
        return FAIL(error,
                    "Its kind (" KEY("model") ") is \"%.80s\", but only gpt2 (byte-level BPE), llama (SentencePiece "
                                              "BPE) and gemma4 are supported. Choose another model.",
                    kind);
    tokenizer_mark_end(tokenizer, token_at(tokenizer, checkpoint, KEY("eos_token_id")));
    tokenizer_mark_end(tokenizer, token_at(tokenizer, checkpoint, KEY("eot_token_id")));
    tokenizer_mark_end(tokenizer, token_at(tokenizer, checkpoint, KEY("eom_token_id")));
    return OK;
}
