#include "tests/engine/reply/transcript.h"
#include "tests/support/models.h"

#define NEXT "<|end|><|start|>assistant"
#define ON(channel) "<|channel|>" channel "<|message|>"
#define TO(name) ON("commentary to=functions." name " <|constrain|>json")

TestSuite(harmony, .init = open_toolbox, .fini = close_toolbox);

static struct reply_rules harmony(void)
{
    return (struct reply_rules){.format = {.calls = &harmony_call_syntax, .layout = &harmony_layout},
                                .toolbox = &toolbox};
}

static const char *text_of(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

/* Members are parted by ", " and ": ", and are otherwise as the model wrote them. */
static void note_call(struct transcript *expected, const char *name, const char *arguments)
{
    json_t *object = json_loads(arguments, 0, NULL), *value;
    const char *key, *gap = "";
    switch_kind(expected, PART_CALL);
    note(expected, span_of(name));
    note(expected, span_of("{"));
    json_object_foreach (object, key, value) {
        char member[256], *spelling = json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT);
        snprintf(member, sizeof member, "%s\"%s\": %s", gap, key, spelling);
        note(expected, span_of(member));
        free(spelling);
        gap = ", ";
    }
    note(expected, span_of("}"));
    json_decref(object);
}

Test(harmony, replies_are_parted_as_by_openai_harmony)
{
    json_t *fixture = oracle_fixture("harmony.json"), *entry, *message;
    size_t i, m;
    json_array_foreach (json_object_get(fixture, "cases"), i, entry) {
        struct transcript expected = {.open_kind = PART_CALL};
        bool has_come[PART_CALL] = {0};
        json_array_foreach (json_object_get(entry, "messages"), m, message) {
            const char *dot = strchr(text_of(message, "recipient"), '.');
            if (dot) {
                note_call(&expected, dot + 1, text_of(message, "text"));
                continue;
            }
            int kind = strcmp(text_of(message, "channel"), "analysis") == 0 ? PART_REASONING : PART_TEXT;
            switch_kind(&expected, kind);
            note(&expected, span_of(has_come[kind] ? "\n\n" : ""));
            note(&expected, span_of(text_of(message, "text")));
            has_come[kind] = true;
        }
        switch_kind(&expected, PART_CALL);
        check(harmony(), text_of(entry, "reply"), expected.text);
    }
    json_decref(fixture);
}

Test(harmony, text_streams_and_only_headers_and_calls_wait)
{
    check_so_far(harmony(), ON("analysis") "a " NEXT "<|channel|>fin", "«a »");
    check_so_far(harmony(), ON("final") "a <b> \n", "‹a <b> \n›");
    check_so_far(harmony(), TO("put") "{\"count\": 1}", "");
    check_so_far(harmony(), TO("put") "{\"count\": 1}<|call|>", "put{\"count\": 1}");
}

Test(harmony, slips_in_headers_and_calls_are_mended)
{
    check(harmony(), "No header to=see", "‹No header to=see›");
    check(harmony(), "<|start|>assistant" ON("analysis") "a" ON("final") "b", "«a»‹b›");
    check(harmony(), ON("analysis") "a<|end|>" ON("final <|constrain|>json") "{}", "«a»‹{}›");
    check(harmony(), ON("commentary to=put") "{'count': '1',<|call|>", "‹to=put {'count': '1',›");
    check(harmony(), ON("commentary to=put") "{'count': '1'<|call|>", "put{\"count\": 1}");
    check(harmony(), TO("now") "<|call|>", "now{}");
    check(harmony(), TO("now") "{}" NEXT ON("final") "a", "now{}‹a›");
    check(harmony(), TO("now") "{}", "now{}");
}

Test(harmony, a_header_that_is_cut_off_shows_as_nothing)
{
    check(harmony(), "<|channel|>ana", "");
    check(harmony(), ON("analysis") "a" NEXT "<|channel|>", "«a»");
}

Test(harmony, what_is_no_sound_call_keeps_its_address_and_its_channel)
{
    check(harmony(), TO("other") "{}<|call|>", "‹to=functions.other {}›");
    check(harmony(), TO("put") "{\"text\": \"cut o", "‹to=functions.put {\"text\": \"cut o›");
    check(harmony(), ON("analysis") "a" NEXT ON("analysis to=python code") "1 + 1", "«a\n\nto=python 1 + 1»");
    struct reply_rules rules = harmony();
    rules.format.calls = NULL;
    check(rules, TO("now") "{}", "‹to=functions.now {}›");
}

Test(harmony, prose_and_strings_may_hold_the_tags)
{
    check_so_far(harmony(), ON("final") "Put <|end|> last, `<|channel|>` and <|message|> first.",
                 "‹Put <|end|> last, `<|channel|>` and <|message|> first.›");
    check(harmony(), TO("put") "{\"text\": \"" NEXT ON("final") "<|call|>\"}",
          "put{\"text\": \"" NEXT ON("final") "<|call|>\"}");
    struct reply_rules rules = harmony();
    rules.is_constrained = true;
    check(rules, ON("analysis") ON("final") NEXT ON("final") "\"" NEXT ON("final") "\"",
          "«" ON("final") "»‹\"" NEXT ON("final") "\"›");
}

Test(harmony, reasoning_that_stays_in_the_text_comes_in_think_tags)
{
    struct reply_rules rules = harmony();
    rules.reasoning_as_text = true;
    check(rules, ON("analysis") "a" NEXT ON("analysis") "b" NEXT ON("final") "c", "‹<think>a\n\nb</think>c›");
    check(rules, ON("analysis") "a" NEXT TO("now") "{}", "‹<think>a</think>›now{}");
}
