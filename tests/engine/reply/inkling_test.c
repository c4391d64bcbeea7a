#include "tests/engine/reply/transcript.h"

#define MODEL "<|message_model|>"
#define END "<|end_message|>"
#define THINKS(text) "<|content_thinking|>" text END
#define SAYS(text) "<|content_text|>" text END
#define INVOKE "<|content_invoke_tool_json|>"
#define CALLS(name, arguments) INVOKE "{\"name\":\"" name "\",\"args\":" arguments "}" END

#define LONG "A value so long that the parser has given up reading the call after every single character of it."

TestSuite(inkling, .init = open_toolbox, .fini = close_toolbox);

static struct reply_rules rules(void)
{
    return (struct reply_rules){{.calls = &inkling_call_syntax, .layout = &inkling_layout}, .toolbox = &toolbox};
}

Test(inkling, messages_come_by_their_kind_and_byte_for_byte)
{
    check(rules(), THINKS(" a\n") MODEL SAYS("\nb ") MODEL THINKS("c") MODEL SAYS("d"), "« a\n»‹\nb ›«\n\nc»‹\n\nd›");
    check_so_far(rules(), THINKS("a") MODEL "<|content_text|>b", "«a»‹b›");
}

Test(inkling, each_call_comes_as_soon_as_it_is_whole)
{
    check_so_far(rules(),
                 THINKS("a") MODEL SAYS("b") MODEL "put" CALLS("put", "{\"count\":\"3\",\"text\":\"" LONG END "\"}"),
                 "«a»‹b›put{\"count\": 3, \"text\": \"" LONG END "\"}");
    check(rules(), "now" CALLS("now", "{}") MODEL "put" CALLS("put", "{}"), "now{}put{}");
}

Test(inkling, parts_of_a_header_may_be_missing)
{
    check(rules(), CALLS("now", "{}"), "now{}");
    check(rules(), MODEL THINKS("a") SAYS("b"), "«a»‹b›");
    check(rules(), "<|content_thinking|>a" MODEL "b c", "«a»‹b c›");
    check(rules(), "now" INVOKE "{\"name\":\"now\"}", "now{}");
    check(rules(), SAYS("a") MODEL "no", "‹a›");
}

Test(inkling, what_is_no_call_stays_text)
{
    check(rules(), "get" CALLS("get", "{}") MODEL SAYS("a"), "‹get" INVOKE " {\"name\":\"get\",\"args\":{}}\n\na›");
    check(rules(), "put" INVOKE "{\"name\":\"put\",\"args\":{\"te", "‹put" INVOKE " {\"name\":\"put\",\"args\":{\"te›");
    check_stays_text(rules(), "Calls go from " INVOKE " to " END " each.");
}
