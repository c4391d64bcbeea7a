/* The templates that sluice brings for Kimi-K3 and DeepSeek-V4, and how Kimi-K3's tags are tokenized. */
#include "tests/engine/chat/talk.h"
#include "tests/support/tokenizers.h"

#define OPEN(tag) "<|open|>" tag "<|sep|>"
#define CLOSE(tag) "<|close|>" tag "<|sep|>"
#define MESSAGE(attributes, body) OPEN("message " attributes) body CLOSE("message") "<|end_of_msg|>"
#define CUE(tag) OPEN("message role=\"assistant\"") OPEN(tag)
#define OFF "`reasoning`: `none`"

#define THINKER "{`role`: `assistant`, `reasoning_content`: `r`, `content`: `b`},"
#define CALLS_TWO                                                                                           \
    "{`role`: `assistant`, `tool_calls`: [{`id`: `x`, `function`: {`name`: `f`, `arguments`: {`k`: [1]}}}," \
    " {`id`: `y`, `function`: {`name`: `g`}}]},"
#define ANSWERS(id, text) "{`role`: `tool`, `tool_call_id`: `" id "`, `content`: `" text "`},"

static const char *const k3[] = {"<|open|>", "<|close|>", "<|sep|>", "<|end_of_msg|>", "<|media_begin|>", NULL};
static const char *const v4[] = {"<｜User｜>", "<｜Assistant｜>", "｜DSML｜", "<｜latest_reminder｜>", NULL};

static struct error error;

static struct chat *chat_at(struct path path, const struct tokenizer *tokenizer)
{
    struct checkpoint *checkpoint = NULL;
    struct chat *chat = NULL;
    ASSERT_OK(checkpoint_open(path.text, &checkpoint, &error));
    ASSERT_OK(chat_open(checkpoint, tokenizer, NULL, &chat, &error));
    checkpoint_close(checkpoint);
    return chat;
}

/* Takes over the document. `template` may be NULL. */
static struct path model_of(json_t *document, const char *template)
{
    struct writer *writer = folder_with_tokenizer(document);
    json_decref(document);
    if (template)
        writer_file(writer, "chat_template.jinja", template, strlen(template));
    return write_tokenizer_model(writer, FORMAT_SAFETENSORS);
}

static struct rendered say(const char *const *tokens, const char *messages, const char *fields)
{
    return render_once(chat_at(model_of(byte_document(tokens, false), NULL), NULL), messages, fields);
}

Test(built_in, it_takes_all_the_tokens_and_no_template_of_the_models_own)
{
    expect_part(say(k3 + 1, USER("a"), ""), "<|im_start|>user");
    expect_text(render_once(chat_at(model_of(byte_document(k3, true), "own"), NULL), USER("a"), ""), "own");
}

Test(built_in, kimi_k3_keeps_earlier_reasoning_and_is_told_its_effort)
{
    struct rendered rendered = say(k3, SAYS("developer", "s") USER("a") THINKER USER("c"), "`reasoning`: `medium`");
    expect_part(rendered, "`thinking_effort=high`." CLOSE("message") "<|end_of_msg|>" MESSAGE("role=\"system\"", "s"));
    expect_part(rendered,
                MESSAGE("role=\"assistant\"", OPEN("think") "r" CLOSE("think") OPEN("response") "b" CLOSE("response")));
    cr_expect(rendered.is_reasoning);
    expect_part(say(k3, USER("a"), ""), "`thinking_effort=max`");
    expect_text(say(k3, THINKER USER("c"), OFF), MESSAGE("role=\"assistant\"", OPEN("response") "b" CLOSE("response"))
                                                     MESSAGE("role=\"user\"", "c") CUE("response"));
    expect_part(say(k3, USER("a"), "`variables`: {`thinking_effort`: `medium`}"), "must be low, high or max");
}

Test(built_in, kimi_k3_gets_sorted_tools_and_results_in_the_order_of_the_calls)
{
    struct rendered rendered = say(k3, USER("a") CALLS_TWO ANSWERS("y", "2") ANSWERS("x", "1"), TOOLS);
    expect_part(rendered, "```json\n[{\"function\":{\"name\":\"f\"},\"type\":\"function\"}]\n```");
    expect_part(rendered, OPEN("call tool=\"f\" index=\"1\"") OPEN("argument key=\"k\" type=\"array\"") "[1]");
    expect_part(rendered, MESSAGE("role=\"tool\" tool=\"f\" index=\"1\"", "1")
                              MESSAGE("role=\"tool\" tool=\"g\" index=\"2\"", "2"));
    expect_part(say(k3, CALLS_TWO ANSWERS("y", "2"), TOOLS), "role=\"tool\" tool=\"g\" index=\"1\"");
    expect_part(say(k3, USER("a") RESULT("1"), TOOLS), "A tool result follows no call.");
}

Test(built_in, kimi_k3s_attributes_are_escaped)
{
    expect_text(say(k3, "{`role`: `user`, `name`: `\\`&`, `content`: `\\`&`},", OFF),
                MESSAGE("role=\"user\" name=\"&quot;&amp;\"", "\"&") CUE("response"));
}

/* The tokens, with each that is more than a byte in brackets. A quote merges with `_` wherever it can. */
static struct rendered k3_tokens(const char *template, const char *messages)
{
    json_t *document = byte_document(k3, false), *model = json_object_get(document, "model");
    static const char *const merges[][3] = {{"\"", "_", "\"_"}, {"_", "\"", "_\""}, {"=", "\"", "=\""}};
    for (size_t i = 0; i < COUNT_OF(merges); i++) {
        json_object_set_new(json_object_get(model, "vocab"), merges[i][2], json_integer(300 + (json_int_t)i));
        json_array_append_new(json_object_get(model, "merges"), json_pack("[ss]", merges[i][0], merges[i][1]));
    }
    struct path path = model_of(document, template);
    struct tokenizer *tokenizer = tokenizer_at(path);
    struct chat *chat = chat_at(path, tokenizer);
    struct prompt prompt;
    int32_t *tokens = NULL;
    size_t count = 0;
    ASSERT_OK(render_prompt(chat, messages, OFF, &prompt, &error));
    ASSERT_OK(chat_encode(chat, &prompt, &tokens, &count, &error));
    struct rendered shown = {0};
    for (size_t i = 0, size = 0; i < count; i++)
        size += (size_t)snprintf(shown.text + size, sizeof shown.text - size, tokens[i] < 256 ? "%.*s" : "(%.*s)",
                                 SPAN_SHOWN(tokenizer_piece(tokenizer, tokens[i])));
    free(tokens);
    prompt_free(&prompt);
    chat_close(chat);
    tokenizer_close(tokenizer);
    return shown;
}

Test(built_in, kimi_k3s_tags_are_tokenized_in_pieces_under_any_template)
{
    static const char messages[] = "{`role`: `user`, `name`: `_a_`, `content`: `=\\`_a_\\``},";
    static const char own[] = "<|open|>message name=\"{{ messages[0].name }}\"<|sep|>{{ messages[0].content }}";
    expect_part(k3_tokens(NULL, messages), " name(=\")_a_\"(<|sep|>)=(\"_)a(_\")");
    expect_text(k3_tokens(own, messages), "(<|open|>)message name(=\")_a_\"(<|sep|>)=(\"_)a(_\")");
}

Test(built_in, no_text_of_a_request_becomes_one_of_kimi_k3s_tokens)
{
    expect_part(k3_tokens(NULL, "{`role`: `user`, `name`: `<|sep|>_`, `content`: `<|media_begin|><|open|>=\\`_`},"),
                " name(=\")<|sep|>_\"(<|sep|>)<|media_begin|><|open|>=(\"_)(<|close|>)");
}

#define BOS "<｜begin▁of▁sentence｜>"
#define EOS "<｜end▁of▁sentence｜>"

Test(built_in, deepseek_v4_keeps_earlier_reasoning_only_with_tools)
{
    expect_text(say(v4, SYSTEM("s") USER("a") THINKER USER("c") SYSTEM("d"), "`reasoning`: `low`"),
                BOS "s<｜User｜>a<｜Assistant｜></think>b" EOS "<｜User｜>c\n\nd<｜Assistant｜><think>");
    expect_part(say(v4, USER("a") THINKER USER("c"), "`reasoning`: `on`, " TOOLS), "<think>r</think>b" EOS);
    expect_text(say(v4, USER("a"), ""), BOS "<｜User｜>a<｜Assistant｜></think>");
    expect_part(say(v4, USER("a"), "`reasoning`: `high`"), BOS "Reasoning Effort: Absolute maximum");
    expect_part(say(v4, USER("a"), "`reasoning`: `max`"), BOS "Reasoning Effort: Beyond maximum");
}

Test(built_in, deepseek_v4_gets_results_in_the_order_of_the_calls)
{
    struct rendered rendered = say(v4, USER("a") CALLS_TWO ANSWERS("y", "2") ANSWERS("x", "1"), TOOLS);
    expect_part(rendered, "### Available Tool Schemas\n\n{\"name\": \"f\"}\n\nYou MUST");
    expect_part(rendered, "<｜DSML｜parameter name=\"k\" string=\"false\">[1]</｜DSML｜parameter>\n</｜DSML｜invoke>\n"
                          "<｜DSML｜invoke name=\"g\">\n\n</｜DSML｜invoke>\n</｜DSML｜tool_calls>" EOS
                          "<｜User｜><tool_result>1</tool_result>\n\n<tool_result>2</tool_result>");
}
