/* Where a model's template and special tokens come from. */
#include "tests/engine/chat/talk.h"
#include "tests/support/tokenizers.h"

static struct error error;

static struct chat *chat_of(struct writer *writer, enum format format, const char *override)
{
    struct checkpoint *checkpoint = NULL;
    struct chat *chat = NULL;
    ASSERT_OK(checkpoint_open(write_tokenizer_model(writer, format).text, &checkpoint, &error));
    ASSERT_OK(chat_open(checkpoint, NULL, override, &chat, &error));
    checkpoint_close(checkpoint);
    return chat;
}

/* `files` holds names and contents in turn, and then NULL. */
static struct chat *folder_chat(const char *const *files)
{
    struct writer *writer = folder_with_tokenizer(NULL);
    for (; *files; files += 2)
        writer_file(writer, files[0], files[1], strlen(files[1]));
    return chat_of(writer, FORMAT_SAFETENSORS, NULL);
}

#define FOLDER(...) folder_chat((const char *const[]){__VA_ARGS__, NULL})
#define CONFIG(members) "tokenizer_config.json", ("{" members "}")

static struct chat *gguf_chat(const char *override)
{
    struct writer *writer = writer_create(FORMAT_GGUF);
    writer_text(writer, "general.architecture", "llama");
    writer_texts(writer, "tokenizer.ggml.tokens", (struct span[]){span_of("<s>"), span_of("</s>")}, 2);
    writer_number(writer, "tokenizer.ggml.bos_token_id", SETTING_COUNT, 0);
    writer_number(writer, "tokenizer.ggml.eos_token_id", SETTING_COUNT, 1);
    writer_text(writer, "tokenizer.chat_template", "{{ bos_token }}plain{{ eos_token }}");
    writer_text(writer, "tokenizer.chat_template.tool_use", "tools");
    return chat_of(writer, FORMAT_GGUF, override);
}

Test(sources, gguf_has_a_template_for_tools_beside_the_plain_one)
{
    expect_text(render_once(gguf_chat(NULL), USER("a"), ""), "<s>plain</s>");
    expect_text(render_once(gguf_chat(NULL), USER("a"), TOOLS), "tools");
}

Test(sources, an_override_saved_on_windows_replaces_both)
{
    static const char utf16[] = "\xff\xfex\0\r\0\n\0y\0\r\0\n\0", marked[] = "\xef\xbb\xbfx\r\ny\r\n";
    expect_text(render_once(gguf_chat(scratch_file("a", utf16, sizeof utf16 - 1).text), USER("a"), TOOLS), "x\ny");
    expect_text(render_once(gguf_chat(scratch_file("b", marked, sizeof marked - 1).text), USER("a"), ""), "x\ny");
}

Test(sources, a_folder_is_searched_in_the_order_of_transformers)
{
    expect_text(render_once(FOLDER(CONFIG("\"chat_template\": \"c\""), "chat_template.jinja", "a"), USER("q"), ""),
                "a");
    expect_text(
        render_once(FOLDER(CONFIG("\"chat_template\": \"c\""), "chat_template.json", "{\"chat_template\": \"b\"}"),
                    USER("q"), ""),
        "b");
    expect_text(
        render_once(
            FOLDER(CONFIG("\"chat_template\": \"{{ bos_token }}{{ eos_token }}{{ pad_token }}\", \"bos_token\": \"B\", "
                          "\"eos_token\": {\"content\": \"E\"}"),
                   "special_tokens_map.json", "{\"pad_token\": \"P\"}"),
            USER("q"), ""),
        "BEP");
}

Test(sources, a_config_may_list_templates_by_name)
{
    static const char *const files[] = {CONFIG("\"chat_template\": [{\"name\": \"tool_use\", \"template\": \"t\"}, "
                                               "{\"name\": \"default\", \"template\": \"d\"}]"),
                                        NULL};
    expect_text(render_once(folder_chat(files), USER("q"), ""), "d");
    expect_text(render_once(folder_chat(files), USER("q"), TOOLS), "t");
}

Test(sources, a_model_without_a_template_is_spoken_to_in_chatml)
{
    struct chat *chat = FOLDER(CONFIG(""));
    cr_expect_null(chat_template_source(chat));
    expect_text(render_once(chat, USER("q"), ""), "<|im_start|>user\nq<|im_end|>\n<|im_start|>assistant\n");
}

Test(sources, a_broken_template_fails_the_conversation_but_only_an_override_the_opening)
{
    struct rendered rendered = render_once(FOLDER("chat_template.jinja", "{% if %}"), USER("q"), "");
    expect_part(rendered, "FAILED: ");
    expect_part(rendered, "--chat-template-file");
    struct chat *chat;
    cr_assert_eq(chat_open(NULL, NULL, scratch_file("broken.jinja", "{% if %}", 8).text, &chat, &error), FAILED);
    ASSERT_SAYS(error.message, "broken.jinja");
    cr_assert_eq(chat_open(NULL, NULL, scratch_file("empty.jinja", "", 0).text, &chat, &error), FAILED);
    ASSERT_SAYS(error.message, "holds no chat template");
}
