#include "tests/engine/reply/transcript.h"

#define JSON_PUT(arguments) "<tool_call>\n{\"name\": \"put\", \"arguments\": " arguments "}\n</tool_call>"
#define TAG_PUT(parameters) "<tool_call>\n<function=put>\n" parameters "</function>\n</tool_call>"
#define TAG(name, value) "<parameter=" name ">\n" value "\n</parameter>\n"
#define LONG "A value so long that the parser has given up reading the call after every single character of it."

TestSuite(calls, .init = open_toolbox, .fini = close_toolbox);

static void check_json(const char *reply, const char *expected)
{
    check(rules_of(&json_call_syntax), reply, expected);
}

static void check_tags(const char *reply, const char *expected)
{
    check(rules_of(&parameter_call_syntax), reply, expected);
}

static void check_value(const char *name, const char *text, const char *json)
{
    char reply[512], expected[512];
    snprintf(reply, sizeof reply, TAG_PUT(TAG("%s", "%s")), name, text);
    snprintf(expected, sizeof expected, "put{\"%s\": %s}", name, json);
    check_tags(reply, expected);
}

Test(calls, the_template_tells_the_format)
{
    cr_assert_eq(reply_format_of(span_of("<tool_call>\\n{\"name\"")).calls, &json_call_syntax);
    cr_assert_eq(reply_format_of(span_of("<tool_call><function=f><parameter=p>")).calls, &parameter_call_syntax);
    cr_assert_eq(reply_format_of(span_of("respond with <|tool_call|>")).calls, &list_call_syntax);
    cr_assert_eq(reply_format_of(span_of("<tool_call>f<arg_key>")).calls, &glm_call_syntax);
    cr_assert_eq(reply_format_of(span_of("<|tool_call>call:")).calls, &gemma_call_syntax);
    cr_assert_eq(reply_format_of(span_of("<|tool_call_argument_begin|>")).calls, &kimi_call_syntax);
    cr_assert_eq(reply_format_of(span_of("<｜tool▁sep｜>")).calls, &deepseek_call_syntax);
    cr_assert_eq(reply_format_of(span_of("<｜tool▁sep｜>\n```json")).calls, &fenced_call_syntax);
    cr_assert_eq(reply_format_of(span_of("<|channel|>final<|message|>")).layout, &harmony_layout);
    cr_assert_eq(reply_format_of(span_of("<|channel>thought")).layout, &thought_layout);
    cr_assert_null(reply_format_of(span_of("")).layout);
    cr_assert_eq(reply_format_of(span_of("split('</think>')")).layout, &think_layout);
}

Test(calls, json_keeps_its_order_and_spelling)
{
    check_json(JSON_PUT("{\"z\":0.1,\"count\":123456789012345678901234567890,\"a\":[1.50, {\"b\":\"\\u00e9é:,\"}]}"),
               "put{\"z\": 0.1, \"count\": 123456789012345678901234567890, \"a\": [1.50, {\"b\":\"\\u00e9é:,\"}]}");
    check_json("<tool_call>{\"arguments\": {\"count\": 1}, \"name\": \"put\"}</tool_call>", "put{\"count\": 1}");
}

Test(calls, a_call_is_held_back_until_it_closes_and_no_longer)
{
    check_so_far(rules_of(&json_call_syntax), "a\n<tool_call>{\"name\": \"now\"}\n</tool_call", "‹a›");
    check_so_far(rules_of(&json_call_syntax), JSON_PUT("{\"text\": \"" LONG "\"}"), "put{\"text\": \"" LONG "\"}");
    check_so_far(rules_of(&parameter_call_syntax), TAG_PUT(TAG("text", LONG)), "put{\"text\": \"" LONG "\"}");
}

Test(calls, strings_may_hold_the_tags)
{
    check_json("<think>" JSON_PUT("{\"text\": \"" LONG "</tool_call></think><tool_call>\\\"\"}"),
               "put{\"text\": \"" LONG "</tool_call></think><tool_call>\\\"\"}");
    check_value("text", "a</parameter>b\n</tool_call>\n<parameter=other>\n</function>",
                "\"a</parameter>b\\n</tool_call>\\n<parameter=other>\\n</function>\"");
}

Test(calls, small_faults_in_json_are_mended)
{
    check_json(JSON_PUT("{\"text\": \"a\n\t\x01\\d\\'\\ud83d \\ud83d\\ude00\",}"),
               "put{\"text\": \"a\\n\\t\\u0001\\\\d'\\ufffd \\ud83d\\ude00\"}");
    check_json(JSON_PUT("{'list': [True, None, 'a\"b', ]}"), "put{\"list\": [true, null, \"a\\\"b\" ]}");
    check_json(JSON_PUT("{\"count\": 1"), "put{\"count\": 1}");
    check_json(JSON_PUT("{\"count\": 1}}"), "put{\"count\": 1}");
    check_json(JSON_PUT("\"{\\\"count\\\": 1}\""), "put{\"count\": 1}");
    check_json("<tool_call>{\"name\": \"put\", \"parameters\": {\"count\": 1}}", "put{\"count\": 1}");
    check_json("<tool_call>{\"name\": \"now\"}\n<tool_call>{\"name\": \"now\", \"arguments\": null}</tool",
               "now{}now{}");
}

Test(calls, json_of_the_wrong_type_gets_the_declared_one)
{
    check_json(JSON_PUT("{\"text\": 1.50, \"count\": \"3\", \"list\": \"[1]\", \"id\": {\"a\": 1}, \"flag\": \"no\"}"),
               "put{\"text\": \"1.50\", \"count\": 3, \"list\": [1], \"id\": \"{\\\"a\\\": 1}\", \"flag\": \"no\"}");
    check_json(JSON_PUT("{\"either\": \"3\", \"text\": null, \"count\": 1.5}"),
               "put{\"either\": \"3\", \"text\": null, \"count\": 1.5}");
}

Test(calls, what_is_no_sound_call_comes_as_text)
{
    static const char *const replies[] = {
        "<tool_call>{\"name\": \"other\", \"arguments\": {}}</tool_call>",
        "<tool_call>{\"name\": \"put\", \"text\": \"would be lost\"}</tool_call>",
        "<tool_call>{\"name\": \"put\", \"arguments\": {\"text\": \"cut o",
        "<tool_call>{\"name\": \"put\", \"arguments\": {\"count\": 12",
        "<tool_call>[]</tool_call>",
        JSON_PUT("{\"text\": \"say \"hi\" now\"}"),
        JSON_PUT("{\"share\": NaN}"),
        JSON_PUT("{\"list\": [1 2]}"),
        JSON_PUT("[1]"),
        JSON_PUT("\"text\""),
        "<tool_call>\n<function=other>\n</function>\n</tool_call>",
        "<tool_call>\n<function=put>\n" TAG("count", "1"),
        "<tool_call>\n<function=put>\n<parameter=text>\ncut o",
        TAG_PUT("stray"),
    };
    for (size_t i = 0; i < COUNT_OF(replies); i++) {
        check_stays_text(rules_of(&json_call_syntax), replies[i]);
        check_stays_text(rules_of(&parameter_call_syntax), replies[i]);
    }
}

Test(calls, a_misspelt_number_is_none_however_large)
{
    static const char *const numbers[] = {"01e999", "1.e999", "-.5", "1e+", "1-1", "+1"};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        char text[128];
        snprintf(text, sizeof text, JSON_PUT("{\"share\": %s}"), numbers[i]);
        check_stays_text(rules_of(&json_call_syntax), text);
        snprintf(text, sizeof text, "\"%s\"", numbers[i]);
        check_value("share", numbers[i], text);
    }
    check_value("share", "-0.5E+10", "-0.5E+10");
}

Test(calls, types_are_found_through_escaped_references_and_in_long_lists)
{
    json_t *values = json_array();
    for (int i = 0; i < 1000; i++)
        json_array_append_new(values, i < 999 ? json_string("a") : json_null());
    struct tool tool = {
        "f", json_pack("{s{s{ss}} s{so}}", "properties", "a", "$ref", "#/Page%5BT~1U%5D", "Page[T/U]", "enum", values)};
    cr_assert_eq(tool_argument_types(&tool, span_of("a")), VALUE_STRING | VALUE_NULL);
    json_decref(tool.parameters);
}

Test(calls, the_schema_decides_the_type_of_bare_text)
{
    static const char *const cases[][3] = {
        {"text", "12345", "\"12345\""}, {"count", "3", "3"},
        {"count", " -3 ", "-3"},        {"count", "many", "\"many\""},
        {"share", "0.10", "0.10"},      {"flag", "True", "true"},
        {"list", "['a']", "[\"a\"]"},   {"map", "{\"a\": 1}", "{\"a\": 1}"},
        {"id", "7", "\"7\""},           {"word", "1", "\"1\""},
        {"maybe", "7", "\"7\""},        {"maybe", "None", "null"},
        {"either", "7", "7"},           {"either", "1.10", "\"1.10\""},
        {"either", "007", "\"007\""},   {"loop", "true", "true"},
        {"unknown", "[1]", "[1]"},      {"unknown", "1 a", "\"1 a\""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        check_value(cases[i][0], cases[i][1], cases[i][2]);
}

Test(calls, string_values_stay_byte_for_byte)
{
    check_value("text", "\n  \"a\\n\"\t&lt;é \r\n", "\"\\n  \\\"a\\\\n\\\"\\t&lt;é \\r\\n\"");
    check_value("text", "", "\"\"");
    check_value("either", "\"a\"", "\"\\\"a\\\"\"");
}

Test(calls, missing_tags_are_mended)
{
    const char *expected = "put{\"text\": \"a\", \"count\": 1}";
    check_tags("<function=put><parameter=text>a</parameter><parameter=count>1</parameter></function>", expected);
    check_tags(TAG_PUT("<parameter=text>\na\n<parameter=count>\n1\n"), expected);
    check_tags("<tool_call>\n<function=put>\n" TAG("text", "a") TAG("count", "1") "</tool_call>", expected);
    check_tags("<tool_call>\n<function=now>\n</function>\n<function=now>\n</function>\n</tool_call>", "now{}now{}");
}

Test(calls, a_list_is_delivered_whole_or_not_at_all)
{
    struct reply_rules rules = rules_of(&list_call_syntax);
    const char *two =
        "<|tool_call|>[{\"name\": \"put\", \"arguments\": {\"list\": [\"" LONG "\"]}}, {\"name\": \"now\"}]";
    check_so_far(rules, two, "put{\"list\": [\"" LONG "\"]}now{}");
    check(rules, "<tool_call> [{\"name\": \"now\"}]\n", "now{}");
    check_stays_text(rules, "<|tool_call|>[{\"name\": \"now\"}, {\"name\": \"other\"}]");
    rules.single_call = true;
    check(rules, two, "put{\"list\": [\"" LONG "\"]}");
}
