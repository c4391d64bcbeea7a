/* Whole requests in the formats of gpt-oss, gemma-4, Kimi, DeepSeek, GLM and Inkling, with a vocabulary that has every
 * one of their tags as a control token. */
#include "engine/requests/brief.h"
#include "engine/text/byte_level.h"
#include "tests/engine/requests/scripted.h"

#define NEXT "<|end|><|start|>assistant"
#define ON(channel) "<|channel|>" channel "<|message|>"
#define TO(name) ON("commentary to=functions." name " <|constrain|>json")
#define Q(text) "<|\"|>" text "<|\"|>"
#define SHOWS_ALL "{{ tools | tojson }}{{ messages | tojson }}"

/* clang-format off */
static const char *const tags[] = {
    "<|start|>", "<|channel|>", "<|constrain|>", "<|message|>", "<|end|>",
    "<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>", "<|\"|>",
    "<|tool_calls_section_begin|>", "<|tool_calls_section_end|>", "<|tool_call_begin|>", "<|tool_call_end|>",
    "<|tool_call_argument_begin|>",
    "<｜tool▁calls▁begin｜>", "<｜tool▁calls▁end｜>", "<｜tool▁call▁begin｜>", "<｜tool▁call▁end｜>", "<｜tool▁sep｜>",
    "<think>", "</think>", "<tool_call>", "</tool_call>", "<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>",
    "<|open|>", "<|close|>", "<|sep|>", "<|end_of_msg|>", "｜DSML｜",
    "<|message_model|>", "<|content_thinking|>", "<|content_text|>", "<|content_invoke_tool_json|>", "<|end_message|>",
    "<|call|>", "<|return|>",
};
/* clang-format on */

enum { FIRST_TAG = TINY_VOCABULARY - COUNT_OF(tags) };

TestSuite(families, .fini = clean_up, .timeout = 120);

static void serve(const char *template_source)
{
    struct path folder = synth_model("llama", NULL, "model", 1);
    json_t *ids = json_object(), *added = json_array();
    for (int byte = 0; byte < 256; byte++) {
        char spelling[8] = {0};
        byte_level_spell((uint8_t)byte, spelling);
        json_object_set_new(ids, spelling, json_integer(byte));
    }
    for (int id = 256; id < TINY_VOCABULARY; id++) {
        json_t *content = id < FIRST_TAG ? json_sprintf("<|unused%d|>", id) : json_string(tags[id - FIRST_TAG]);
        json_array_append_new(added, json_pack("{si so sb}", "id", id, "content", content, "special", true));
    }
    json_t *document = json_pack("{s{ss sb} so s{so s[]}}", "pre_tokenizer", "type", "ByteLevel", "add_prefix_space",
                                 false, "added_tokens", added, "model", "vocab", ids, "merges");
    cr_assert_eq(json_dump_file(document, scratch_path("model/tokenizer.json").text, 0), 0);
    json_decref(document);
    static const char ends[] = "{\"eos_token_id\": [510, 511]}";
    scratch_file("model/generation_config.json", ends, strlen(ends));
    scratch_file("model/tokenizer_config.json", "{}", 2);
    serve_model(folder, template_source);
}

/* For how many tokens the reply follows a text in which every tag is its one token. */
static size_t count_shared_tokens(const char *text, size_t *count)
{
    int32_t *tokens;
    size_t shared = 0;
    ASSERT_OK((status)sluice_tokenize(model, text, strlen(text), SLUICE_PARSE_CONTROL, &tokens, count, &error));
    while (shared < MIN(*count, reply.token_count) && reply.tokens[shared] == tokens[shared])
        shared++;
    free(tokens);
    return shared;
}

static void expect_tokens_of(const char *text)
{
    size_t count, shared = count_shared_tokens(text, &count);
    cr_assert(shared == count && reply.token_count == count, "token %zu differs from %s", shared, text);
}

struct family {
    const char *template;
    const char *thought; /* "12", up to where the answer or its header starts */
    const char *answer_header;
    const char *calls, *expected_calls;
    const char *before_key; /* what the calls may start with even when they are barred */
};

static void check_free_replies(const struct family *family, const char *calls)
{
    char lines[1024];
    run(calls, (sluice_ask){.tools = TOOLS});
    expect("12", "", family->expected_calls, SLUICE_FINISH_CALLS);
    snprintf(lines, sizeof lines, "%s%sOK", family->thought, family->answer_header);
    run(lines, (sluice_ask){0});
    expect("12", "OK", "", SLUICE_FINISH_END);

    run(calls, (sluice_ask){.tools = TOOLS, .tool_choice = SLUICE_TOOLS_NONE, .max_tokens = 80});
    cr_assert_str_empty(reply.calls);
    snprintf(lines, sizeof lines, "%s%s", family->thought, family->before_key);
    size_t count, allowed_count;
    count_shared_tokens(lines, &allowed_count);
    cr_assert_eq(count_shared_tokens(calls, &count), allowed_count, "no call is begun");
}

static void check_constrained_replies(const struct family *family, const char *calls)
{
    char lines[1024];
    sluice_ask ask = {.tools = TOOLS, .tool_choice = SLUICE_TOOLS_REQUIRED};
    run(calls, ask);
    expect("12", "", family->expected_calls, SLUICE_FINISH_CALLS);
    expect_tokens_of(calls);
    cr_assert_lt(sample_count, reply.token_count, "forced text is not sampled");

    ask.tool_name = "heat";
    ask.reasoning_budget = 24;
    for (ask.sampling.temperature = 2; ask.sampling.seed < 4; ask.sampling.seed++) {
        run(ask.sampling.seed % 2 ? NULL : family->thought, ask);
        expect(NULL, "", NULL, SLUICE_FINISH_CALLS);
        cr_assert_eq(strncmp(reply.calls, "heat", 4), 0);
        expect_arguments(reply.calls + 4);
    }

    run(calls, (sluice_ask){.tools = TOOLS, .schema = PARAMETERS});
    expect("12", "", family->expected_calls, SLUICE_FINISH_CALLS);
    snprintf(lines, sizeof lines, "%s%s" ARGUMENTS, family->thought, family->answer_header);
    run(lines, (sluice_ask){.tools = TOOLS, .schema = PARAMETERS});
    expect("12", ARGUMENTS, "", SLUICE_FINISH_END);
    run(family->thought, (sluice_ask){.schema = PARAMETERS});
    expect("12", NULL, "", SLUICE_FINISH_END);
    expect_arguments(reply.text);
}

static void check_family(struct family family)
{
    char calls[1024];
    snprintf(calls, sizeof calls, "%s%s", family.thought, family.calls);
    serve(family.template);
    check_free_replies(&family, calls);
    check_constrained_replies(&family, calls);
}

static const char harmony[] = SHOWS_ALL "{# <|channel|><|message|> #}<|start|>assistant";
static const char gemma[] = SHOWS_ALL "{# <|channel>thought <|tool_call> #}";

Test(families, harmony_is_spoken)
{
    check_family((struct family){harmony, ON("analysis") "12" NEXT, ON("final"), TO("heat") ARGUMENTS, "heat" ARGUMENTS,
                                 "<|channel|>"});
}

Test(families, gemma_is_spoken)
{
    check_family((struct family){
        gemma, "<|channel>thought\n12\n<channel|>", "",
        "<|tool_call>call:now{}<tool_call|><|tool_call>call:heat{on:true,temperature:" Q("warm") "}<tool_call|>",
        "now{}heat{\"on\": true, \"temperature\": \"warm\"}", ""});
}

Test(families, kimi_is_spoken)
{
    check_family((struct family){
        SHOWS_ALL "{# <think> <|tool_call_argument_begin|> #}", "<think>12</think>", "",
        "<|tool_calls_section_begin|><|tool_call_begin|>functions.now:9<|tool_call_argument_begin|>{}<|tool_call_end|>"
        "<|tool_call_begin|>functions.heat:10<|tool_call_argument_begin|>" ARGUMENTS
        "<|tool_call_end|><|tool_calls_section_end|>",
        "now{}heat" ARGUMENTS, ""});
}

Test(families, deepseek_is_spoken)
{
    check_family((struct family){SHOWS_ALL "{# <｜tool▁sep｜> #}<think>", "12</think>", "",
                                 "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>now<｜tool▁sep｜>{}<｜tool▁call▁end｜>"
                                 "<｜tool▁call▁begin｜>heat<｜tool▁sep｜>" ARGUMENTS
                                 "<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
                                 "now{}heat" ARGUMENTS, ""});
}

Test(families, deepseek_is_spoken_with_fences)
{
    check_family((struct family){
        SHOWS_ALL "{# <｜tool▁sep｜> ```json #}<think>\n", "12\n</think>\n\n", "",
        "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>now\n```json\n{}\n```<｜tool▁call▁end｜>\n"
        "<｜tool▁call▁begin｜>function<｜tool▁sep｜>heat\n```json\n" ARGUMENTS
        "\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
        "now{}heat" ARGUMENTS, ""});
}

Test(families, glm_is_spoken)
{
    check_family((struct family){
        SHOWS_ALL "{# <arg_key> #}<think>", "12</think>", "",
        "<tool_call>now</tool_call><tool_call>heat<arg_key>temperature</arg_key><arg_value>warm</arg_value>"
        "<arg_key>on</arg_key><arg_value>true</arg_value></tool_call>",
        "now{}heat" ARGUMENTS, ""});
}

#define DSML(tag, attributes, body) "<｜DSML｜" tag attributes ">" body "</｜DSML｜" tag ">"
#define DSML_PARAMETER(name, is_string, value) \
    DSML("parameter", " name=\"" name "\" string=\"" is_string "\"", value) "\n"
#define DSML_CALL(name, parameters) DSML("invoke", " name=\"" name "\"", "\n" parameters) "\n"

Test(families, dsml_is_spoken)
{
    check_family((struct family){SHOWS_ALL "{# <｜DSML｜tool_calls> #}<think>", "12</think>", "",
                                 "\n\n" DSML("tool_calls", "",
                                             "\n" DSML_CALL("now", "\n")
                                                 DSML_CALL("heat", DSML_PARAMETER("temperature", "true", "warm")
                                                                       DSML_PARAMETER("on", "false", "true"))),
                                 "now{}heat" ARGUMENTS, "\n\n<"});
}

#define OPEN(tag) "<|open|>" tag "<|sep|>"
#define CLOSE(tag) "<|close|>" tag "<|sep|>"
#define XTML_ARGUMENT(key, type, value) OPEN("argument key=\"" key "\" type=\"" type "\"") value CLOSE("argument")
#define XTML_CALL(tool, index, arguments) OPEN("call tool=\"" tool "\" index=\"" index "\"") arguments CLOSE("call")
#define XTML_TOOLS(calls) CLOSE("response") OPEN("tools") calls CLOSE("tools")

static const char xtml[] = SHOWS_ALL "{{ '" OPEN("response") "' if thinking is false else '" OPEN("think") "' }}";

Test(families, xtml_is_spoken)
{
    check_family((struct family){
        xtml, "12" CLOSE("think"), OPEN("response"),
        OPEN("response") XTML_TOOLS(XTML_CALL("now", "1", "") XTML_CALL(
            "heat", "2", XTML_ARGUMENT("temperature", "string", "warm") XTML_ARGUMENT("on", "boolean", "true"))),
        "now{}heat" ARGUMENTS, OPEN("response") CLOSE("response")});
}

Test(families, xtml_without_reasoning_starts_within_the_answer)
{
    serve(xtml);
    run(" OK" CLOSE("response") CLOSE("message") "<|end_of_msg|>", (sluice_ask){.reasoning = "none"});
    expect("", " OK", "", SLUICE_FINISH_END);
    run(ARGUMENTS, (sluice_ask){.reasoning = "none", .schema = PARAMETERS});
    expect("", ARGUMENTS, "", SLUICE_FINISH_END);
    static const char calls[] = XTML_TOOLS(
        XTML_CALL("a&amp;b", "1", XTML_ARGUMENT("&quot;", "null", "null") XTML_ARGUMENT("k", "string", "null")));
    run(calls, (sluice_ask){.reasoning = "none",
                            .tool_choice = SLUICE_TOOLS_REQUIRED,
                            .tools = "[{\"name\": \"a&b\", \"parameters\": {\"properties\": {\"\\\"\": {}, \"k\": "
                                     "{\"type\": [\"string\", \"null\"]}}}}]"});
    expect("", "", "a&b{\"\\\"\": null, \"k\": \"null\"}", SLUICE_FINISH_CALLS);
    expect_tokens_of(calls);
}

Test(families, a_spent_budget_opens_xtmls_answer)
{
    serve(xtml);
    static const char lines[] = "12" CLOSE("think") OPEN("response") "3";
    run(lines, (sluice_ask){.reasoning_budget = 2});
    expect("12", "3", "", SLUICE_FINISH_END);
    expect_tokens_of(lines);
    run("1234", (sluice_ask){.reasoning_budget = 2, .max_tokens = 40});
    expect("12", NULL, "", reply.progress.finish);
}

#define INKLING_NEXT "<|end_message|><|message_model|>"
#define INKLING_CALL(name, arguments) name "<|content_invoke_tool_json|>{\"name\":\"" name "\",\"args\":" arguments "}"

static const char inkling[] = SHOWS_ALL "{# <|content_invoke_tool_json|> #}<|message_model|>";

Test(families, inkling_is_spoken)
{
    check_family((struct family){inkling, "<|content_thinking|>12" INKLING_NEXT, "<|content_text|>",
                                 INKLING_CALL("now", "{}") INKLING_NEXT INKLING_CALL(
                                     "heat", "{\"on\":true,\"temperature\":\"warm\"}") "<|end_message|>",
                                 "now{}heat{\"on\": true, \"temperature\": \"warm\"}", ""});
}

Test(families, inkling_without_reasoning_may_still_answer_or_call)
{
    serve(inkling);
    sluice_ask ask = {.tools = TOOLS, .reasoning = "none", .max_tokens = 80};
    run("<|content_thinking|>12", ask);
    cr_assert_str_empty(reply.reasoning);
    run("<|content_text|>Wait." INKLING_NEXT INKLING_CALL("now", "{}") "<|end_message|>", ask);
    expect("", "Wait.", "now{}", SLUICE_FINISH_CALLS);
    run(INKLING_CALL("now", "{}") "<|end_message|>", ask);
    expect("", "", "now{}", SLUICE_FINISH_CALLS);
}

static void expect_prompt(sluice_ask ask, const char *expected)
{
    struct brief brief = {0};
    struct error failure;
    ask.messages = HELLO;
    cr_assert_eq(brief_read(&brief, model, &ask, &failure), OK);
    cr_expect(is_tag(buffer_span(&brief.prompt.rendered.text), expected), "%.*s",
              SPAN_SHOWN(buffer_span(&brief.prompt.rendered.text)));
    brief_free(&brief);
}

Test(families, a_template_learns_what_will_be_enforced)
{
    serve("{{ tool_choice }};{{ response_format | tojson if response_format }}");
    expect_prompt((sluice_ask){.tools = TOOLS}, ";");
    expect_prompt((sluice_ask){.tools = TOOLS, .tool_choice = SLUICE_TOOLS_REQUIRED}, "required;");
    expect_prompt((sluice_ask){.tools = TOOLS, .tool_choice = SLUICE_TOOLS_NONE, .schema = "{\"type\": \"object\"}"},
                  "none;{\"type\": \"json_object\"}");
    expect_prompt((sluice_ask){.schema = "{\"type\": \"null\"}", .variables = "{\"tool_choice\": \"mine\"}"},
                  "mine;{\"type\": \"json_schema\", \"json_schema\": {\"schema\": {\"type\": \"null\"}}}");
}

Test(families, harmonys_last_token_closes_a_call)
{
    serve(harmony);
    run(TO("heat") "{\"on\": true<|call|>", (sluice_ask){.tools = TOOLS});
    expect("", "", "heat{\"on\": true}", SLUICE_FINISH_CALLS);
    run(TO("cool") "{}<|call|>", (sluice_ask){.tools = TOOLS});
    expect("", "to=functions.cool {}", "", SLUICE_FINISH_END);
}

Test(families, harmony_without_reasoning_may_still_answer_or_call)
{
    serve(harmony);
    sluice_ask ask = {.tools = TOOLS, .reasoning = "none", .max_tokens = 80};
    run(ON("analysis") "12", ask);
    expect("", NULL, "", reply.progress.finish);
    run(ON("final") "OK", ask);
    expect("", "OK", "", SLUICE_FINISH_END);
    run(ON("commentary") "Wait." NEXT TO("now") "{}", ask);
    expect("", "Wait.", "now{}", SLUICE_FINISH_CALLS);
}

Test(families, a_spent_budget_ends_harmonys_analysis_for_good)
{
    serve(harmony);
    sluice_ask ask = {.tools = TOOLS, .reasoning_budget = 4, .max_tokens = 120};
    run(ON("analysis") "123" NEXT TO("now") "{}", ask);
    expect("123", "", "now{}", SLUICE_FINISH_CALLS);
    run(ON("analysis") "123456", ask);
    expect("123", NULL, "", reply.progress.finish);
    run(ON("analysis") "123" NEXT ON("analysis") "456", ask);
    expect("123", NULL, "", reply.progress.finish);
    const char *again = ON("analysis") "123" NEXT ON("commentary") "a" NEXT ON("analysis") NEXT ON("final") "b";
    run(again, ask);
    expect("123", "a\n\nb", "", SLUICE_FINISH_END);
    expect_tokens_of(again);
    cr_assert_lt(sample_count + 20, reply.token_count, "two headers were imposed");
}

Test(families, a_continued_message_of_harmony_gets_no_header)
{
    serve("{# <|channel|><|message|> #}{% for m in messages %}{{ m.content }}{% endfor %}");
    run("OK", (sluice_ask){.messages = "[{\"role\": \"assistant\", \"content\": \"It is \"}]", .reasoning = "none"});
    expect("", "OK", "", SLUICE_FINISH_END);
}

Test(families, a_spent_budget_closes_the_reasoning_as_the_template_would)
{
    serve("{{ tools }}{% for m in messages %}{{ m.reasoning_content }}</think>{{ m.content }}{% endfor %}<think>");
    run("12</think>3", (sluice_ask){.reasoning_budget = 2});
    expect_tokens_of("12</think>3");
}

#define NESTED_TOOLS                                                                                          \
    "[{\"name\": \"f\", \"parameters\": {\"required\": [\"z\", \"B\", \"a\", \"x,y\"], \"properties\": {"     \
    "\"z\": {\"type\": \"array\", \"maxItems\": 2, \"items\": {\"type\": \"string\", \"format\": \"date\"}}," \
    "\"B\": {\"enum\": [{\"k\": [1, \"\\\"\"]}, 2]}, \"x,y\": {\"type\": \"boolean\"},"                       \
    "\"a\": {\"type\": \"object\", \"additionalProperties\": {\"type\": \"string\"}}}}}]"

Test(families, gemmas_grammar_follows_the_schema_into_nested_values)
{
    serve(gemma);
    sluice_ask ask = {.tools = NESTED_TOOLS, .tool_choice = SLUICE_TOOLS_REQUIRED, .tool_name = "f"};
#define START "<|tool_call>call:f{a:{é:" Q("\"\n}") ",k:" Q("") "},"
    run(START "B:{k:[1," Q("\"") "]}," Q("x,y") ":false,z:[" Q("2024-02-29") "]}<tool_call|>", ask);
    expect("", "",
           "f{\"a\": {\"é\": \"\\\"\\n}\", \"k\": \"\"}, \"B\": {\"k\": [1, \"\\\"\"]}, \"x,y\": false, \"z\": "
           "[\"2024-02-29\"]}",
           SLUICE_FINISH_CALLS);
    run(START "B:3}", ask);
    expect("", "", NULL, SLUICE_FINISH_CALLS);
    cr_assert(!strstr(reply.calls, "\"B\": 3") && strstr(reply.calls, "\"z\": ["), "%s", reply.calls);
}
