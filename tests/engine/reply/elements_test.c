/* The calls whose arguments are elements with a type: DeepSeek-V4's DSML, and Kimi-K3's XTML with its layout. */
#include "tests/engine/reply/transcript.h"

#define DSML(tag, attributes, body) "<｜DSML｜" tag attributes ">" body "</｜DSML｜" tag ">"
#define PARAMETER(name, is_string, value) DSML("parameter", " name=\"" name "\" string=\"" is_string "\"", value) "\n"
#define INVOKE(name, parameters) DSML("invoke", " name=\"" name "\"", "\n" parameters)
#define SECTION(calls) DSML("tool_calls", "", "\n" calls "\n")

#define OPEN(tag) "<|open|>" tag "<|sep|>"
#define CLOSE(tag) "<|close|>" tag "<|sep|>"
#define RESPONSE(text) OPEN("response") text CLOSE("response")
#define ARGUMENT(key, type, value) OPEN("argument key=\"" key "\" type=\"" type "\"") value CLOSE("argument")
#define CALL(tool, arguments) OPEN("call tool=\"" tool "\" index=\"1\"") arguments CLOSE("call")
#define TOOLS(calls) OPEN("tools") calls CLOSE("tools")

#define LONG "A value so long that the parser has given up reading the call after every single character of it."

TestSuite(elements, .init = open_toolbox, .fini = close_toolbox);

static struct reply_rules dsml(void)
{
    return rules_of(&dsml_call_syntax);
}

static struct reply_rules xtml(bool starts_reasoning)
{
    return (struct reply_rules){
        {.calls = &xtml_call_syntax, .layout = &xtml_layout}, &toolbox, .starts_reasoning = starts_reasoning};
}

Test(elements, each_call_comes_as_soon_as_it_is_whole)
{
    check_so_far(dsml(), "a\n\n<｜DSML｜tool_calls>\n" INVOKE("put", PARAMETER("text", "true", LONG)),
                 "‹a›put{\"text\": \"" LONG "\"}");
    check_so_far(xtml(false), "a" CLOSE("response") OPEN("tools") CALL("put", ARGUMENT("text", "string", LONG)),
                 "‹a›put{\"text\": \"" LONG "\"}");
}

Test(elements, the_label_decides_where_the_schema_allows_both)
{
    check(dsml(),
          SECTION(INVOKE("put", PARAMETER("either", "true", "1") PARAMETER("maybe", "false", "null") PARAMETER(
                                    "count", "true", "2") PARAMETER("text", "false", "3")) "\n" INVOKE("now", "\n")),
          "put{\"either\": \"1\", \"maybe\": null, \"count\": 2, \"text\": \"3\"}now{}");
    check(xtml(false),
          TOOLS(CALL("put", ARGUMENT("either", "number", "1") ARGUMENT("maybe", "string", "null")
                                ARGUMENT("count", "string", "2")) CALL("now", "")) CLOSE("message"),
          "put{\"either\": 1, \"maybe\": \"null\", \"count\": 2}now{}");
}

Test(elements, a_value_keeps_its_blanks_and_may_hold_the_tags)
{
    check(dsml(), INVOKE("put", PARAMETER("text", "true", "\n</｜DSML｜parameter>x</｜DSML｜invoke> ")),
          "put{\"text\": \"\\n</｜DSML｜parameter>x</｜DSML｜invoke> \"}");
    check(xtml(false), CALL("put", ARGUMENT("text", "string", " &amp;" CLOSE("argument") "x" CLOSE("call") "\n")),
          "put{\"text\": \" &amp;" CLOSE("argument") "x" CLOSE("call") "\\n\"}");
}

Test(elements, a_call_that_is_cut_off_or_unknown_stays_text)
{
    check_stays_text(dsml(), SECTION(INVOKE("get", "")));
    check_stays_text(dsml(), "<｜DSML｜invoke name=\"put\">\n" PARAMETER("count", "false", "1"));
    check_stays_text(xtml(false), TOOLS(CALL("get", "")));
    check_stays_text(xtml(false), OPEN("tools") OPEN("call tool=\"put\"") ARGUMENT("count", "number", "1"));
    check_stays_text(xtml(false), "Tags start with <|open|> or <|close|>, and end with <|sep|>.");
}

Test(elements, xtmls_keys_are_unescaped_and_its_arguments_may_be_one_object)
{
    check(xtml(false), CALL("put", ARGUMENT("&quot;&amp;quot;&<", "array", "[1]")), "put{\"\\\"&quot;&<\": [1]}");
    check(xtml(false), CALL("put", OPEN("json type=\"object\"") "{\"count\": \"3\"}" CLOSE("json")),
          "put{\"count\": 3}");
}

Test(elements, xtmls_reasoning_and_answer_are_kept_byte_for_byte)
{
    check(xtml(true), "\n a\n" CLOSE("think") RESPONSE("\n b\n") TOOLS(CALL("now", "")) CLOSE("message"),
          "«\n a\n»‹\n b\n›now{}");
    check(xtml(true), CLOSE("think") RESPONSE("") CLOSE("message"), "");
    check_so_far(xtml(true), "a" CLOSE("think") OPEN("response") "b<|close|>resp", "«a»‹b›");
    struct reply_rules rules = xtml(true);
    rules.reasoning_as_text = true;
    check(rules, "a" CLOSE("think") RESPONSE("b"), "‹<think>a</think>b›");
}

Test(elements, xtmls_tags_may_be_missing_or_cut_off)
{
    check(xtml(true), "a" CLOSE("think") "b", "«a»‹b›");
    check(xtml(true), "a" RESPONSE("b"), "«a»‹b›");
    check(xtml(true), "a" CLOSE("think") TOOLS(CALL("now", "")), "«a»now{}");
    check(xtml(true), "a" CALL("now", "") CLOSE("think") CLOSE("message"), "«a»now{}");
    check(xtml(true), "a" CLOSE("think") "<|open|>res", "«a»");
}
