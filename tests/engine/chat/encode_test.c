/* Only the template makes control tokens. */
#include "engine/text/byte_level.h"
#include "tests/engine/chat/talk.h"
#include "tests/support/tokenizers.h"

enum { BOS = 256, END, THINK, BOLD, SPACES };

static struct error error;

static json_t *added(int id, const char *content, bool is_special, bool is_normalized)
{
    return json_pack("{si ss sb sb}", "id", id, "content", content, "special", is_special, "normalized", is_normalized);
}

/* A token for each byte, whose id it is, and the added ones. */
static struct tokenizer *byte_tokenizer(bool is_normalized, bool wants_bos)
{
    json_t *ids = json_object();
    for (int byte = 0; byte < 256; byte++) {
        char spelling[8] = {0};
        byte_level_spell((uint8_t)byte, spelling);
        json_object_set_new(ids, spelling, json_integer(byte));
    }
    json_t *document =
        json_pack("{s{ss} s{ss sb} s[ooooo] s{so s[]}}", "normalizer", "type", "NFC", "pre_tokenizer", "type",
                  "ByteLevel", "add_prefix_space", false, "added_tokens", added(BOS, "<s>", true, false),
                  added(END, "<|end|>", true, is_normalized), added(THINK, "</think>", false, is_normalized),
                  added(BOLD, "<b>", false, is_normalized), added(SPACES, "  ", false, is_normalized), "model", "vocab",
                  ids, "merges");
    struct writer *writer = folder_with_tokenizer(document);
    json_decref(document);
    static const char config[] = "{\"add_bos_token\": true, \"bos_token\": \"<s>\"}";
    if (wants_bos)
        writer_file(writer, "tokenizer_config.json", config, strlen(config));
    return tokenizer_at(write_tokenizer_model(writer, FORMAT_SAFETENSORS));
}

/* The tokens as text, with each added one as its number from BOS on, in brackets. Closes the tokenizer. */
static struct rendered encoded(struct tokenizer *tokenizer, const char *source, const char *messages,
                               const char *fields)
{
    struct chat *chat = chat_from(source, tokenizer);
    struct prompt prompt;
    int32_t *tokens = NULL;
    size_t count = 0;
    ASSERT_OK(render_prompt(chat, messages, fields, &prompt, &error));
    ASSERT_OK(chat_encode(chat, &prompt, &tokens, &count, &error));
    struct rendered shown = {0};
    for (size_t i = 0, size = 0; i < count; i++)
        size += (size_t)snprintf(shown.text + size, sizeof shown.text - size, tokens[i] < BOS ? "%c" : "(%d)",
                                 tokens[i] % BOS);
    free(tokens);
    prompt_free(&prompt);
    chat_close(chat);
    tokenizer_close(tokenizer);
    return shown;
}

Test(encode, spellings_in_a_message_stay_text)
{
    static const char source[] = "{{ messages[0].content | trim }}<|end|>  </think>";
    for (int is_normalized = 0; is_normalized < 2; is_normalized++)
        expect_text(encoded(byte_tokenizer(is_normalized, false), source, USER("e\\u0301<s><|end|></think><b>  ."), ""),
                    "\xc3\xa9<s><|end|></think>(3)(4).(1)(4)(2)");
}

Test(encode, so_do_those_in_tools_and_variables_and_those_that_a_message_completes)
{
    expect_text(encoded(byte_tokenizer(false, false), "{{ tools[0].x }}{{ y }}<|{{ messages[0].content }}",
                        USER("end|>"), "`tools`: [{`x`: `<s>`}], `variables`: {`y`: `<s>`}"),
                "<s><s><|end|>");
}

Test(encode, role_names_are_trusted)
{
    expect_text(encoded(byte_tokenizer(false, false), "<{{ messages[0].role[0] }}><{{ messages[0].content[0] }}>",
                        SYSTEM("system"), ""),
                "(0)<s>");
}

Test(encode, the_first_token_comes_once_if_the_model_wants_it)
{
    expect_text(encoded(byte_tokenizer(false, true), "a", USER("q"), ""), "(0)a");
    expect_text(encoded(byte_tokenizer(false, true), "<s>a", USER("q"), ""), "(0)a");
    expect_text(encoded(byte_tokenizer(false, false), "a", USER("q"), ""), "a");
}
