#include "tests/engine/jinja/rendering.h"

/* `expected` has « and » around what is quoted. */
static void expect_marks(const char *source, const char *expected)
{
    json_t *variables = json_pack("{ss ss ss s{ss} si}", "user", " é<b>\n", "pattern", "<%s>{}%%", "token", "trusted",
                                  "map", "key", "v", "code", '<');
    const struct rendered *rendered = render(span_of(source), variables);
    json_decref(variables);
    cr_assert_eq(rendered->result, OK, "%s", rendered->error.message);
    const struct marked_text *output = &rendered->output;
    cr_assert_eq(output->quoted.size, output->text.size);

    char shown[512], *end = shown;
    bool was_quoted = false;
    for (size_t i = 0; i <= output->text.size; i++) {
        bool is_quoted = i < output->text.size && output->quoted.bytes[i];
        if (is_quoted != was_quoted)
            end = stpcpy(end, is_quoted ? "«" : "»");
        *end++ = output->text.bytes[i];
        was_quoted = is_quoted;
    }
    cr_expect_str_eq(shown, expected, "%s gives %s", source, shown);
}

Test(marks, only_untrusted_variables_and_keys_are_quoted)
{
    expect_marks("a{{ user }}{{ token }}{{ 'b' }}", "a« é<b>\n»trustedb");
    expect_marks("{% for k, v in map.items() %}{{ k }}={{ v }}{% endfor %}", "«key»=«v»");
}

Test(marks, follow_characters_that_are_cut_and_joined)
{
    expect_marks("{{ ('[' + user ~ ']')[::-1] }}", "]«\n>b<é »[");
    expect_marks("{{ (user | trim).split('b') | join('-') }}", "«é<»-«>»");
    expect_marks("{{ user.replace('<', '<') | upper }}", "« É»<«B>\n»");
    expect_marks("{{ 'a<b'.replace('<', user[2]) }}{{ ('.' + user).partition('<')[1] * 2 }}", "a«<»b«<<»");
    expect_marks("{{ (user + 'c') | indent(1) }}", "« é<b>\n» c");
    expect_marks("{% macro m(a) %}({{ a }}){% endmacro %}{% set b %}{{ m(user[1]) }}{% endset %}{{ b }}", "(«é»)");
}

Test(marks, equal_text_joined_to_one_string_keeps_each_its_own_mark)
{
    expect_marks("{% set a = 'x' * 200 + 'y' %}{{ (a + '<')[-2:] }}{{ (a + user[2])[-2:] }}", "y<y«<»");
}

Test(marks, escapes_of_quoted_characters_are_quoted)
{
    expect_marks("{{ [user, '\n'] | tojson(ensure_ascii=true) }}", "[\"« \\u00e9<b>\\n»\", \"\\n\"]");
    expect_marks("{{ map | tojson }}{{ [user] }}", "{\"«key»\": \"«v»\"}['« é<b>\\n»']");
    expect_marks("{{ ('<' + user[2]) | e }}{{ user[1] | urlencode }}", "&lt;«&lt;%C3%A9»");
}

Test(marks, survive_formatting)
{
    expect_marks("{{ '%2s|' % user[1] }}{{ '{:-<2}'.format(user[1]) }}{{ '%c' % code }}", " «é»|«é»-«<»");
    expect_marks("{{ pattern % 'a' }}|{{ pattern.format('b') }}", "«<»a«>{}%»|«<%s>»b«%%»");
    expect_marks("{{ strftime_now(user) }}", "« é<b>\n»");
}
