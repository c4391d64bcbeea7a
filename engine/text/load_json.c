/* A tokenizer from tokenizer.json and the configurations beside it. */
#include <errno.h>
#include <limits.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "engine/format/faults.h"
#include "engine/format/json.h"
#include "engine/text/parts.h"

/* The last two are NULL where the folder lacks them. */
struct documents {
    json_t *tokenizer, *tokenizer_config, *generation_config;
};

static struct span span_of_json(const json_t *text)
{
    return json_is_string(text) ? (struct span){json_string_value(text), json_string_length(text)} : span_of("");
}

static bool flag_at(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

static bool has_type(const json_t *object, const char *type)
{
    return strcmp(span_of_json(json_object_get(object, "type")).bytes, type) == 0;
}

/* A token is named by a text, or by an object that holds one. */
static int32_t token_named(const struct tokenizer *tokenizer, const json_t *name)
{
    return vocabulary_find(&tokenizer->vocabulary,
                           span_of_json(json_is_object(name) ? json_object_get(name, "content") : name));
}

static status check_model(const json_t *model, struct error *error)
{
    if (!json_is_object(model))
        return FAIL(error, "tokenizer.json has no \"model\"." DAMAGED);
    if (json_object_get(model, "type") && !has_type(model, "BPE"))
        return FAIL(error, "The model in tokenizer.json is \"%.80s\", but only BPE is supported. Choose another model.",
                    span_of_json(json_object_get(model, "type")).bytes);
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

/* transformers also adds the tokens that only tokenizer_config.json lists. This puts them with the others. */
static status gather_added(const struct documents *documents, json_t *added, struct error *error)
{
    json_t *listed = json_object_get(documents->tokenizer, "added_tokens"), *entry;
    if (json_is_array(listed) && json_array_extend(added, listed) != 0)
        return FAIL_NO_MEMORY(error);
    const char *key;
    json_object_foreach (json_object_get(documents->tokenizer_config, "added_tokens_decoder"), key, entry) {
        char *end;
        long long id = strtoll(key, &end, 10);
        if (end == key || *end || !json_is_object(entry))
            return FAIL(error, "\"%.80s\" under added_tokens_decoder in tokenizer_config.json is no token." DAMAGED,
                        key);
        if (json_object_set_new(entry, "id", json_integer(id)) != 0 || json_array_append(added, entry) != 0)
            return FAIL_NO_MEMORY(error);
    }
    return OK;
}

static status cover_id(const json_t *id, struct span spelling, size_t *count, struct error *error)
{
    json_int_t value = json_integer_value(id);
    if (!json_is_integer(id) || value < 0 || value >= TOKEN_COUNT_LIMIT)
        return FAIL(error, "The id of \"%.*s\" is not a number from 0 to %d." DAMAGED, SPAN_SHOWN(spelling),
                    TOKEN_COUNT_LIMIT - 1);
    *count = MAX(*count, (size_t)value + 1);
    return OK;
}

static status count_ids(json_t *vocab, const json_t *added, size_t *count, struct error *error)
{
    const char *spelling;
    json_t *value;
    size_t i;
    json_object_foreach (vocab, spelling, value)
        TRY(cover_id(value, span_of(spelling), count, error));
    json_array_foreach (added, i, value)
        TRY(cover_id(json_object_get(value, "id"), span_of_json(json_object_get(value, "content")), count, error));
    return OK;
}

static status define_ordinary(struct vocabulary *vocabulary, json_t *vocab, struct error *error)
{
    for (void *at = json_object_iter(vocab); at; at = json_object_iter_next(vocab, at)) {
        int32_t token = (int32_t)json_integer_value(json_object_iter_value(at));
        struct span spelling = {json_object_iter_key(at), json_object_iter_key_len(at)};
        if (!vocabulary_is(vocabulary, token, TOKEN_UNUSED))
            return FAIL(error, "\"%.*s\" has the id %d, and so has another token." DAMAGED, SPAN_SHOWN(spelling),
                        token);
        TRY(vocabulary_define(vocabulary, token, TOKEN_ORDINARY, spelling, error));
    }
    return OK;
}

/* The first entry for an id counts. */
static status define_added(struct tokenizer *tokenizer, const json_t *entry, struct error *error)
{
    struct vocabulary *vocabulary = &tokenizer->vocabulary;
    struct added_token added = {
        .text = span_of_json(json_object_get(entry, "content")),
        .token = (int32_t)json_integer_value(json_object_get(entry, "id")),
        .is_control = flag_at(entry, "special"),
        .strips_left = flag_at(entry, "lstrip"),
        .strips_right = flag_at(entry, "rstrip"),
    };
    if (vocabulary_is(vocabulary, added.token, TOKEN_CONTROL) || vocabulary_is(vocabulary, added.token, TOKEN_USER))
        return OK;
    if (flag_at(entry, "single_word"))
        return FAIL(error,
                    "The added token \"%.*s\" is single_word, which is not supported. Use a GGUF file of the model.",
                    SPAN_SHOWN(added.text));
    TRY(vocabulary_define(vocabulary, added.token, added.is_control ? TOKEN_CONTROL : TOKEN_USER, added.text, error));
    if (!flag_at(entry, "normalized"))
        return added_tokens_add(&tokenizer->raw_added, added, error);
    struct buffer normalized = {0};
    status result = tokenizer_normalize(tokenizer, added.text, &normalized, error);
    added.text = buffer_span(&normalized);
    if (result == OK)
        result = added_tokens_add(&tokenizer->normalized_added, added, error);
    free(normalized.bytes);
    return result;
}

static status load_tokens(struct tokenizer *tokenizer, enum alphabet alphabet, json_t *vocab, const json_t *added,
                          struct error *error)
{
    size_t count = 0;
    TRY(count_ids(vocab, added, &count, error));
    TRY(vocabulary_create(&tokenizer->vocabulary, alphabet, count, error));
    TRY(define_ordinary(&tokenizer->vocabulary, vocab, error));
    for (size_t i = 0; i < json_array_size(added); i++)
        TRY(define_added(tokenizer, json_array_get(added, i), error));
    return vocabulary_index(&tokenizer->vocabulary, error);
}

static status load_merges(struct tokenizer *tokenizer, const json_t *list, struct error *error)
{
    struct merges *merges = &tokenizer->merges;
    TRY(merges_create(merges, json_array_size(list), error));
    for (uint32_t rank = 0; rank < json_array_size(list); rank++) {
        const json_t *merge = json_array_get(list, rank);
        if (json_array_size(merge) == 2)
            TRY(merges_add(merges, &tokenizer->vocabulary, rank, span_of_json(json_array_get(merge, 0)),
                           span_of_json(json_array_get(merge, 1)), error));
        else
            TRY(merges_add_line(merges, &tokenizer->vocabulary, rank, span_of_json(merge), error));
    }
    return OK;
}

static void load_options(struct tokenizer *tokenizer, const json_t *model)
{
    struct vocabulary *vocabulary = &tokenizer->vocabulary;
    tokenizer->takes_whole_words = flag_at(model, "ignore_merges");
    tokenizer->unknown_token = token_named(tokenizer, json_object_get(model, "unk_token"));
    tokenizer->fuses_unknown = flag_at(model, "fuse_unk");
    if (vocabulary->alphabet == ALPHABET_CHARACTERS && !flag_at(model, "byte_fallback"))
        memset(vocabulary->byte_tokens, NO_TOKEN, sizeof vocabulary->byte_tokens);
}

static const json_t *find_template(const json_t *processor)
{
    if (has_type(processor, "TemplateProcessing"))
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

static status load_first_token(struct tokenizer *tokenizer, const struct documents *documents, struct error *error)
{
    const json_t *template = find_template(json_object_get(documents->tokenizer, "post_processor"));
    const json_t *name;
    if (template && special_at(template, 0))
        name = json_object_get(special_at(template, 0), "id");
    else if (!template && flag_at(documents->tokenizer_config, "add_bos_token"))
        name = json_object_get(documents->tokenizer_config, "bos_token");
    else
        return OK;
    if (special_at(template, 1))
        return FAIL(error, "The post-processor in tokenizer.json starts a text with several tokens, but only one is "
                           "supported. Use a GGUF file of the model.");
    tokenizer->first_token = token_named(tokenizer, name);
    if (tokenizer->first_token == NO_TOKEN && name && !json_is_null(name))
        return FAIL(error, "The token that must start a text is not in the vocabulary." DAMAGED);
    return OK;
}

static void mark_json_ends(struct tokenizer *tokenizer, const json_t *ids)
{
    if (json_is_number(ids))
        tokenizer_mark_end(tokenizer, json_number_value(ids));
    for (size_t i = 0; i < json_array_size(ids); i++)
        mark_json_ends(tokenizer, json_array_get(ids, i));
}

static void mark_config_ends(struct tokenizer *tokenizer, const struct checkpoint *checkpoint, const char *key)
{
    double id;
    if (checkpoint_number(checkpoint, key, &id))
        tokenizer_mark_end(tokenizer, id);
    size_t count = 0;
    const double *ids = checkpoint_numbers(checkpoint, key, &count);
    for (size_t i = 0; ids && i < count; i++)
        tokenizer_mark_end(tokenizer, ids[i]);
}

static status load(struct tokenizer *tokenizer, const struct checkpoint *checkpoint, const struct documents *documents,
                   struct error *error)
{
    const json_t *model = json_object_get(documents->tokenizer, "model");
    enum alphabet alphabet;
    TRY(check_model(model, error));
    TRY(tokenizer_load_json_steps(tokenizer, documents->tokenizer, &alphabet, error));

    json_t *added = json_array();
    status result = added ? gather_added(documents, added, error) : FAIL_NO_MEMORY(error);
    if (result == OK)
        result = load_tokens(tokenizer, alphabet, json_object_get(model, "vocab"), added, error);
    json_decref(added);
    TRY(result);
    TRY(load_merges(tokenizer, json_object_get(model, "merges"), error));
    load_options(tokenizer, model);

    mark_json_ends(tokenizer, json_object_get(documents->generation_config, "eos_token_id"));
    mark_config_ends(tokenizer, checkpoint, "eos_token_id");
    mark_config_ends(tokenizer, checkpoint, "text_config.eos_token_id");
    tokenizer_mark_end(tokenizer, token_named(tokenizer, json_object_get(documents->tokenizer_config, "eos_token")));
    return load_first_token(tokenizer, documents, error);
}

struct file_path {
    char text[PATH_MAX];
};

/* A link that leads nowhere counts as there, so that reading it tells what happened. */
static bool locate(const struct checkpoint *checkpoint, const char *name, struct file_path *path)
{
    struct stat facts;
    snprintf(path->text, sizeof path->text, "%s/%s", checkpoint->folder, name);
    return lstat(path->text, &facts) == 0 || errno != ENOENT;
}

static status read_if_there(const struct checkpoint *checkpoint, const char *name, json_t **root, struct error *error)
{
    struct file_path path;
    return locate(checkpoint, name, &path) ? json_read(path.text, root, error) : OK;
}

static status report_absence(const struct checkpoint *checkpoint, struct error *error)
{
    static const char *const others[] = {"tiktoken.model", "tokenizer.model", "tekken.json", "vocab.json"};
    struct file_path path;
    size_t other_count = 0;
    error_set(error, "%s has no tokenizer.json", checkpoint->folder);
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        if (locate(checkpoint, others[i], &path)) {
            error_append(error, ", and its %s is not read", others[i]);
            other_count += strcmp(others[i], "vocab.json") != 0; /* that one mostly comes with a tokenizer.json */
        }
    }
    if (other_count == 0) {
        struct fault fault;
        fault_set(&fault, CURE_FETCH, "is absent, and sluice needs it for a safetensors model.");
        locate(checkpoint, "tokenizer.json", &path);
        return fault_report(&fault, path.text, error);
    }
    error_append(error, ". sluice reads tokenizers from tokenizer.json and from GGUF files. Put the model's "
                        "tokenizer.json into that folder or, if none is published, fetch a GGUF file of the model.");
    return FAILED;
}

static status read_documents(const struct checkpoint *checkpoint, struct documents *documents, struct error *error)
{
    TRY(read_if_there(checkpoint, "tokenizer.json", &documents->tokenizer, error));
    if (!documents->tokenizer)
        return report_absence(checkpoint, error);
    TRY(read_if_there(checkpoint, "tokenizer_config.json", &documents->tokenizer_config, error));
    return read_if_there(checkpoint, "generation_config.json", &documents->generation_config, error);
}

status tokenizer_load_json(struct tokenizer *tokenizer, const struct checkpoint *checkpoint, struct error *error)
{
    struct documents documents = {0};
    status result = read_documents(checkpoint, &documents, error);
    if (result == OK)
        result = load(tokenizer, checkpoint, &documents, error);
    json_decref(documents.tokenizer);
    json_decref(documents.tokenizer_config);
    json_decref(documents.generation_config);
    /* The tree was tens of megabytes in small blocks, which would otherwise count against --ram for good. */
    malloc_trim(0);
    return result;
}
