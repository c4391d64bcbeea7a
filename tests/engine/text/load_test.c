#include <criterion/criterion.h>
#include <stdio.h>

#include "engine/text/buffer.h"
#include "tests/support/tokenizers.h"

/* The first added token of the "gpt-2" case, "<s>". */
#define BOS_ID 456
#define TEXT_OF(value) #value
#define DIGITS_OF(value) TEXT_OF(value)

/* JSON is written here with ' for ". */
static json_t *parsed(const char *text)
{
    char *copy = strdup(text);
    for (char *quote; (quote = strchr(copy, '\''));)
        *quote = '"';
    json_t *value = json_loads(copy, 0, NULL);
    free(copy);
    cr_assert(value, "%s", text);
    return value;
}

static json_t *changed_document(const char *change)
{
    json_t *document = tokenizer_document("gpt-2"), *patch = parsed(change);
    json_object_update_recursive(document, patch);
    json_decref(patch);
    return document;
}

static struct writer *changed_folder(const char *change)
{
    json_t *document = changed_document(change);
    struct writer *writer = folder_with_tokenizer(document);
    json_decref(document);
    return writer;
}

static struct writer *changed_gguf(const char *change, const char *pre)
{
    json_t *document = changed_document(change);
    struct writer *writer = gguf_with_tokenizer(document, pre);
    json_decref(document);
    return writer;
}

static void add_json(struct writer *writer, const char *name, const char *text)
{
    json_t *value = parsed(text);
    char *dumped = json_dumps(value, 0);
    writer_file(writer, name, dumped, strlen(dumped));
    free(dumped);
    json_decref(value);
}

static void expect_refusal(struct writer *writer, enum format format, const char *cause)
{
    struct error error;
    struct tokenizer *tokenizer;
    cr_assert(open_tokenizer_at(write_tokenizer_model(writer, format), &tokenizer, &error) == FAILED, "%s", cause);
    ASSERT_SAYS(error.message, "the tokenizer of model");
    ASSERT_SAYS(error.message, cause);
}

Test(load, tokenizer_json_that_is_unsupported_or_damaged_is_refused_by_name)
{
    static const char *const cases[][2] = {
        {"{'model': {'type': 'Unigram'}}", "\"Unigram\", but only BPE"},
        {"{'model': {'dropout': 0.1}}", "dropout"},
        {"{'model': {'end_of_word_suffix': '</w>'}}", "end_of_word_suffix"},
        {"{'normalizer': {'type': 'NFKC'}}", "\"NFKC\", but only these are supported: NFC,"},
        {"{'normalizer': {'type': 'Replace', 'content': 'x'}}", "Replace step"},
        {"{'pre_tokenizer': {'type': 'Whitespace'}}", "\"Whitespace\", but only these are supported: ByteLevel,"},
        {"{'pre_tokenizer': {'type': 'Split', 'behavior': 'Contiguous'}}", "behavior Isolated"},
        {"{'pre_tokenizer': {'type': 'Sequence', 'pretokenizers': [{'type': 'ByteLevel'}, {'type': 'Digits'}]}}",
         "Digits step in tokenizer.json is supported only before ByteLevel"},
        {"{'normalizer': {'type': 'Prepend', 'prepend': 'x'}}", "Prepend step"},
        {"{'pre_tokenizer': {'type': 'Metaspace', 'replacement': '_'}}", "with the replacement"},
        {"{'pre_tokenizer': {'type': 'Split', 'behavior': 'Isolated'}}", "with a pattern"},
        {"{'pre_tokenizer': null}", "neither of the supported kinds"},
        {"{'added_tokens': [{'id': 500, 'content': 'word', 'single_word': true}]}", "single_word"},
        {"{'model': 3}", "no \"model\""},
        {"{'model': {'vocab': []}}", "lacks \"vocab\""},
        {"{'model': {'vocab': {'zz': -1}}}", "The id of \"zz\""},
        {"{'model': {'vocab': {'zz': 4000000000}}}", "The id of \"zz\""},
        {"{'added_tokens': [{'content': 'zz'}]}", "The id of \"zz\""},
        {"{'model': {'vocab': {'zz': 7}}}", "\"zz\" has the id 7"},
        {"{'model': {'merges': ['q q']}}", "Merge 0, of \"q\" and \"q\""},
        {"{'model': {'merges': [['a', 7]]}}", "Merge 0, of \"a\" and \"\""},
        {"{'model': {'merges': [null]}}", "not a pair"},
        {"{'model': {'merges': [['a', 'b', 'c']]}}", "not a pair"},
        {"{'model': {'vocab': {'zz': 900.5}}}", "The id of \"zz\""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_refusal(changed_folder(cases[i][0]), FORMAT_SAFETENSORS, cases[i][1]);
}

Test(load, a_token_over_the_limit_is_refused_with_the_limit)
{
    char change[4200];
    snprintf(change, sizeof change, "{'added_tokens': [{'id': 500, 'content': '%04097d'}]}", 0);
    expect_refusal(changed_folder(change), FORMAT_SAFETENSORS, "4097 bytes, where at most 4096");
}

static struct writer *folder_with_text(struct span text)
{
    struct writer *writer = folder_with_tokenizer(NULL);
    writer_file(writer, "tokenizer.json", text.bytes, text.size);
    return writer;
}

static const char small_file[] = "{\"pre_tokenizer\": {\"type\": \"ByteLevel\"}, \"x\": [{\"model\": \"}\\\"\"}],\r\n"
                                 " \"model\" : {\"merges\": [[\"\\\"\", \"\\u0120\"] , \"Ġ a\"],\r\n\t\"vocab\": "
                                 "{\"\\\"\": 0, \"Ġ\" : 1 , \"a\":2, \"\\\"Ġ\": 3, \"\\u0120a\": 4}}}";

Test(load, tokenizer_json_that_is_cut_anywhere_says_so)
{
    for (size_t size = 1; size < strlen(small_file); size++) {
        struct error error;
        struct tokenizer *tokenizer;
        struct path path = write_tokenizer_model(folder_with_text((struct span){small_file, size}), FORMAT_SAFETENSORS);
        cr_assert(open_tokenizer_at(path, &tokenizer, &error) == FAILED, "%zu", size);
        ASSERT_SAYS(error.message, "tokenizer.json breaks off");
    }
}

Test(load, damage_within_the_long_lists_is_reported_with_its_line)
{
    for (const char *damage = "\xff\x01\""; *damage; damage++) {
        char text[sizeof small_file];
        strstr(memcpy(text, small_file, sizeof text), "\"a\":2")[1] = *damage;
        expect_refusal(folder_with_text(span_of(text)), FORMAT_SAFETENSORS, "on line 3");
    }
}

Test(load, missing_tokenizer_json_says_what_is_read_and_what_to_get)
{
    struct writer *writer = folder_with_tokenizer(NULL);
    writer_file(writer, "tokenizer.model", "\n\x0e", 2);
    expect_refusal(writer, FORMAT_SAFETENSORS,
                   "has no tokenizer.json, and its tokenizer.model is not read. sluice reads tokenizers from "
                   "tokenizer.json, tiktoken.model and GGUF files. Put");
}

/* Any of `kind` and the counts may be absent or 0. */
static struct writer *bare_gguf(const char *kind, size_t token_count, size_t type_count)
{
    struct writer *writer = writer_create(FORMAT_GGUF);
    writer_text(writer, "general.architecture", "llama");
    if (kind)
        writer_text(writer, "tokenizer.ggml.model", kind);
    if (token_count)
        writer_texts(writer, "tokenizer.ggml.tokens", (struct span[]){{"a", 1}, {"b", 1}}, token_count);
    if (type_count)
        writer_integers(writer, "tokenizer.ggml.token_type", (int32_t[]){1, 1}, type_count);
    return writer;
}

Test(load, gguf_that_is_unsupported_or_damaged_is_refused_by_name)
{
    expect_refusal(changed_gguf("{}", "falcon"), FORMAT_GGUF, "\"falcon\", but only these are supported: dbrx,");
    expect_refusal(changed_gguf("{'model': {'merges': ['q q']}}", "gpt-2"), FORMAT_GGUF, "Merge 0, of \"q\"");
    expect_refusal(bare_gguf(NULL, 0, 0), FORMAT_GGUF, "has none");
    expect_refusal(bare_gguf("bert", 2, 2), FORMAT_GGUF, "\"bert\", but only gpt2");
    expect_refusal(bare_gguf("gpt2", 2, 2), FORMAT_GGUF, "does not say how text is split");
    expect_refusal(bare_gguf("llama", 0, 0), FORMAT_GGUF, "no tokenizer.ggml.tokens");
    expect_refusal(bare_gguf("llama", 2, 1), FORMAT_GGUF, "2 tokens but 1 token types");
    expect_refusal(bare_gguf("llama", 2, 2), FORMAT_GGUF, "2 tokens but 0 scores");

    struct writer *writer = bare_gguf("llama", 2, 2);
    writer_integers(writer, "tokenizer.ggml.scores", (int32_t[]){0, 0}, 2);
    writer_number(writer, "tokenizer.ggml.bos_token_id", SETTING_COUNT, 2);
    expect_refusal(writer, FORMAT_GGUF, "bos_token_id, which names no token");
}

static void expect_ids(struct writer *writer, enum format format, const char *text, unsigned flags, const char *ids)
{
    struct tokenizer *tokenizer = tokenizer_at(write_tokenizer_model(writer, format));
    struct id_line line = ids_of(tokenizer, span_of(text), flags);
    cr_expect(strcmp(line.text, ids) == 0, "\"%s\" is not \"%s\"", line.text, ids);
    tokenizer_close(tokenizer);
}

Test(load, tokenizer_json_may_be_spaced_and_escaped_at_will)
{
    expect_ids(folder_with_text(span_of(small_file)), FORMAT_SAFETENSORS, "\" a", 0, "0 4");
}

Test(load, gemma_starts_with_bos_whatever_its_files_say)
{
    json_t *document = tokenizer_document("gemma-4");
    char bos[16];
    snprintf(bos, sizeof bos, "%d", added_token_id(document, "<s>"));
    struct writer *writer = gguf_with_tokenizer(document, "gemma4");
    writer_number(writer, "tokenizer.ggml.add_bos_token", SETTING_FLAG, false);
    expect_ids(writer, FORMAT_GGUF, "", ENCODE_ADD_BOS, bos);
    writer = folder_with_tokenizer(document);
    add_json(writer, "tokenizer_config.json", "{'tokenizer_class': 'GemmaTokenizer', 'bos_token': '<s>'}");
    expect_ids(writer, FORMAT_SAFETENSORS, "", ENCODE_ADD_BOS, bos);
    json_decref(document);
}

Test(load, gguf_starts_with_bos_by_its_flag_or_else_its_rule)
{
    expect_ids(changed_gguf("{}", "llama-bpe"), FORMAT_GGUF, "", ENCODE_ADD_BOS, DIGITS_OF(BOS_ID));
    expect_ids(changed_gguf("{}", "llama-bpe"), FORMAT_GGUF, "", 0, "");
    expect_ids(changed_gguf("{}", "qwen2"), FORMAT_GGUF, "", ENCODE_ADD_BOS, "");
    for (int adds = 0; adds < 2; adds++) {
        struct writer *writer = changed_gguf("{}", adds ? "qwen2" : "llama-bpe");
        writer_number(writer, "tokenizer.ggml.add_bos_token", SETTING_FLAG, adds);
        expect_ids(writer, FORMAT_GGUF, "", ENCODE_ADD_BOS, adds ? DIGITS_OF(BOS_ID) : "");
    }
}

#define TEMPLATE(items)                                                              \
    "{'post_processor': {'type': 'Sequence', 'processors': [{'type': 'ByteLevel'}, " \
    "{'type': 'TemplateProcessing', 'single': [" items "{'Sequence': {'id': 'A'}}]}]}}"

Test(load, folder_starts_with_bos_by_its_post_processor_or_else_its_configuration)
{
    static const char *const cases[][3] = {
        {TEMPLATE("{'SpecialToken': {'id': '<s>'}},"), "{'add_bos_token': false}", DIGITS_OF(BOS_ID)},
        {TEMPLATE(""), "{'add_bos_token': true, 'bos_token': '<s>'}", ""},
        {"{}", "{'add_bos_token': true, 'bos_token': {'content': '<s>'}}", DIGITS_OF(BOS_ID)},
        {"{}", "{'add_bos_token': true, 'bos_token': null}", ""},
        {"{}", "{'bos_token': '<s>'}", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct writer *writer = changed_folder(cases[i][0]);
        add_json(writer, "tokenizer_config.json", cases[i][1]);
        expect_ids(writer, FORMAT_SAFETENSORS, "", ENCODE_ADD_BOS, cases[i][2]);
    }
}

Test(load, tokens_that_only_the_configuration_lists_are_added)
{
    struct writer *writer = changed_folder("{}");
    add_json(writer, "tokenizer_config.json", "{'added_tokens_decoder': {'900': {'content': '<tool>'}}}");
    expect_ids(writer, FORMAT_SAFETENSORS, "<tool><s>", ENCODE_PARSE_CONTROL, "900 " DIGITS_OF(BOS_ID));
}

Test(load, merges_never_make_a_control_token)
{
    const char *change = "{'model': {'vocab': {'!!!': 900, '!#': 901}, 'merges': ['! #'], 'ignore_merges': true},"
                         " 'added_tokens': [{'id': 901, 'content': '!#', 'special': true}]}";
    expect_ids(changed_folder(change), FORMAT_SAFETENSORS, "!#", 0, "0 2");
    expect_ids(changed_folder(change), FORMAT_SAFETENSORS, "!#!!!", ENCODE_PARSE_CONTROL, "901 900");
}

Test(load, repeated_merge_takes_its_later_rank)
{
    const char *change = "{'model': {'vocab': {'!#': 900, '#$': 901}, 'merges': ['! #', '# $', '! #']}}";
    expect_ids(changed_folder(change), FORMAT_SAFETENSORS, "!#$", 0, "0 901");
}

static void expect_ends(struct writer *writer, enum format format, const int32_t *ends, size_t count)
{
    struct tokenizer *tokenizer = tokenizer_at(write_tokenizer_model(writer, format));
    size_t found = 0;
    for (int32_t token = 0; (uint32_t)token < tokenizer_size(tokenizer); token++)
        if (tokenizer_is_end(tokenizer, token))
            cr_assert(found < count && ends[found++] == token, "%d ends an answer", token);
    cr_assert(found == count);
    tokenizer_close(tokenizer);
}

Test(load, end_tokens_come_from_all_three_configurations)
{
    struct writer *writer = changed_folder("{}");
    writer_number(writer, "eos_token_id", SETTING_COUNT, 5);
    writer_integers(writer, "text_config.eos_token_id", (int32_t[]){6, 7}, 2);
    add_json(writer, "generation_config.json", "{'eos_token_id': [7, 9, -1, 100000]}");
    add_json(writer, "tokenizer_config.json", "{'eos_token': '<s>'}");
    expect_ends(writer, FORMAT_SAFETENSORS, (int32_t[]){5, 6, 7, 9, BOS_ID}, 5);
}

#define CONTROL(content) "{'id': 0, 'content': '" content "', 'special': true}"

Test(load, gguf_end_tokens_come_from_ids_and_known_spellings)
{
    struct writer *writer = changed_gguf(
        "{'added_tokens': [" CONTROL("<s>") "," CONTROL("<|im_end|>") "," CONTROL("<|end|>") "]}", "qwen2");
    writer_number(writer, "tokenizer.ggml.eos_token_id", SETTING_COUNT, 5);
    writer_number(writer, "tokenizer.ggml.eot_token_id", SETTING_COUNT, 7);
    writer_number(writer, "tokenizer.ggml.eom_token_id", SETTING_COUNT, 9);
    expect_ends(writer, FORMAT_GGUF, (int32_t[]){5, 7, 9, BOS_ID + 1, BOS_ID + 2}, 5);
}

/* Adds the tokens of `spellings` to the "gpt-2" case. A * before one says that it ends an answer, a + that it does and
 * is no control token. Returns the number of ends. */
static size_t add_tokens(json_t *document, const char *spellings, int32_t *ends)
{
    json_t *added = json_array();
    size_t count = 0;
    for (int32_t token = BOS_ID; *spellings; token++) {
        size_t skipped = strspn(spellings, "*+"), size = strcspn(spellings, " ");
        if (skipped)
            ends[count++] = token;
        json_array_append_new(added, json_pack("{si ss% sb}", "id", token, "content", spellings + skipped,
                                               size - skipped, "special", *spellings != '+'));
        spellings += size + (spellings[size] == ' ');
    }
    json_object_set_new(document, "added_tokens", added);
    return count;
}

Test(load, each_chat_format_ends_at_its_own_tokens_in_either_file_format)
{
    static const char *const formats[] = {
        "<s> *<|endoftext|> <|im_start|> *<|im_end|> <tool_response>",
        "<s> *<|return|> <|start|> <|end|> *<|call|>",
        "<s> *<eos> <|turn> *<turn|> +<|tool_response> <tool_response|> <tool_call|> </s>",
        "<s> *<|endoftext|> [gMASK] <|system|> *<|user|> <|assistant|> *<|observation|>",
        "<s> *[EOS] *<|im_end|> <|im_user|> <|im_middle|> <|tool_calls_section_end|>",
        "<s> *[EOS] *<|end_of_msg|> <|open|> <|close|> <|sep|>",
        "<s> *<｜end▁of▁sentence｜> <｜User｜> ｜DSML｜",
        "<s> <|message_model|> *<|content_model_end_sampling|> <|end_message|>",
        "<s> <|user|> <|assistant|> *<|end|> <eos>",
    };
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        json_t *document = tokenizer_document("gpt-2");
        int32_t ends[8];
        size_t count = add_tokens(document, formats[i], ends);
        expect_ends(gguf_with_tokenizer(document, "gpt-2"), FORMAT_GGUF, ends, count);
        expect_ends(folder_with_tokenizer(document), FORMAT_SAFETENSORS, ends, count);
        json_decref(document);
    }
}

Test(load, end_of_a_gpt_oss_message_does_not_end_the_answer_even_if_the_file_says_so)
{
    const char *change = "{'added_tokens': [" CONTROL("<s>") "," CONTROL("<|call|>") "," CONTROL("<|end|>") "]}";
    struct writer *writer = changed_gguf(change, "gpt-4o");
    writer_number(writer, "tokenizer.ggml.eot_token_id", SETTING_COUNT, BOS_ID + 2);
    expect_ends(writer, FORMAT_GGUF, (int32_t[]){BOS_ID + 1}, 1);
}
