/* Schemas with long lists. */
#include "engine/text/reply/calls.h"
#include "tests/engine/grammar/samples.h"

static json_t *words(int first, int count)
{
    json_t *list = json_array();
    for (int i = first; i < first + count; i++)
        json_array_append_new(list, json_sprintf("v%d", i));
    return list;
}

/* Takes over `item`. */
static json_t *repeated(json_t *item, int count)
{
    json_t *list = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(list, json_deep_copy(item));
    json_decref(item);
    return list;
}

/* Takes over the parameters. */
static rule tagged_call(struct trial *trial, json_t *parameters)
{
    rule call = glm_call_syntax.describe(trial->grammar, &(struct tool){"f", parameters});
    json_decref(parameters);
    return call;
}

#define CALL(key, value) "<tool_call>f<arg_key>" key "</arg_key><arg_value>" value "</arg_value></tool_call>"

Test(limits, long_enums_are_checked_against_each_other)
{
    struct trial trial = trial_open();
    rule start = rule_of(&trial, json_pack("{so s[{so}]}", "enum", words(0, 600), "allOf", "enum", words(500, 600)));
    cr_assert(fits(&trial, start, "'v500'") && !fits(&trial, start, "'v499'") && !fits(&trial, start, "'v600'"));
    trial_close(&trial);
}

Test(limits, a_long_enum_between_tags_keeps_every_value)
{
    struct trial trial = trial_open();
    rule start = tagged_call(&trial, json_pack("{s{s{so}}}", "properties", "a", "enum", words(0, 3000)));
    cr_assert(fits(&trial, start, CALL("a", "v0")) && fits(&trial, start, CALL("a", "v2999")));
    cr_assert_not(fits(&trial, start, CALL("a", "v3000")));
    trial_close(&trial);
}

/* Each branch goes through the list beside it, and makes hardly a rule of it. */
Test(limits, a_list_is_paid_for_as_often_as_it_is_read)
{
    static const char *const keywords[][2] = {
        {"type", "'null'"}, {"prefixItems", "true"}, {"required", "0"}, {"enum", "0"}};
    for (size_t i = 0; i < COUNT_OF(keywords); i++) {
        struct trial trial = trial_open();
        rule start = rule_of(&trial, json_pack("{so so}", keywords[i][0], repeated(sample_json(keywords[i][1]), 1000),
                                               "anyOf", repeated(sample_json("{'type': 'null'}"), 1000)));
        cr_assert(grammar_is_spent(trial.grammar) && fits(&trial, start, "null"), "%s", keywords[i][0]);
        trial_close(&trial);
    }
}

Test(limits, arguments_between_tags_are_let_through_once_the_grammar_is_spent)
{
    struct trial trial = trial_open();
    json_t *properties = json_object(), *list = words(0, 1);
    for (int i = 0; i < 200; i++)
        json_object_set_new(properties, (char[]){(char)('a' + i / 26), (char)('a' + i % 26), '\0'},
                            sample_json("{'$ref': '#/e'}"));
    json_t *zeros = repeated(json_integer(0), 3000);
    json_array_extend(list, zeros);
    json_decref(zeros);
    rule start =
        tagged_call(&trial, json_pack("{so s{ss so}}", "properties", properties, "e", "type", "string", "enum", list));
    cr_assert(fits(&trial, start, CALL("aa", "v0")) && !fits(&trial, start, CALL("aa", "x")));
    cr_assert(fits(&trial, start, CALL("hr", "x")));
    trial_close(&trial);
}
