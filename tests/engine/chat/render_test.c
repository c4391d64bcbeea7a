/* Conversations, and templates that cannot take them as they come. */
#include "tests/engine/chat/talk.h"

#define EACH(body) "{% for m in messages %}" body "{% endfor %}{{ '>' if add_generation_prompt }}"
#define TURN "[{{ m.role }}:{{ m.content }}]"
#define REFUSE(condition) "{% if " condition " %}{{ raise_exception('no') }}{% endif %}"
#define TURN_WITH_CALLS(content) \
    "[{{ m.role }}:" content "{% for c in m.tool_calls or [] %}{{ c.function.arguments | tojson }}{% endfor %}]"
#define LISTS_TOOLS "{{ tools | tojson if tools }}"

static const char plain[] = EACH(TURN);
static const char with_tools[] = LISTS_TOOLS EACH(TURN_WITH_CALLS("{{ '' + m.content }}"));
static const char one_system[] = EACH(REFUSE("m.role == 'system' and not loop.first") TURN);
static const char alternating[] = EACH(REFUSE("(m.role == 'user') != (loop.index0 % 2 == 0)") TURN);

Test(render, what_a_template_can_take_reaches_it_unchanged)
{
    expect_text(render(plain, SYSTEM("a") SYSTEM("b") USER("c") USER("d") SYSTEM("e"), ""),
                "[system:a][system:b][user:c][user:d][system:e]>");
    expect_text(render("{{ messages | map(attribute='role') | join(' ') }}",
                       SAYS("developer", "a") USER("b") RESULT("c") ASSISTANT("d"), TOOLS),
                "developer user tool assistant");
}

Test(render, later_system_text_stays_where_it_stands)
{
    static const char dropping[] = EACH("{% if m.role != 'system' or loop.first %}" TURN "{% endif %}");
    static const char hoisting[] = "{% for m in messages if m.role == 'system' %}" TURN
                                   "{% endfor %}" EACH("{% if m.role != 'system' %}" TURN "{% endif %}");
    const char *const templates[] = {one_system, dropping, hoisting};
    for (size_t i = 0; i < COUNT_OF(templates); i++)
        expect_text(
            render(templates[i],
                   SAYS("developer", "a") SYSTEM("b") SYSTEM("c") USER("d") SYSTEM("e") ASSISTANT("f") USER("g"), ""),
            "[system:a\n\nb\n\nc][user:d][user:e][assistant:f][user:g]>");
}

Test(render, turns_are_joined_for_a_template_with_two_roles_in_turn)
{
    expect_text(render(alternating, SYSTEM("a") USER("b") ASSISTANT("c") ASSISTANT("d") SYSTEM("e") USER("f"), ""),
                "[user:a\n\nb][assistant:c\n\nd][user:e\n\nf]>");
    expect_text(render(alternating, ASSISTANT("a") USER("b"), ""), "[user:][assistant:a][user:b]>");
}

Test(render, parts_are_joined_as_the_template_would)
{
    static const char one[] = "{`role`: `user`, `content`: [{`type`: `text`, `text`: `a`}]},";
    static const char two[] =
        "{`role`: `user`, `content`: [{`type`: `text`, `text`: `a`}, {`type`: `text`, `text`: `b`}]},";
    static const char joining[] =
        EACH("{{ m.content if m.content is string else m.content | map(attribute='text') | join }}");
    expect_text(render(plain, one, ""), "[user:a]>");
    expect_text(render(plain, two, ""), "[user:a\nb]>");
    expect_text(render(joining, two, ""), "ab>");
}

Test(render, arguments_arrive_as_an_object_whatever_they_were)
{
    expect_part(render(with_tools, CALL("`content`: ``", "`{\\`x\\`: 1}`"), ""), "[assistant:{\"x\": 1}]");
    expect_part(render(with_tools, CALL("`content`: ``", "{`x`: 1}"), ""), "[assistant:{\"x\": 1}]");
    expect_part(render(with_tools, CALL("`content`: ``", "` `"), ""), "[assistant:{}]");
    expect_part(render(with_tools, CALL("`content`: ``", "`{x`"), ""), "[assistant:{\"arguments\": \"{x\"}]");
}

Test(render, null_content_stays_only_where_it_is_understood)
{
    static const char call[] = CALL("`content`: null", "{}");
    expect_text(render(with_tools, call, ""), "[assistant:{}]>");
    expect_text(render(LISTS_TOOLS EACH(TURN_WITH_CALLS("{{ m.content }}")), call, ""), "[assistant:{}]>");
    expect_text(render(LISTS_TOOLS EACH(TURN_WITH_CALLS("{{ '-' if m.content is none else m.content }}")), call, ""),
                "[assistant:-{}]>");
}

Test(render, calls_are_not_lost_on_a_template_that_is_particular_about_them)
{
    static const char only_beside_null[] =
        LISTS_TOOLS EACH("{% if m.content is none %}" TURN_WITH_CALLS("") "{% else %}" TURN "{% endif %}");
    expect_text(render(only_beside_null, CALL("`content`: ``", "{}"), ""), "[assistant:{}]>");
    expect_part(render(LISTS_TOOLS EACH(TURN), CALL("`content`: null", "{}"), ""), "<tool_call>\n{\"name\": \"f\"");
}

Test(render, a_template_without_tools_is_taught_them)
{
    struct rendered rendered =
        render(alternating, SYSTEM("s") USER("q") CALL("`content`: `ok`", "{`x`: 0.1}") RESULT("r") RESULT("t"), TOOLS);
    cr_expect_eq(rendered.format.calls, &json_call_syntax);
    expect_part(rendered, "[user:s\n\nYou can use these tools");
    expect_part(rendered, "\n{\"type\": \"function\", \"function\": {\"name\": \"f\"}}\n");
    expect_part(rendered,
                "\n\nq][assistant:ok\n<tool_call>\n{\"name\": \"f\", \"arguments\": {\"x\": 0.1}}\n</tool_call>]"
                "[user:<tool_response>\nr\n</tool_response>\n\n<tool_response>\nt\n</tool_response>]>");
}

Test(render, tools_and_ids_are_completed_for_a_template_that_insists)
{
    static const char strict[] =
        "{% for t in tools or [] %}{{ t.function.name + t.function.description }}{% endfor %}" EACH(
            REFUSE("m.role == 'tool' and (m.tool_call_id | length != 9 or m.tool_call_id != "
                   "loop.previtem.tool_calls[0].id)") TURN_WITH_CALLS("{{ m.content }}"));
    expect_text(render(strict, USER("q") CALL("`content`: ``", "{}") RESULT("r"), TOOLS),
                "f[user:q][assistant:{}][tool:r]>");
}

Test(render, reasoning_goes_under_the_name_that_the_template_reads)
{
    expect_text(render(LISTS_TOOLS EACH(TURN_WITH_CALLS("{{ m.thinking }}{{ m.content }}")),
                       CALL("`content`: ``, `reasoning_content`: `hm`", "{}"), ""),
                "[assistant:hm{}]>");
}

Test(render, a_last_answer_is_continued)
{
    static const char trimming[] = EACH("[{{ m.role }}:{{ m.content | trim }}]");
    expect_text(render(trimming, USER("a") ASSISTANT("a "), ""), "[user:a][assistant:a ");
    expect_text(render(plain, USER("a") ASSISTANT(""), ""), "[user:a]>");
    expect_text(render(plain, USER("a") ASSISTANT("b"), "`variables`: {`add_generation_prompt`: false}"),
                "[user:a][assistant:b]");
}

Test(render, an_effort_that_the_template_lacks_becomes_the_next_higher_one)
{
    static const char two[] = "{{ 'High' if reasoning_effort == 'high' else 'Max' }}" EACH("{{ m.content }}");
    expect_text(render(two, USER("a"), "`reasoning`: `low`"), "Higha>");
    expect_text(render(two, USER("a"), "`reasoning`: `on`"), "Maxa>");
    static const char three[] = "{{ raise_exception('No.') if thinking_effort and thinking_effort not in "
                                "['low', 'high', 'max'] else thinking_effort }}" EACH("{{ m.content }}");
    expect_text(render(three, USER("a"), "`reasoning`: `minimal`"), "lowa>");
    expect_text(render(three, USER("a"), "`reasoning`: `medium`"), "higha>");
    expect_text(render(three, USER("a"), "`reasoning`: `max`"), "maxa>");
}

Test(render, the_reasoning_setting_becomes_the_templates_variables)
{
    static const char shows[] = "{{ enable_thinking }} {{ thinking }} {{ reasoning_effort }}";
    expect_text(render(shows, USER("a"), ""), "  ");
    expect_text(render(shows, USER("a"), "`reasoning`: `none`"), "False False low");
    expect_text(render(shows, USER("a"), "`reasoning`: `on`"), "True True ");
    expect_text(render(shows, USER("a"), "`reasoning`: `max`"), "True True high");
    expect_text(render("{{ reasoning_effort == 'max' }}", USER("a"), "`reasoning`: `max`"), "True");
    expect_text(render(shows, USER("a"), "`reasoning`: `low`, `variables`: {`enable_thinking`: false}"), "False  low");
    expect_part(render(shows, USER("a"), "`reasoning`: `lots`"), "MISUSED: The reasoning effort");
}

Test(render, none_closes_a_think_block_that_has_no_switch)
{
    static const char thinker[] = EACH("[{{ m.content.split('</think>')[-1] }}]") "{{ '<think>\\n' }}";
    cr_expect(render(thinker, USER("a"), "").is_reasoning);
    struct rendered rendered = render(thinker, USER("a"), "`reasoning`: `none`");
    expect_text(rendered, "[a]><think>\n\n</think>\n\n");
    cr_expect_not(rendered.is_reasoning);
    cr_expect_not(render("{# <think></think> #}{{ messages[0].content }}", USER("<think>"), "").is_reasoning);
}

Test(render, a_fault_names_its_field)
{
    static const char *const cases[][3] = {
        {"", "", "messages must"},
        {"1,", "", "messages[0] must"},
        {USER("a") SAYS("robot", "b"), "", "messages[1].role"},
        {"{`role`: `user`, `content`: 1},", "", "messages[0].content must"},
        {"{`role`: `user`, `content`: [{`type`: `image_url`}]},", "", "messages[0].content[0]"},
        {"{`role`: `assistant`, `tool_calls`: [{}]},", "", "messages[0].tool_calls[0].function.name"},
        {USER("a"), "`tools`: [1]", "tools[0]"},
        {USER("a"), "`variables`: []", "chat_template_kwargs"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct rendered rendered = render(plain, cases[i][0], cases[i][1]);
        expect_part(rendered, "MISUSED: ");
        expect_part(rendered, cases[i][2]);
    }
    expect_text(render(REFUSE("true"), USER("a"), ""), "MISUSED: The chat template refuses these messages: no");
}
