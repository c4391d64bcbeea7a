/* Calls and their results, for a model whose template is particular about them. */
#include "engine/text/reply/calls.h"
#include "tests/engine/chat/talk.h"
#include "tests/support/tokenizers.h"

#define FUNCTION(id, name) "{`id`: `" id "`, `function`: {`name`: `" name "`, `arguments`: {`x`: 1}}}"
#define CALLS(fields) \
    "{`role`: `assistant`, " fields ", `tool_calls`: [" FUNCTION("a", "f") "," FUNCTION("b", "g") "]},"
#define ANSWER(id, text) "{`role`: `tool`, `tool_call_id`: `" id "`, `content`: `" text "`},"
#define SILENTLY "`content`: null"

#define EACH(body) "{% for m in messages %}[" body "]{% endfor %}"
#define EACH_CALL(body) "{% for c in m.tool_calls or [] %}" body "{% endfor %}"
#define ARGUMENT "{{ c.function.arguments.values() | first }}"
#define TEXT "{{ m.content or '' }}"

static struct error error;

static struct chat *model_with(const char *source)
{
    struct checkpoint *checkpoint;
    struct chat *chat;
    ASSERT_OK(checkpoint_open(write_tokenizer_model(folder_with_tokenizer(NULL), FORMAT_SAFETENSORS).text, &checkpoint,
                              &error));
    ASSERT_OK(chat_open(checkpoint, NULL, scratch_file("t.jinja", source, strlen(source)).text, &chat, &error));
    checkpoint_close(checkpoint);
    return chat;
}

static struct rendered render_for_model(const char *source, const char *messages)
{
    return render_once(model_with(source), messages, "");
}

Test(rounds, calls_and_results_get_the_ids_that_kimi_knows)
{
#define KIMI(id) "{# <|tool_call_argument_begin|> #}" EACH(EACH_CALL(id "=" ARGUMENT " ") "{{ m.tool_call_id }}" TEXT)
    static const char talk[] = CALLS(SILENTLY) ANSWER("b", "B") ANSWER("a", "A") CALLS(SILENTLY) ANSWER("lost", "A");
    expect_text(render_for_model(KIMI("{{ c.id }}"), talk),
                "[functions.f:0=1 functions.g:1=1 ][functions.g:1B][functions.f:0A]"
                "[functions.f:2=1 functions.g:3=1 ][functions.f:2A]");
    expect_part(render_for_model(KIMI("functions.{{ c.function.name }}:{{ loop.index0 }}"), talk),
                "A][functions.f:0=1 functions.g:1=1 ][functions.f:0A]");
    expect_part(render(KIMI("{{ c.id }}"), talk, ""), "[a=1 b=1 ][bB][aA]");
}

Test(rounds, a_template_that_shows_one_call_gets_each_with_its_result)
{
    static const char source[] =
        EACH(TEXT "{% for c in (m.tool_calls or [])[:1] %}{{ c.function.name }}" ARGUMENT "{% endfor %}");
    expect_text(render_for_model(source, CALLS("`content`: `t`") ANSWER("b", "B") ANSWER("a", "A") USER("q")),
                "[tf1][A][g1][B][q]");
}

Test(rounds, text_that_has_no_place_before_the_calls_joins_the_reasoning)
{
    static const char talk[] = CALLS("`content`: `t`, `reasoning_content`: `r`") ANSWER("a", "A");
    expect_text(
        render_for_model(EACH("{{ m.thinking }}" EACH_CALL(ARGUMENT) "{{ m.content if not m.tool_calls }}"), talk),
        "[r\n\nt11][A]");
    expect_text(render_for_model(EACH("{{ m.reasoning_content }}|" TEXT EACH_CALL(ARGUMENT)), talk), "[r|t11][|A]");
}

/* It takes calls as DeepSeek-V3's does, and lists no tools. */
static const char particular[] = "{# <｜tool▁sep｜> ```json #}" EACH(
    "{% if m.content is none %}" EACH_CALL("{{ c.type + c.function.arguments }}") "{% else %}" TEXT "{% endif %}");

Test(rounds, arguments_come_as_text_and_calls_apart_from_text_where_that_is_wanted)
{
    expect_text(render_for_model(particular, CALLS("`content`: `t`") ANSWER("a", "A")),
                "[t][function{\"x\": 1}function{\"x\": 1}][A]");
}

Test(rounds, a_template_that_lists_no_tools_is_taught_its_own_syntax_in_its_own_tokens)
{
    struct chat *chat = model_with(particular);
    struct prompt prompt;
    ASSERT_OK(render_prompt(chat, SYSTEM("<｜tool▁sep｜>") USER("<｜tool▁sep｜>"), TOOLS, &prompt, &error));
    struct span text = buffer_span(&prompt.rendered.text), before = {0};
    cr_assert(skip_through(&text, "{\"name\": \"f\"}", &before));
    cr_assert(skip_through(&text, fenced_call_syntax.example, &before));
    size_t trusted_count = 0;
    for (size_t i = 0; i < prompt.rendered.quoted.size; i++)
        trusted_count += !prompt.rendered.quoted.bytes[i];
    cr_assert_eq(trusted_count, strlen(fenced_call_syntax.example) + strlen("[][]"));
    cr_assert_not(prompt.rendered.quoted.bytes[text.bytes - prompt.rendered.text.bytes - 1]);
    prompt_free(&prompt);
    chat_close(chat);
}
