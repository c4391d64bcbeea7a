/* The tokenizer of a safetensors folder: which of its files holds it, and the end tokens of its configurations. */
#include <malloc.h>

#include "engine/format/debris.h"
#include "engine/format/json.h"
#include "engine/text/loaders.h"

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

static status report_absence(const char *folder, struct error *error)
{
    static const char *const others[] = {"tokenizer.model", "tekken.json"};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (path_exists(path_join(folder, others[i]).text))
            return FAIL(error,
                        "%s has no tokenizer.json, and its %s is not read. sluice reads tokenizers from "
                        "tokenizer.json, tiktoken.model and GGUF files. Put the model's tokenizer.json into that "
                        "folder or, if none is published, fetch a GGUF file of the model.",
                        folder, others[i]);
    struct fault fault;
    fault_set(&fault, CURE_FETCH, "is absent, and a safetensors model needs it, or a tiktoken.model.");
    return fault_report(&fault, path_join(folder, "tokenizer.json").text, error);
}

static status load_vocabulary(struct tokenizer *tokenizer, const char *folder, const json_t *config,
                              struct error *error)
{
    struct file_path json = path_join(folder, "tokenizer.json"), tiktoken = path_join(folder, "tiktoken.model");
    if (was_started(json.text))
        return tokenizer_load_json(tokenizer, json.text, config, error);
    if (was_started(tiktoken.text))
        return tokenizer_load_tiktoken(tokenizer, tiktoken.text, config, error);
    return report_absence(folder, error);
}

status tokenizer_load_folder(struct tokenizer *tokenizer, const struct checkpoint *checkpoint, struct error *error)
{
    json_t *config, *generation_config = NULL;
    status result = json_read_optional(checkpoint->folder, "tokenizer_config.json", &config, error);
    if (result == OK)
        result = json_read_optional(checkpoint->folder, "generation_config.json", &generation_config, error);
    if (result == OK)
        result = load_vocabulary(tokenizer, checkpoint->folder, config, error);
    if (result == OK) {
        mark_json_ends(tokenizer, json_object_get(generation_config, "eos_token_id"));
        mark_config_ends(tokenizer, checkpoint, "eos_token_id");
        mark_config_ends(tokenizer, checkpoint, "text_config.eos_token_id");
        tokenizer_mark_end(tokenizer, tokenizer_token_named(tokenizer, json_object_get(config, "eos_token")));
    }
    json_decref(config);
    json_decref(generation_config);
    /* Reading took tens of megabytes, which would otherwise count against --ram for good. */
    malloc_trim(0);
    return result;
}
