/* Errors, and templates that would take all the time, memory or stack there is. */
#include <pthread.h>

#include "tests/engine/jinja/rendering.h"
#include "tests/support/scratch.h"

struct attempt {
    const char *source;
    const json_t *variables;
};

static void *run_attempt(void *context)
{
    const struct attempt *attempt = context;
    return (void *)render(span_of(attempt->source), attempt->variables);
}

static const struct rendered *render_on_small_stack(const char *source, const json_t *variables)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 512 * KIB);
    struct attempt attempt = {source, variables};
    pthread_t thread;
    void *rendered;
    cr_assert_eq(pthread_create(&thread, &attributes, run_attempt, &attempt), 0);
    pthread_join(thread, &rendered);
    pthread_attr_destroy(&attributes);
    return rendered;
}

static void expect_failure(const char *source, const char *message)
{
    const struct rendered *rendered = render_on_small_stack(source, NULL);
    cr_assert_eq(rendered->result, FAILED, "%.80s", source);
    ASSERT_SAYS(rendered->error.message, message);
}

Test(errors, name_the_template_the_line_and_the_cause)
{
    expect_failure("a\r\n{% if 1 %}\n{{ (1 }}", "case.jinja, line 3: '}}' stands where the template needs ')'");
    expect_failure("{# a\n #}\n{{ user.name }}", "case.jinja, line 3: 'user' is undefined");
    expect_failure("{% for a in b %}", "ends where it needs 'endfor'");
    expect_failure("a\n\xff\xfe", "line 2: the text is not UTF-8");
    expect_failure("{{ 2 ** 64 }}", "does not fit in 64 bits");
}

Test(errors, raise_exception_is_a_misuse_in_the_templates_words)
{
    const struct rendered *rendered = render(span_of("a{{ raise_exception('Roles must alternate: ' ~ 1) }}"), NULL);
    cr_assert_eq(rendered->result, MISUSED);
    cr_assert_str_eq(rendered->error.message, "Roles must alternate: 1");
}

Test(sources, byte_order_mark_is_dropped_and_an_empty_source_is_served)
{
    cr_assert_str_eq(text_or_error(render(span_of("\xef\xbb\xbf  {% if 1 %}\r\na{% endif %}\r\n"), NULL)), "a");
    cr_assert_str_eq(text_or_error(render((struct span){0}, NULL)), "");
}

Test(limits, deep_sources_are_refused)
{
    const char *const shapes[][2] = {
        {"{{", "("},        {"{{", "["},    {"{{", "-"},      {"{{", "not "},         {"{% set ", "("},
        {"", "{% if 1 %}"}, {"{{ 1", "+1"}, {"{{ 1", "|abs"}, {"{{", "1 if 0 else "}, {"", "{% macro m() %}"},
    };
    enum { DEPTH = 50000 };
    static char source[16 * DEPTH];
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        char *end = stpcpy(source, shapes[i][0]);
        for (size_t j = 0; j < DEPTH; j++)
            end = stpcpy(end, shapes[i][1]);
        stpcpy(end, strchr(shapes[i][0], '%') ? "%}" : "}}");
        expect_failure(source, "nests too deeply");
    }
}

Test(limits, endless_recursion_is_refused)
{
    expect_failure("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "nests too deeply");
    expect_failure("{% for a in [1] recursive %}{{ loop([1]) }}{% endfor %}", "nests too deeply");
    expect_failure("{% set a = [] %}{% do a.append(a) %}{{ a | tojson }}", "nests too deeply");
    expect_failure("{% set a = [] %}{% do a.append(a) %}{{ a }}", "nests too deeply");
    expect_failure("{% set a, b = [], [] %}{% do a.append(a), b.append(b) %}{{ a == b }}", "nests too deeply");
    expect_failure("{{ ('{0:' * 99999).format(1) }}", "nests too deeply");
}

Test(limits, time_memory_and_output_are_bounded)
{
    expect_failure("{% set a = 'x' * 99999 %}{% for i in range(99999) %}{{ a.isupper() }}{% endfor %}",
                   "million steps");
    expect_failure("{{ [1] * 10 ** 9 }}", "MiB of memory");
    expect_failure("{{ 'a'.center(10 ** 12) }}", "million characters");
}

/* Copying the text at each step would take gigabytes. */
Test(limits, long_conversation_can_be_built_by_concatenation)
{
    enum { MESSAGE_COUNT = 1000, MESSAGE_BYTES = 1000 };
    char text[MESSAGE_BYTES];
    memset(text, 'x', sizeof text);
    json_t *messages = json_array(), *variables = json_pack("{so}", "messages", messages);
    for (size_t i = 0; i < MESSAGE_COUNT; i++)
        json_array_append_new(messages, json_stringn(text, sizeof text));
    const struct rendered *rendered = render_on_small_stack(
        "{% set n = namespace(a='', b='') %}{% for m in messages %}"
        "{% set n.a = n.a + '<' + m + '>' %}{% set n.b = m ~ n.b %}{% endfor %}{{ n.a }}{{ n.b }}",
        variables);
    json_decref(variables);
    cr_assert_eq(rendered->result, OK, "%s", rendered->error.message);
    cr_assert_eq(rendered->output.text.size, MESSAGE_COUNT * (2 * MESSAGE_BYTES + 2));
}

Test(limits, a_trial_gets_a_hundredth)
{
    static const char *const sources[] = {
        "{% set a = 'x' * 99999 %}{% for i in range(20) %}{{ a.isupper() }}{% endfor %}", "{% do [1] * 300000 %}"};
    static struct error error;
    struct marked_text output = {0};
    json_t *variables = json_object();
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        struct jinja *template;
        ASSERT_OK(jinja_compile(span_of(sources[i]), "case.jinja", &template, &error));
        ASSERT_OK(jinja_render(template, &(struct jinja_setup){.variables = variables}, &output, &error));
        struct jinja_setup trial = {.variables = variables, .is_trial = true};
        cr_assert_eq(jinja_render(template, &trial, &output, &error), FAILED, "%s", sources[i]);
        jinja_free(template);
    }
    json_decref(variables);
    free(output.text.bytes);
    free(output.quoted.bytes);
}
