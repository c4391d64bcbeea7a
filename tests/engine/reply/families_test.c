/* The calls of gemma-4, Kimi-K2, DeepSeek and GLM. */
#include "tests/engine/reply/transcript.h"

#define Q(text) "<|\"|>" text "<|\"|>"
#define GEMMA(name, arguments) "<|tool_call>call:" name "{" arguments "}<tool_call|>"
#define KIMI(id, arguments) "<|tool_call_begin|>" id "<|tool_call_argument_begin|>" arguments "<|tool_call_end|>"
#define KIMI_SECTION(calls) "<|tool_calls_section_begin|>" calls "<|tool_calls_section_end|>"
#define DEEPSEEK(name, arguments) "<｜tool▁call▁begin｜>" name "<｜tool▁sep｜>" arguments "<｜tool▁call▁end｜>"
#define FENCED(name, arguments) DEEPSEEK("function", name "\n```json\n" arguments "\n```")
#define DEEPSEEK_SECTION(calls) "<｜tool▁calls▁begin｜>" calls "<｜tool▁calls▁end｜>"
#define GLM(name, arguments) "<tool_call>" name arguments "</tool_call>"
#define ARG(key, value) "<arg_key>" key "</arg_key><arg_value>" value "</arg_value>"

#define LONG "A value so long that the parser has given up reading the call after every single character of it."
#define OBJECT "{\"count\": 3, \"text\": \"" LONG "\"}"

TestSuite(families, .init = open_toolbox, .fini = close_toolbox);

/* Each calls put with OBJECT, and then now. */
static const struct {
    const struct call_syntax *syntax;
    const char *opening, *first, *rest;
} samples[] = {
    {&gemma_call_syntax, "", GEMMA("put", "count:3,text:" Q(LONG)), GEMMA("now", "")},
    {&kimi_call_syntax, "<|tool_calls_section_begin|>", KIMI("functions.put:0", OBJECT),
     KIMI("functions.now:1", "{}") "<|tool_calls_section_end|>"},
    {&deepseek_call_syntax, "<｜tool▁calls▁begin｜>", DEEPSEEK("put", OBJECT),
     DEEPSEEK("now", "{}") "<｜tool▁calls▁end｜>"},
    {&fenced_call_syntax, "<｜tool▁calls▁begin｜>", FENCED("put", OBJECT),
     "\n" FENCED("now", "{}") "<｜tool▁calls▁end｜>"},
    {&glm_call_syntax, "", GLM("put", ARG("count", "3") ARG("text", LONG)), GLM("now", "")},
};

Test(families, each_call_comes_as_soon_as_it_is_whole)
{
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        char reply[1024];
        snprintf(reply, sizeof reply, "<think>a</think>b\n%s%s", samples[i].opening, samples[i].first);
        check_so_far(rules_of(samples[i].syntax), reply, "«a»‹b›put" OBJECT);
        snprintf(reply, sizeof reply, "<think>a\n%s%s%s\n", samples[i].opening, samples[i].first, samples[i].rest);
        check(rules_of(samples[i].syntax), reply, "«a»put" OBJECT "now{}");
    }
}

Test(families, a_call_that_is_cut_off_anywhere_comes_whole_or_as_text)
{
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        char reply[1024], text[1100];
        int size = snprintf(reply, sizeof reply, "%s%s", samples[i].opening, samples[i].first);
        for (int cut = 1; cut < size; cut++) {
            struct transcript transcript;
            struct span start = {reply, (size_t)cut};
            transcribe(rules_of(samples[i].syntax), start, 1, 1, true, &transcript);
            int valid_size = (int)unicode_valid_size(start);
            snprintf(text, sizeof text, "‹%.*s%s›", valid_size, reply, valid_size < cut ? "\xef\xbf\xbd" : "");
            bool is_text = strcmp(transcript.text, text) == 0;
            insist(is_text || strcmp(transcript.text, "put" OBJECT) == 0, transcript.text, start);
        }
    }
}

Test(families, a_mention_of_the_opener_keeps_streaming)
{
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        char reply[128], expected[160];
        snprintf(reply, sizeof reply, "Use %s here", samples[i].syntax->openers[0]);
        snprintf(expected, sizeof expected, "‹%s›", reply);
        check_so_far(rules_of(samples[i].syntax), reply, expected);
    }
}

Test(families, what_is_no_sound_call_comes_as_text)
{
    static const char *const replies[] = {
        GEMMA("other", ""),
        GEMMA("puts", ""),
        GEMMA("put", "count"),
        GEMMA("put", "count:,text:1"),
        GEMMA("put", "list:[1}"),
        GEMMA("put", "text:" Q("a") Q("b")),
        GEMMA("put", "text:<|\"|>a"),
        KIMI_SECTION(KIMI("functions.other:0", "{}")),
        KIMI_SECTION(KIMI("call_1", "{}")),
        KIMI_SECTION(KIMI("functions.put:0", "[1]")),
        KIMI_SECTION(""),
        DEEPSEEK_SECTION(DEEPSEEK("put", "{\"text\": \"say \"hi\"\"}")),
        DEEPSEEK_SECTION(FENCED("other", "{}")),
        GLM("other", ""),
        GLM("put", "{\"count\": 1}"),
        GLM("put", "<arg_key>count</arg_key>"),
        GLM("put", "<arg_key>count</arg_key><arg_value>1"),
    };
    for (size_t i = 0; i < COUNT_OF(replies); i++)
        for (size_t s = 0; s < COUNT_OF(samples); s++)
            check_stays_text(rules_of(samples[s].syntax), replies[i]);
}

Test(families, gemma_thinks_in_a_channel)
{
    struct reply_rules rules = rules_of(&gemma_call_syntax);
    rules.format.layout = &thought_layout;
    check(rules, "<|channel>thought\na <think>\n<channel|>b", "«a <think>»‹b›");
    check(rules, "<|channel>thought\n<channel|>" GEMMA("now", ""), "now{}");
}

Test(families, gemmas_values_become_json_of_the_declared_types)
{
    struct reply_rules rules = rules_of(&gemma_call_syntax);
    check(rules, GEMMA("put", "map:{a b:[1.50,-2e-05,true,None,[],{}],xml:lang:" Q("") "," Q("k,") ":{é:null}}"),
          "put{\"map\": {\"a b\": [1.50, -2e-05, true, null, [], {}], \"xml:lang\": \"\", \"k,\": {\"é\": null}}}");
    check(rules, GEMMA("put", "text:" Q(" \"a\\n\"\n},<tool_call|>")),
          "put{\"text\": \" \\\"a\\\\n\\\"\\n},<tool_call|>\"}");
    check(rules, GEMMA("put", "text:12345,count:" Q("3")), "put{\"text\": \"12345\", \"count\": 3}");
}

Test(families, slips_are_mended)
{
    const char *expected = "put{\"text\": \"a\", \"list\": [1]}";
    check(rules_of(&gemma_call_syntax), GEMMA("put", " \"text\": 'a', list: [1,], "), expected);
    check(rules_of(&gemma_call_syntax), "<|tool_call>put{text:a,list:[1<tool_call|>", expected);
    check(rules_of(&kimi_call_syntax), KIMI(" put ", " {'text': 'a', 'list': [1"), expected);
    check(rules_of(&kimi_call_syntax),
          KIMI_SECTION("\n<|tool_call_begin|>functions.now:0<|tool_call_argument_begin|>{}"), "now{}");
    check(rules_of(&deepseek_call_syntax), FENCED("put", "{\"text\": \"a\", \"list\": \"[1]\"}"), expected);
    check(rules_of(&fenced_call_syntax), DEEPSEEK("now", ""), "now{}");
    check(rules_of(&glm_call_syntax),
          GLM("put\n", ARG("text", "a") "\n<arg_key>list</arg_key>\n<arg_value>[1]</arg_value>\n"), expected);
}

Test(families, glms_strings_stay_byte_for_byte)
{
    check(rules_of(&glm_call_syntax),
          GLM("put", ARG("text", "\n1</arg_value>.</tool_call>\n") ARG("id", "7") ARG("flag", "true")),
          "put{\"text\": \"\\n1</arg_value>.</tool_call>\\n\", \"id\": \"7\", \"flag\": true}");
}

Test(families, a_name_may_start_like_another_or_like_a_word_of_the_syntax)
{
    struct tool named[] = {{"f", NULL}, {"function", NULL}, {"functions", NULL}};
    struct reply_rules rules = rules_of(&deepseek_call_syntax);
    rules.toolbox = &(struct toolbox){named, COUNT_OF(named)};
    check(rules, DEEPSEEK("function", "{}") DEEPSEEK("f", "{}") FENCED("function", "{}"), "function{}f{}function{}");
    rules.format.calls = &kimi_call_syntax;
    check(rules, KIMI("functions.functions:0", "{}") KIMI("f:1", "{}"), "functions{}f{}");
}

/* Overwrites some stretches of a sound reply with others of it, and with noise. */
static struct span damaged(const char *sound, uint64_t noise, char *reply)
{
    size_t size = strlen(sound);
    memcpy(reply, sound, size + 1);
    for (uint64_t left = 1 + noise % 3; left > 0; left--) {
        noise = scramble(noise);
        size_t to = (noise & 0xffff) % size, from = (noise >> 16 & 0xffff) % size;
        memcpy(reply + to, sound + from, MIN(noise >> 32 & 15, size - MAX(to, from)));
        if (noise >> 40 & 1)
            reply[to] = (char)(noise >> 48);
    }
    return (struct span){reply, size};
}

Test(families, damaged_replies_give_valid_parts_however_they_are_cut)
{
    static const struct {
        struct reply_format format;
        const char *reply;
    } sound[] = {
        {{&gemma_call_syntax, &thought_layout, false},
         "<|channel>thought\na<channel|>" GEMMA("put", "map:{a:[1,{b:'c'}],d:" Q("é") "},count:2")},
        {{&kimi_call_syntax, &think_layout, false},
         "<think>a</think>" KIMI_SECTION(KIMI("functions.put:0", "{\"list\": [1, \"é\"]}"))},
        {{&fenced_call_syntax, NULL, false},
         "a" DEEPSEEK_SECTION(FENCED("put", "{\"count\": 1}") DEEPSEEK("now", "{}"))},
        {{&glm_call_syntax, &think_layout, false},
         "<think>a</think>" GLM("put", ARG("map", "{\"a\": 1}") ARG("text", "é"))},
        {{&harmony_call_syntax, &harmony_layout, false},
         "<|channel|>analysis<|message|>a<|end|><|start|>assistant to=functions.put<|channel|>commentary json"
         "<|message|>{\"count\": 1}<|call|><|start|>assistant<|channel|>final<|message|>é"},
    };
    for (size_t i = 0; i < COUNT_OF(sound); i++) {
        size_t call_count = 0;
        for (uint64_t seed = 1; seed <= 600; seed++) {
            char reply[512];
            struct span text = damaged(sound[i].reply, scramble(seed), reply);
            struct reply_rules rules = {
                .format = sound[i].format, .toolbox = &toolbox, .reasoning_as_text = seed % 4 == 0};
            struct transcript whole, cut;
            transcribe(rules, text, text.size, 1, true, &whole);
            transcribe(rules, text, 1, 1 + seed % 5, true, &cut);
            insist(whole.size == cut.size && memcmp(whole.text, cut.text, whole.size) == 0, "the cuts matter", text);
            call_count += whole.call_count;
        }
        cr_assert_gt(call_count, 5, "sample %zu", i);
    }
}
