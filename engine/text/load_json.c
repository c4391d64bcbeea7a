/* A tokenizer from tokenizer.json. */
#include "engine/text/json_values.h"
#include "engine/text/loaders.h"
#include "engine/text/tokenizer_file.h"

static status check_model(const json_t *model, struct error *error)
{
    if (!json_is_object(model))
        return FAIL(error, "tokenizer.json has no \"model\"." DAMAGED);
    if (json_object_get(model, "type") && !says(model, "type", "BPE"))
        return FAIL(error, "The model in tokenizer.json is \"%.80s\", but only BPE is supported. Choose another model.",
                    text_at(model, "type"));
    static const char *const options[] = {"dropout", "continuing_subword_prefix", "end_of_word_suffix"};
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        const json_t *value = json_object_get(model, options[i]);
        if (json_string_length(value) || json_number_value(value) != 0)
            return FAIL(error, "BPE with %s, as in this tokenizer.json, is not supported. Choose another model.",
                        options[i]);
    }
    if (!json_is_object(json_object_get(model, "vocab")) || !json_is_array(json_object_get(model, "merges")))
        return FAIL(error, "tokenizer.json lacks \"vocab\" or \"merges\"." DAMAGED);
    return OK;
}

static status define_ordinary(struct vocabulary *vocabulary, const struct tokenizer_file *file, struct error *error)
{
    for (const struct listed_token *token = file->tokens; token < file->tokens + file->token_count; token++) {
        if (!vocabulary_is(vocabulary, token->id, TOKEN_UNUSED))
            return FAIL(error, "\"%.*s\" has the id %d, and so has another token." DAMAGED, SPAN_SHOWN(token->spelling),
                        token->id);
        TRY(vocabulary_define(vocabulary, token->id, TOKEN_ORDINARY, token->spelling, error));
    }
    return OK;
}

/* transformers also adds the tokens that only tokenizer_config.json lists. `added` starts empty. */
static status load_tokens(struct tokenizer *tokenizer, enum alphabet alphabet, const struct tokenizer_file *file,
                          const json_t *config, json_t *added, struct error *error)
{
    json_t *listed = json_object_get(file->root, "added_tokens");
    if (!added || (json_is_array(listed) && json_array_extend(added, listed) != 0))
        return FAIL_NO_MEMORY(error);
    size_t count = 0;
    for (size_t i = 0; i < file->token_count; i++)
        TRY(cover_id(file->tokens[i].id, file->tokens[i].spelling, &count, error));
    TRY(added_entries_gather(added, config, &count, error));
    TRY(vocabulary_create(&tokenizer->vocabulary, alphabet, count, error));
    TRY(define_ordinary(&tokenizer->vocabulary, file, error));
    TRY(added_entries_define(added, tokenizer, error));
    return vocabulary_index(&tokenizer->vocabulary, error);
}

static status load_merges(struct tokenizer *tokenizer, const struct tokenizer_file *file, struct error *error)
{
    struct merges *merges = &tokenizer->merges;
    TRY(merges_create(merges, file->merge_count, error));
    for (uint32_t rank = 0; rank < file->merge_count; rank++) {
        struct listed_merge merge = file->merges[rank];
        TRY(merge.right.bytes ? merges_add(merges, &tokenizer->vocabulary, rank, merge.left, merge.right, error)
                              : merges_add_line(merges, &tokenizer->vocabulary, rank, merge.left, error));
    }
    return OK;
}

static void load_options(struct tokenizer *tokenizer, const json_t *model)
{
    struct vocabulary *vocabulary = &tokenizer->vocabulary;
    tokenizer->takes_whole_words = flag_at(model, "ignore_merges");
    tokenizer->unknown_token = tokenizer_token_named(tokenizer, json_object_get(model, "unk_token"));
    tokenizer->fuses_unknown = flag_at(model, "fuse_unk");
    if (vocabulary->alphabet == ALPHABET_CHARACTERS && !flag_at(model, "byte_fallback"))
        memset(vocabulary->byte_tokens, NO_TOKEN, sizeof vocabulary->byte_tokens);
}

static const json_t *find_template(const json_t *processor)
{
    if (says(processor, "type", "TemplateProcessing"))
        return processor;
    const json_t *list = json_object_get(processor, "processors"), *found = NULL;
    for (size_t i = 0; !found && i < json_array_size(list); i++)
        found = find_template(json_array_get(list, i));
    return found;
}

static const json_t *special_at(const json_t *template, size_t place)
{
    return json_object_get(json_array_get(json_object_get(template, "single"), place), "SpecialToken");
}

static status load_first_token(struct tokenizer *tokenizer, const json_t *root, const json_t *config,
                               struct error *error)
{
    const json_t *template = find_template(json_object_get(root, "post_processor"));
    if (special_at(template, 0) && special_at(template, 1))
        return FAIL(error, "The post-processor in tokenizer.json starts a text with several tokens, but only one is "
                           "supported. Use a GGUF file of the model.");
    if (special_at(template, 0))
        return tokenizer_start_with(tokenizer, json_object_get(special_at(template, 0), "id"), error);
    /* gemma is lost without BOS, even where its files leave that to the chat template. */
    bool is_gemma = span_starts_with(span_of(text_at(config, "tokenizer_class")), span_of("GemmaTokenizer"));
    if (is_gemma || (!template && flag_at(config, "add_bos_token")))
        return tokenizer_start_with(tokenizer, json_object_get(config, "bos_token"), error);
    return OK;
}

static status load(struct tokenizer *tokenizer, const struct tokenizer_file *file, const json_t *config,
                   struct error *error)
{
    const json_t *model = json_object_get(file->root, "model");
    enum alphabet alphabet;
    TRY(check_model(model, error));
    TRY(tokenizer_load_json_steps(tokenizer, file->root, &alphabet, error));

    json_t *added = json_array();
    status result = load_tokens(tokenizer, alphabet, file, config, added, error);
    json_decref(added);
    TRY(result);
    TRY(load_merges(tokenizer, file, error));
    load_options(tokenizer, model);
    return load_first_token(tokenizer, file->root, config, error);
}

status tokenizer_load_json(struct tokenizer *tokenizer, const char *path, const json_t *config, struct error *error)
{
    struct tokenizer_file file;
    status result = tokenizer_file_read(path, &file, error);
    if (result == OK)
        result = load(tokenizer, &file, config, error);
    tokenizer_file_free(&file);
    return result;
}
