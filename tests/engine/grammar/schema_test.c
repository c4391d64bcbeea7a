#include "tests/engine/grammar/samples.h"

struct example {
    const char *schema;
    const char *good[12], *bad[20];
};

static void check_examples(const struct example *examples, size_t count)
{
    struct trial trial = trial_open();
    for (const struct example *example = examples; example < examples + count; example++) {
        rule start = rule_of(&trial, sample_json(example->schema));
        for (const char *const *text = example->good; *text; text++)
            cr_expect(fits(&trial, start, *text), "%s should fit %s", *text, example->schema);
        for (const char *const *text = example->bad; *text; text++)
            cr_expect(!fits(&trial, start, *text), "%s should not fit %s", *text, example->schema);
    }
    trial_close(&trial);
}

#define CHECK(...)                                              \
    do {                                                        \
        static const struct example examples[] = {__VA_ARGS__}; \
        check_examples(examples, COUNT_OF(examples));           \
    } while (0)

Test(schema, any_value_is_json_with_fixed_spacing)
{
    CHECK({"true",
           {"null", "false", "-0.5e-10", "''", "[]", "{}", "[1, [2, {}]]", "{'a': {'': [true]}, 'b': 1}"},
           {"", " 1", "1 ", "[1,2]", "[1, ]", "{'a':1}", "{'a': 1, }", "{\n}", "01", "1.", ".5", "+1", "1e999", "NaN"}},
          {"{'type': ['boolean', 'null']}", {"true", "null"}, {"1", "'true'"}},
          {"{'type': 'string', 'nullable': true}", {"'a'", "null"}, {"1"}});
}

Test(schema, strings_are_utf8_with_whole_escapes)
{
    CHECK({"{'type': 'string'}",
           {"'é日😀\x7f'", "'\\n\\'\\\\\\/'", "'\\u00e9\\uD7FF\\ue000\\u0001'", "'\\ud83d\\uDE00'"},
           {"'\n'", "'\\x'", "'\\u12'", "'\\u0000'", "'\\ud83d'", "'\\ude00'", "'\\ud83d\\u0041'", "'\xc3'", "'\x80'",
            "'\xc0\xaf'", "'\xe0\x80\x80'", "'\xed\xa0\x80'", "'\xf4\x90\x80\x80'"}},
          {"{'type': 'string', 'minLength': 2, 'maxLength': 3}",
           {"'ab'", "'日本語'", "'\\ud83d\\ude00\\n😀'"},
           {"'日'", "'\\ud83d\\ude00'", "'abcd'"}});
}

Test(schema, common_formats_are_enforced)
{
    CHECK({"{'type': 'string', 'format': 'date'}",
           {"'2024-02-29'", "'2000-02-29'", "'1999-12-31'"},
           {"'2023-02-29'", "'1900-02-29'", "'2024-04-31'", "'2024-13-01'", "'2024-01-00'", "'0000-01-01'"}},
          {"{'type': 'string', 'format': 'date-time'}",
           {"'2024-01-31T23:59:59Z'", "'2024-01-31T00:00:00.123-05:30'"},
           {"'2024-01-31T24:00:00Z'", "'2024-01-31T10:00:00'"}},
          {"{'format': 'uuid'}", {"'123e4567-e89b-12d3-a456-426614174000'"}, {"'123e4567-e89b-12d3-a456-42661417400'"}},
          {"{'format': 'ipv4'}", {"'192.0.2.255'"}, {"'192.0.2.256'", "'192.0.2.01'"}});
}

Test(schema, numbers_keep_their_bounds)
{
    CHECK({"{'type': 'integer'}", {"0", "-7", "9223372036854775807"}, {"1.0", "1e3", "9223372036854775808"}},
          {"{'type': 'integer', 'exclusiveMinimum': 0, 'maximum': 9007199254740993}",
           {"1", "9007199254740993"},
           {"0", "-1", "9007199254740994"}},
          {"{'type': 'integer', 'minimum': 1.5, 'maximum': 4, 'exclusiveMaximum': true}", {"2", "3"}, {"1", "4"}},
          {"{'type': 'number', 'minimum': 0, 'maximum': 1}", {"0", "0.999", "1", "1.00"}, {"-0.1", "1.01", "1e1"}},
          {"{'type': 'number', 'minimum': -90, 'maximum': -2}", {"-90.0", "-2.5", "-2"}, {"-90.1", "-1.9", "0"}},
          {"{'type': 'number', 'minimum': 0}", {"1e-5"}, {"-1"}});
}

Test(schema, integer_ranges_are_exact)
{
    static const int bounds[] = {-1001, -100, -19, -1, 0, 7, 10, 99, 345, 1000};
    struct trial trial = trial_open();
    for (size_t low = 0; low < COUNT_OF(bounds); low++) {
        for (size_t high = low; high < COUNT_OF(bounds); high++) {
            json_t *schema =
                json_pack("{ss si si}", "type", "integer", "minimum", bounds[low], "maximum", bounds[high]);
            rule line = grammar_sequence(trial.grammar,
                                         RULES(rule_of(&trial, schema), grammar_literal(trial.grammar, span_of("\n"))));
            trial_start(&trial, grammar_repeat(trial.grammar, line, 0, UNBOUNDED));
            for (int value = -1100; value <= 1100; value++) {
                char text[16];
                snprintf(text, sizeof text, "%d\n", value);
                if (matcher_accept(trial.matcher, span_of(text)) != (bounds[low] <= value && value <= bounds[high]))
                    cr_assert_fail("%d between %d and %d", value, bounds[low], bounds[high]);
            }
        }
    }
    trial_close(&trial);
}

Test(schema, enums_and_constants_are_spelled_out)
{
    CHECK({"{'enum': ['a', 'ab', 'é\\n', 1, 12, 0.1, null, {'k': [1, 2]}]}",
           {"'a'", "'ab'", "'é\\n'", "1", "12", "0.1", "null", "{'k': [1, 2]}"},
           {"'b'", "2", "'a"}},
          {"{'type': 'string', 'enum': ['a', 1]}", {"'a'"}, {"1"}},
          {"{'allOf': [{'enum': [1, 2]}, {'enum': [2, 3]}]}", {"2"}, {"1", "3"}},
          {"{'const': false}", {"false"}, {"true"}});
}

Test(schema, properties_come_in_order_and_optional_ones_may_be_skipped)
{
    CHECK({"{'properties': {'z': {'type': 'integer'}, 'b': {}, 'a': {}, 'no': false}, 'required': ['b']}",
           {"{'b': 1}", "{'z': 1, 'b': 1}", "{'b': 1, 'a': 2}", "{'z': 1, 'b': 1, 'a': 2}"},
           {"{}", "{'z': 1}", "{'b': 1, 'z': 1}", "{'z': 'x', 'b': 1}", "{'b': 1, 'x': 1}", "{'b': 1, 'no': 1}", "1"}},
          {"{'properties': {'a': {}, 'q\\'': {}}}", {"{}", "{'q\\'': 1}"}, {"{, 'q\\'': 1}", "{'a': 1, 'a': 1}"}},
          {"{'type': 'object', 'required': ['id']}", {"{'id': 1}", "{'id': 1, 'x': 2}"}, {"{}"}},
          {"{'type': 'object', 'properties': {}, 'additionalProperties': false}", {"{}"}, {"{'a': 1}"}});
}

Test(schema, additional_properties_cannot_pose_as_named_ones)
{
    CHECK(
        {"{'properties': {'ab': {'type': 'null'}, 'é': {'type': 'null'}}, 'additionalProperties': {'type': 'integer'}}",
         {"{'a': 1, 'abc': 2, '': 3, 'aé': 4}", "{'ab': null, 'x': 1}"},
         {"{'ab': 1}", "{'\\u0061b': 1}", "{'é': 1}", "{'x': null}"}},
        {"{'type': 'object', 'patternProperties': {'^x': {}}, 'additionalProperties': false}", {"{'x1': 1}"}, {"1"}});
}

Test(schema, arrays_keep_their_items_and_lengths)
{
    CHECK({"{'items': {'type': 'integer'}, 'minItems': 2, 'maxItems': 3}",
           {"[1, 2]", "[1, 2, 3]"},
           {"[]", "[1]", "[1, 2, 3, 4]", "[1, null]"}},
          {"{'type': 'array', 'maxItems': 0}", {"[]"}, {"[1]"}},
          {"{'prefixItems': [{'const': 1}, {'const': 2}], 'items': false, 'minItems': 1}",
           {"[1]", "[1, 2]"},
           {"[]", "[2]", "[1, 2, 3]"}},
          {"{'items': [{'const': 1}], 'additionalItems': {'const': 2}}", {"[]", "[1, 2, 2]"}, {"[1, 1]"}});
}

Test(schema, schemas_combine)
{
    CHECK({"{'allOf': [{'$ref': '#/definitions/a~1b%20c'}, {'properties': {'n': {'maximum': 5}, 'm': {}}, 'required': "
           "['m']}], 'definitions': {'a/b c': {'properties': {'n': {'type': 'integer'}}, 'required': ['n']}}}",
           {"{'n': 5, 'm': 0}"},
           {"{'n': 6, 'm': 0}", "{'n': 'x', 'm': 0}", "{'n': 5}", "{'m': 0}"}},
          {"{'properties': {'a': {}, 'b': {}}, 'oneOf': [{'required': ['a']}, {'required': ['b']}]}",
           {"{'a': 1}", "{'b': 1}"},
           {"{}"}},
          {"{'prefixItems': [{'const': 1}, {'$ref': '#/prefixItems/0'}]}", {"[1, 1]"}, {"[1, 2]"}},
          {tree_schema,
           {"{'name': 'a', 'children': [{'name': 'b', 'size': null, 'children': [{'name': 'c'}]}]}"},
           {"{'name': 'a', 'children': [{'name': 'b', 'children': [{}]}]}"}},
          {sum_schema, {"{'a': {'a': 1, 'op': '-'}, 'op': '+'}"}, {"{'a': {'a': 1, 'op': '*'}, 'op': '+'}"}});
}

Test(schema, what_cannot_be_enforced_is_let_through)
{
    CHECK({"{'type': 'string', 'pattern': '^a$', 'format': 'email', 'not': {}}", {"'b'"}, {"1"}},
          {"{'items': {'$ref': '#/$defs/gone'}}", {"[1, 'a']"}, {"1"}}, {"{'$ref': 'other.json'}", {"1"}, {"x"}},
          {"{'$ref': '#'}", {"1"}, {"x"}}, {"{'anyOf': [{'$ref': '#'}, {'type': 'null'}]}", {"null", "1"}, {"x"}},
          {"false", {"1"}, {"x"}}, {"{'enum': []}", {"1"}, {"x"}},
          {"{'properties': {'me': {'$ref': '#'}, 'n': {'type': 'integer'}}, 'required': ['me', 'n']}",
           {"{'me': null, 'n': 1}"},
           {"{'me': null, 'n': null}"}},
          {"{'type': 'array', 'minItems': 1e18, 'maxItems': 1e300}", {"[]"}, {"1"}},
          {"{'type': 'string', 'maxLength': 4000000000}", {"'a'"}, {"1"}},
          {"{'type': 'integer', 'minimum': 1e30, 'maximum': -1e300}", {"1"}, {"1.5"}},
          {"{'type': 7, 'properties': [], 'required': [1], 'anyOf': {}, '$ref': 1, 'enum': 1}", {"{}"}, {"x"}});
}

Test(schema, a_long_enum_keeps_every_value)
{
    struct trial trial = trial_open();
    json_t *values = json_array();
    for (int i = 0; i < 10000; i++)
        json_array_append_new(values, json_sprintf("v%d", i));
    rule start = rule_of(&trial, json_pack("{so}", "enum", values));
    cr_assert(fits(&trial, start, "'v0'") && fits(&trial, start, "'v9999'") && !fits(&trial, start, "'v10000'"));
    trial_close(&trial);
}

Test(schema, a_product_of_branches_too_large_to_list_is_let_through, .timeout = 60)
{
    struct trial trial = trial_open();
    json_t *parts = json_array();
    for (int i = 0; i < 15; i++)
        json_array_append_new(parts, sample_json("{'anyOf': [{'minLength': 1}, {'maxLength': 9}, {'items': {'$ref': "
                                                 "'#'}}, {'minimum': 0}, {'required': ['a']}]}"));
    cr_assert(fits(&trial, rule_of(&trial, json_pack("{so}", "allOf", parts)), "'text'"));
    trial_close(&trial);
}
