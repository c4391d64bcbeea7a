/* A reply goes through a published or built-in template, and is read back. */
#include <unistd.h>

#include "engine/text/chat/chat.h"
#include "tests/engine/reply/transcript.h"
#include "tests/support/models.h"
#include "tests/support/tokenizers.h"

#define ARGUMENTS                                                                                                   \
    "{\"count\": -3, \"flag\": true, \"list\": [1.5, \"b\", null], \"map\": {\"k\": {\"deep\": [{\"x\": \"\"}]}}, " \
    "\"text\": \" 12 <é> \\\"東\\\"\\n\\\\n{,}\", \"word\": \"1\"}"
#define ASKS "{\"role\": \"user\", \"content\": \"Go.\"}"
#define CALL(id, name, arguments) \
    "{\"id\": \"" id "\", \"function\": {\"name\": \"" name "\", \"arguments\": " arguments "}}"
#define RESULT(id, text) ", {\"role\": \"tool\", \"tool_call_id\": \"" id "\", \"content\": \"" text "\"}"
#define ROUND                                                                                                       \
    ", {\"role\": \"assistant\", \"reasoning_content\": \"Hm.\\n\\nSo.\", \"content\": \"Wait.\", \"tool_calls\": " \
    "[" CALL("a", "put", ARGUMENTS) ", " CALL("b", "now", "{}") "]}" RESULT("a", "#1") RESULT("b", "#2")

#define BOTH "put" ARGUMENTS "now{}"

TestSuite(published, .init = open_toolbox, .fini = close_toolbox);

static struct error error;

static struct chat *open_published(const char *name)
{
    char relative[128];
    snprintf(relative, sizeof relative, "../shared/conformance/templates/%s.jinja", name);
    if (access(source_path(relative).text, R_OK) != 0)
        cr_skip_test("needs ../shared/conformance");
    struct checkpoint *checkpoint;
    struct chat *chat;
    ASSERT_OK(checkpoint_open(write_tokenizer_model(folder_with_tokenizer(NULL), FORMAT_SAFETENSORS).text, &checkpoint,
                              &error));
    ASSERT_OK(chat_open(checkpoint, NULL, source_path(relative).text, &chat, &error));
    checkpoint_close(checkpoint);
    return chat;
}

static struct chat *open_built_in(const char *const *tokens)
{
    json_t *document = byte_document(tokens, true);
    struct checkpoint *checkpoint;
    struct chat *chat;
    ASSERT_OK(checkpoint_open(write_tokenizer_model(folder_with_tokenizer(document), FORMAT_SAFETENSORS).text,
                              &checkpoint, &error));
    ASSERT_OK(chat_open(checkpoint, NULL, NULL, &chat, &error));
    checkpoint_close(checkpoint);
    json_decref(document);
    return chat;
}

/* The text ends with a NUL. */
static struct prompt rendered(const struct chat *chat, struct conversation conversation)
{
    struct prompt prompt;
    ASSERT_OK(chat_render(chat, &conversation, &prompt, &error));
    ASSERT_OK(buffer_append(&prompt.rendered.text, "", 1, &error));
    return prompt;
}

static struct prompt prompt_for(const struct chat *chat, const char *messages, const char *reasoning)
{
    json_t *list = json_loads(messages, 0, NULL);
    struct prompt prompt = rendered(chat, (struct conversation){list, tools, NULL, reasoning});
    json_decref(list);
    return prompt;
}

struct trip {
    const char *template, *reasoning;
    const char *stop;     /* the token that ends the reply */
    const char *expected; /* what the template has kept of the message */
    const char *ending;   /* of the prompt after the results */
};

/* Closes the chat. */
static void check_trip_in(struct chat *chat, struct trip trip)
{
    struct prompt before = prompt_for(chat, "[" ASKS "]", trip.reasoning);
    struct prompt after = prompt_for(chat, "[" ASKS ROUND "]", trip.reasoning);
    struct span reply = span_of(after.rendered.text.bytes);
    cr_assert(ends_with_tag(reply, trip.ending), "%s", reply.bytes);
    cr_assert_eq(skip_tag(&reply, before.rendered.text.bytes), SIGHTING_WHOLE, "the prompt is not extended: %s",
                 reply.bytes);
    char *stop = strstr(reply.bytes, trip.stop);
    cr_assert(stop, "%s", reply.bytes);
    *stop = '\0';
    check((struct reply_rules){before.format, &toolbox, .starts_reasoning = before.is_reasoning}, reply.bytes,
          trip.expected);
    prompt_free(&before);
    prompt_free(&after);
    chat_close(chat);
}

static void check_trip(struct trip trip)
{
    check_trip_in(open_published(trip.template), trip);
}

Test(published, qwen3_5_round_trips)
{
    check_trip((struct trip){"Qwen3.5-4B", "on", "<|im_end|>", "«Hm.\n\nSo.»‹Wait.›" BOTH,
                             "#2\n</tool_response><|im_end|>\n<|im_start|>assistant\n<think>\n"});
}

Test(published, glm_round_trips)
{
    check_trip((struct trip){"GLM-4.7-Flash", "on", "<|observation|>", "«Hm.\n\nSo.»‹Wait.›" BOTH,
                             "#2</tool_response><|assistant|><think>"});
}

Test(published, gemma_round_trips)
{
    check_trip((struct trip){"google-gemma-4-31B-it", "on", "<|tool_response>", "«Hm.\n\nSo.\n\nWait.»" BOTH,
                             "<|tool_response>response:now{value:<|\"|>#2<|\"|>}<tool_response|>"});
}

Test(published, kimi_round_trips)
{
    check_trip((struct trip){"moonshotai-Kimi-K2", NULL, "<|im_end|>", "‹Wait.›" BOTH,
                             "## Return of functions.now:1\\n#2<|im_end|><|im_assistant|>assistant<|im_middle|>"});
}

Test(published, deepseek_round_trips)
{
    check_trip((struct trip){"deepseek-ai-DeepSeek-V3.1", NULL, "<｜end▁of▁sentence｜>", "‹Wait.›" BOTH,
                             "#2<｜tool▁output▁end｜>"});
}

Test(published, deepseek_v4_round_trips)
{
    check_trip((struct trip){"deepseek-ai-DeepSeek-V4", "none", "<｜end▁of▁sentence｜>", "‹Wait.›" BOTH,
                             "#1</tool_result>\n\n<tool_result>#2</tool_result><｜Assistant｜></think>"});
}

Test(published, the_built_in_deepseek_v4_round_trips)
{
    static const char *const tokens[] = {"<｜User｜>", "<｜Assistant｜>", "｜DSML｜", "<｜latest_reminder｜>", NULL};
    check_trip_in(open_built_in(tokens), (struct trip){NULL, "max", "<｜end▁of▁sentence｜>", "«Hm.\n\nSo.»‹Wait.›" BOTH,
                                                       "#2</tool_result><｜Assistant｜><think>"});
}

Test(published, the_built_in_kimi_k3_round_trips)
{
    static const char *const tokens[] = {"<|open|>", "<|close|>", "<|sep|>", "<|end_of_msg|>", NULL};
    check_trip_in(open_built_in(tokens),
                  (struct trip){NULL, "on", "<|end_of_msg|>", "«Hm.\n\nSo.»‹Wait.›" BOTH, "<|open|>think<|sep|>"});
    check_trip_in(open_built_in(tokens),
                  (struct trip){NULL, "none", "<|end_of_msg|>", "‹Wait.›" BOTH, "<|open|>response<|sep|>"});
}

Test(published, gpt_oss_round_trips)
{
    check_trip((struct trip){
        "openai-gpt-oss-120b", "high", "<|call|>", "«Hm.\n\nSo.\n\nWait.»put" ARGUMENTS,
        "\"#1\"<|end|><|start|>assistant to=functions.now<|channel|>commentary json<|message|>{}<|call|>"
        "<|start|>functions.now to=assistant<|channel|>commentary<|message|>\"#2\"<|end|><|start|>assistant"});
}

Test(published, gpt_oss_gets_the_prompts_of_openai_harmony)
{
    struct chat *chat = open_published("openai-gpt-oss-120b");
    json_t *fixture = oracle_fixture("harmony.json"), *prompts = json_object_get(fixture, "prompts"), *entry;
    size_t i;
    cr_assert_gt(json_array_size(prompts), 0);
    json_array_foreach (prompts, i, entry) {
        struct prompt prompt =
            rendered(chat, (struct conversation){json_object_get(entry, "messages"), json_object_get(entry, "tools"),
                                                 NULL, json_string_value(json_object_get(entry, "reasoning"))});
        char *date = strstr(prompt.rendered.text.bytes, "date: ");
        for (; date && *date != '\n'; date++)
            if (*date >= '1' && *date <= '9')
                *date = '0';
        cr_expect_str_eq(prompt.rendered.text.bytes, json_string_value(json_object_get(entry, "prompt")));
        prompt_free(&prompt);
    }
    json_decref(fixture);
    chat_close(chat);
}
