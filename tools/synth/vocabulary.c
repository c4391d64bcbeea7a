#include "tools/synth/vocabulary.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/text/byte_level.h"
#include "tools/synth/chat_template.h"

enum { BYTE_COUNT = 256, LETTER_COUNT = 26, TAG_COUNT = 6, CONTROL_COUNT = 3 };
enum { GGUF_NORMAL = 1, GGUF_CONTROL = 3, GGUF_USER_DEFINED = 4 };

static const char *const tags[TAG_COUNT] = {"<think>",      "</think>",        "<tool_call>",
                                            "</tool_call>", "<tool_response>", "</tool_response>"};
static const char *const control_tokens[CONTROL_COUNT] = {"<|im_start|>", "<|im_end|>", "<|endoftext|>"};

struct spelling {
    char token[20], merge[16]; /* "abc" and "ab c" */
};

struct vocabulary {
    uint32_t size, merge_count;
    struct spelling *spellings;
    struct span *tokens, *merges;
    int32_t *kinds;
};

/* Each stem in turn gets every letter: first the space and the letters, then the tokens that this has made. */
static uint32_t stem_of(uint32_t merge)
{
    uint32_t stem = merge / LETTER_COUNT;
    if (stem > LETTER_COUNT)
        return BYTE_COUNT + stem - (LETTER_COUNT + 1);
    return stem == 0 ? ' ' : 'a' + stem - 1;
}

static void spell_tokens(const struct vocabulary *vocabulary)
{
    uint32_t first_tag = BYTE_COUNT + vocabulary->merge_count, first_control = vocabulary->size - CONTROL_COUNT;
    for (uint32_t id = 0; id < vocabulary->size; id++) {
        struct spelling spelling = {0}, *kept = &vocabulary->spellings[id];
        if (id < BYTE_COUNT) {
            byte_level_spell((uint8_t)id, spelling.token);
        } else if (id < first_tag) {
            uint32_t merge = id - BYTE_COUNT;
            const char *stem = vocabulary->spellings[stem_of(merge)].token;
            snprintf(spelling.token, sizeof spelling.token, "%.12s%c", stem, 'a' + merge % LETTER_COUNT);
            int size = snprintf(spelling.merge, sizeof spelling.merge, "%.12s %c", stem, 'a' + merge % LETTER_COUNT);
            vocabulary->merges[merge] = (struct span){kept->merge, (size_t)size};
        } else {
            snprintf(spelling.token, sizeof spelling.token, "%s",
                     id < first_control ? tags[id - first_tag] : control_tokens[id - first_control]);
        }
        *kept = spelling;
        vocabulary->tokens[id] = (struct span){kept->token, strlen(kept->token)};
        vocabulary->kinds[id] = id < first_tag ? GGUF_NORMAL : id < first_control ? GGUF_USER_DEFINED : GGUF_CONTROL;
    }
}

static void declare_metadata(struct writer *writer, const struct vocabulary *vocabulary)
{
    writer_text(writer, "tokenizer.ggml.model", "gpt2");
    writer_text(writer, "tokenizer.ggml.pre", "gpt-2");
    writer_texts(writer, "tokenizer.ggml.tokens", vocabulary->tokens, vocabulary->size);
    writer_integers(writer, "tokenizer.ggml.token_type", vocabulary->kinds, vocabulary->size);
    writer_texts(writer, "tokenizer.ggml.merges", vocabulary->merges, vocabulary->merge_count);
    writer_number(writer, "tokenizer.ggml.bos_token_id", SETTING_COUNT, vocabulary->size - 1);
    writer_number(writer, "tokenizer.ggml.eos_token_id", SETTING_COUNT, vocabulary->size - 1);
    writer_number(writer, "tokenizer.ggml.add_bos_token", SETTING_FLAG, false);
    writer_text(writer, "tokenizer.chat_template", synth_chat_template);
}

static json_t *byte_level_step(void)
{
    return json_pack("{ss sb sb sb}", "type", "ByteLevel", "add_prefix_space", false, "trim_offsets", true, "use_regex",
                     true);
}

/* NULL if memory is short. */
static json_t *tokenizer_json(const struct vocabulary *vocabulary)
{
    json_t *ids = json_object(), *merges = json_array(), *added = json_array();
    int failed = 0;
    for (uint32_t id = 0; id < vocabulary->size; id++) {
        const struct spelling *spelling = &vocabulary->spellings[id];
        failed |= json_object_set_new(ids, spelling->token, json_integer(id));
        if (spelling->merge[0])
            failed |= json_array_append_new(merges, json_string(spelling->merge));
        if (vocabulary->kinds[id] != GGUF_NORMAL)
            failed |= json_array_append_new(added, json_pack("{si ss sb sb sb sb sb}", "id", (int)id, "content",
                                                             spelling->token, "single_word", false, "lstrip", false,
                                                             "rstrip", false, "normalized", false, "special",
                                                             vocabulary->kinds[id] == GGUF_CONTROL));
    }
    json_t *root = json_pack("{ss so so so s{ss so so}}", "version", "1.0", "added_tokens", added, "pre_tokenizer",
                             byte_level_step(), "decoder", byte_level_step(), "model", "type", "BPE", "vocab", ids,
                             "merges", merges);
    if (!failed)
        return root;
    json_decref(root);
    return NULL;
}

static status declare_files(struct writer *writer, const struct vocabulary *vocabulary, struct error *error)
{
    static const char config[] = "{\"tokenizer_class\": \"PreTrainedTokenizerFast\", \"bos_token\": \"<|endoftext|>\", "
                                 "\"eos_token\": \"<|im_end|>\"}\n";
    json_t *root = tokenizer_json(vocabulary);
    char *text = json_dumps(root, JSON_COMPACT);
    json_decref(root);
    if (!text)
        return FAIL_NO_MEMORY(error);
    writer_file(writer, "tokenizer.json", text, strlen(text));
    free(text);
    writer_file(writer, "tokenizer_config.json", config, strlen(config));
    writer_file(writer, "chat_template.jinja", synth_chat_template, strlen(synth_chat_template));
    writer_number(writer, "bos_token_id", SETTING_COUNT, vocabulary->size - 1);
    writer_number(writer, "eos_token_id", SETTING_COUNT, vocabulary->size - 1);
    return OK;
}

static status declare_vocabulary(struct writer *writer, enum format format, const struct vocabulary *vocabulary,
                                 struct error *error)
{
    if (!vocabulary->spellings || !vocabulary->tokens || !vocabulary->merges || !vocabulary->kinds)
        return FAIL_NO_MEMORY(error);
    spell_tokens(vocabulary);
    if (format == FORMAT_SAFETENSORS)
        return declare_files(writer, vocabulary, error);
    declare_metadata(writer, vocabulary);
    return OK;
}

status vocabulary_declare(struct writer *writer, enum format format, uint32_t size, struct error *error)
{
    if (size < VOCABULARY_LEAST)
        return MISUSE(error, "%u tokens cannot cover every byte. Give --vocab %d or more.", size, VOCABULARY_LEAST);
    struct vocabulary vocabulary = {
        .size = size,
        .merge_count = size - BYTE_COUNT - CONTROL_COUNT - (size >= VOCABULARY_LEAST + TAG_COUNT ? TAG_COUNT : 0),
        .spellings = calloc(size, sizeof(struct spelling)),
        .tokens = calloc(size, sizeof(struct span)),
        .merges = calloc(size, sizeof(struct span)),
        .kinds = calloc(size, sizeof(int32_t)),
    };
    status result = declare_vocabulary(writer, format, &vocabulary, error);
    free(vocabulary.spellings);
    free(vocabulary.tokens);
    free(vocabulary.merges);
    free(vocabulary.kinds);
    return result;
}
