#include "tests/engine/reply/transcript.h"

#define CALL "<tool_call>\n{\"name\": \"now\", \"arguments\": {}}\n</tool_call>"
#define BAD "\xef\xbf\xbd"

TestSuite(prose, .init = open_toolbox, .fini = close_toolbox);

Test(prose, without_rules_all_is_text_and_nothing_waits)
{
    check_stays_text((struct reply_rules){0}, " \n<think>a</think> " CALL "\n");
    check_so_far((struct reply_rules){0}, " <tool_ \n", "‹ <tool_ \n›");
}

Test(prose, reasoning_is_set_apart_and_trimmed)
{
    struct reply_rules rules = rules_of(NULL);
    check(rules, "\n<think>\n a\n\nb \n</think>\n\nc\n", "«a\n\nb»‹c\n›");
    check(rules, "<think>\n\n</think>\n\n    indented", "‹    indented›");
    check(rules, "<think>a</think> b", "«a»‹b›");
    check(rules, "<think>cut off </thi", "«cut off </thi»");
    check(rules, "<think>a\n</think>\n\n", "«a»");
}

Test(prose, only_the_start_opens_reasoning)
{
    check_stays_text(rules_of(NULL), " Write <think>a</think> there.");
    check(rules_of(NULL), "<think>a<think></think>b</think>", "«a<think>»‹b</think>›");
}

Test(prose, the_prompt_may_have_opened_the_reasoning)
{
    struct reply_rules rules = rules_of(NULL);
    rules.starts_reasoning = true;
    check(rules, "a\n</think>\n\nb", "«a»‹b›");
    check(rules, "<think>\na</think>b", "«a»‹b›");
}

Test(prose, reasoning_may_stay_in_the_text)
{
    struct reply_rules rules = rules_of(&json_call_syntax);
    rules.reasoning_as_text = true;
    check_stays_text(rules, "\n<think>\na\n</think>\n\nb");
    rules.starts_reasoning = true;
    check(rules, "a\n</think>\n\n" CALL, "‹<think>\na\n</think>›now{}");
}

Test(prose, blanks_around_calls_are_dropped)
{
    struct reply_rules rules = rules_of(&json_call_syntax);
    check(rules, "<think>a</think>\n\n" CALL "\n" CALL "\n", "«a»now{}now{}");
    check(rules, "Before.\n\n" CALL "\nAfter.\n", "‹Before.›now{}‹\nAfter.\n›");
    check(rules, CALL "\nAfter.", "now{}‹After.›");
}

Test(prose, a_whole_call_ends_unclosed_reasoning)
{
    struct reply_rules rules = rules_of(&json_call_syntax);
    check_so_far(rules, "<think>a\n" CALL, "«a»now{}");
    check(rules, "<think>a\n" CALL "\n</think>\n\nb", "«a»now{}‹b›");
}

Test(prose, a_mention_of_the_tag_stays_prose_and_keeps_streaming)
{
    struct reply_rules rules = rules_of(&json_call_syntax);
    check_so_far(rules, "<think>Use <tool_call> t", "«Use <tool_call> t»");
    check_so_far(rules, "<think><tool_call>{\"name\": \"now\"} is how</think>b",
                 "«<tool_call>{\"name\": \"now\"} is how»‹b›");
    check(rules, "<think><tool_call>{\"na</think>b", "«<tool_call>{\"na»‹b›");
    check(rules, "Say <tool_call>" CALL, "‹Say <tool_call>›now{}");
}

Test(prose, a_constrained_reply_has_calls_only_in_place_of_its_text)
{
    struct reply_rules rules = rules_of(&json_call_syntax);
    rules.is_constrained = true;
    check(rules, "<think>" CALL "</think>" CALL "\n" CALL, "«" CALL "»now{}now{}");
    check_stays_text(rules, "\"<tool_call>{'name': 'now'}</tool_call>\"");
}

Test(prose, a_single_call_ends_the_reply)
{
    struct reply_rules rules = rules_of(&json_call_syntax);
    rules.single_call = true;
    check(rules, CALL "\n" CALL "more", "now{}");
}

Test(prose, stops_end_the_text_and_are_held_back_while_they_may_match)
{
    const struct span stops[] = {span_of("aab"), span_of("é!"), span_of(""), span_of("b")};
    struct reply_rules rules = {.stops = stops, .stop_count = 3};
    check(rules, "xaaabx", "‹xa›stop 0");
    check(rules, "èé!", "‹è›stop 1");
    check_so_far(rules, "xaaa", "‹xa›");
    check(rules, "xaaa", "‹xaaa›");
    rules.stop_count = 4;
    check(rules, "aab", "stop 0");
}

Test(prose, stops_spare_reasoning_and_calls)
{
    const struct span stops[] = {span_of("now"), span_of("\n")};
    struct reply_rules rules = rules_of(&json_call_syntax);
    rules.stops = stops;
    rules.stop_count = 2;
    check(rules, "<think>now\nthen</think>\n\nno\n" CALL "w, now", "«now\nthen»‹no›now{}‹w, ›stop 0");
    check(rules, "a\n", "‹a›stop 1");
}

Test(prose, each_fragment_or_stray_byte_becomes_one_replacement)
{
    struct reply_rules rules = {0};
    check(rules, "é€😀", "‹é€😀›");
    check(rules, "\xf0\x9f\x98x\x80\xe2\x82", "‹" BAD "x" BAD BAD "›");
    check(rules, "\xc0\x80\xed\xa0\x80\xf4\x90\xff", "‹" BAD BAD BAD BAD BAD BAD BAD BAD "›");
    check_so_far(rules, "x\xe2\x82", "‹x›");
}

/* clang-format off */
static const char *const scraps[] = {
    "<think>", "</think>", "<tool_call>", "</tool_call>", "<|tool_call|>", "<function=put>", "</function>",
    "<parameter=text>", "<parameter=map>", "</parameter>", "{\"name\": \"put\", \"arguments\": ", "{\"text\": ", "{", "}",
    "[", "]", "\"", "'", "\\", "\\ud83d", ",", ":", "\n", " ", "1", "None", "é", "end", CALL,
    "<tool_call>{\"name\": \"put\", \"arguments\": {\"map\": \"", "\"}}</tool_call>",
    "<function=put><parameter=list>", "</parameter></function></tool_call>",
};
/* clang-format on */

Test(prose, random_replies_give_valid_parts_however_they_are_cut)
{
    const struct call_syntax *const syntaxes[] = {&json_call_syntax, &parameter_call_syntax, &list_call_syntax};
    const struct span stop = span_of("endé");
    size_t call_counts[COUNT_OF(syntaxes)] = {0};
    for (uint64_t seed = 0; seed < 6000; seed++) {
        char reply[2048], *end = reply;
        uint64_t noise = scramble(seed);
        for (uint64_t left = 1 + noise % 24; left > 0; left--) {
            noise = scramble(noise);
            if (noise % 8)
                end = stpcpy(end, scraps[noise / 8 % COUNT_OF(scraps)]);
            else
                *end++ = (char)(noise >> 8);
        }
        struct reply_rules rules = rules_of(syntaxes[seed % 3]);
        rules.starts_reasoning = noise >> 20 & 1;
        rules.reasoning_as_text = noise >> 21 & noise >> 22 & 1;
        rules.stops = &stop;
        rules.stop_count = 1;
        struct span text = {reply, (size_t)(end - reply)};
        struct transcript whole, cut;
        transcribe(rules, text, text.size, 1, true, &whole);
        transcribe(rules, text, 1, 1 + seed / 3 % 5, true, &cut);
        insist(whole.size == cut.size && memcmp(whole.text, cut.text, whole.size) == 0, "the cuts matter", text);
        call_counts[seed % 3] += whole.call_count;
    }
    for (size_t i = 0; i < COUNT_OF(syntaxes); i++)
        cr_assert_gt(call_counts[i], 10);
}
