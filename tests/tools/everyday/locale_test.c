/* A locale with a decimal comma changes nothing, whether a user's shell has it or a program that links the library. */
#include <criterion/criterion.h>
#include <locale.h>
#include <stdio.h>

#include "engine/format/json.h"
#include "engine/text/jinja/jinja.h"
#include "io/drive_spec.h"
#include "io/sysfs.h"
#include "tests/support/models.h"
#include "tests/support/runs.h"

static struct error error;

/* localedef fills in the other categories, with a warning and so with status 1. */
static void enter_locale(void)
{
    static const char source[] = "LC_NUMERIC\ndecimal_point \",\"\nthousands_sep \".\"\ngrouping 3\nEND LC_NUMERIC\n";
    run_program((const char *[]){"localedef", "-c", "-i", scratch_file("source", source, strlen(source)).text,
                                 scratch_path("comma").text, NULL},
                NULL);
    setenv("LOCPATH", scratch_path(".").text, 1);
    if (!setlocale(LC_NUMERIC, "comma"))
        cr_skip_test("localedef cannot build a locale here; on Debian it needs the package locales.");
    unsetenv("LOCPATH");
    cr_assert_str_eq(localeconv()->decimal_point, ",");
}

TestSuite(locale, .init = enter_locale);

static void ask_for_comma(void)
{
    setenv("LC_ALL", "comma", 1);
    setenv("LOCPATH", scratch_path(".").text, 1);
    setenv("ASAN_OPTIONS", "detect_leaks=0", 1); /* glibc loses a copy of LOCPATH while the libraries start */
}

Test(locale, the_command_reads_and_writes_points)
{
    struct path model = synth_model("llama", "Q8_0", "m.gguf", 1);
#define SAMPLED "run", model.text, "-t", "1", "-n", "3", "-p", "a", "--seed", "1", "--temp", "1.5", "--ram", "0.5G"
    struct outcome outcome = SLUICE_WITH(ask_for_comma, SAMPLED, "--json");
    cr_assert_str_eq(logits_hash(outcome).text, logits_hash(SLUICE(SAMPLED, "--json")).text);
    ASSERT_SAYS(outcome.err, " 0.0");
    ASSERT_SAYS(SLUICE_WITH(ask_for_comma, SAMPLED, "--top-p", "0,5").err, "such as 0.");
}

Test(locale, sizes_and_rates_have_points)
{
    long double rate;
    cr_assert(drive_rate_parse("1.5K/s", &rate) && rate == 1536);
    cr_assert_str_eq(size_flag_below(9 * GIB / 2).text, "4.5G");
    scratch_file("speed", "2.5 GT/s\n", 9);
    cr_assert_eq(sysfs_number(scratch_path(".").text, "speed", 0), 2.5);
}

Test(locale, json_and_templates_have_points)
{
    static const char text[] = "{\"x\": 0.25, \"huge\": 1.5e999}";
    json_t *variables;
    ASSERT_OK(json_parse(text, strlen(text), "It", &variables, &error));
    struct jinja *template;
    struct marked_text output = {0};
    ASSERT_OK(
        jinja_compile(span_of("{{ [x + 1.5, '2.5' | float, 0.26 | round(1)] | tojson }} {{ '%.2f' % x }} {{ huge }}"),
                      "t", &template, &error));
    ASSERT_OK(jinja_render(template, &(struct jinja_setup){.variables = variables}, &output, &error));
    ASSERT_OK(buffer_append(&output.text, "", 1, &error));
    cr_assert_str_eq(output.text.bytes, "[1.75, 2.5, 0.3] 0.25 None");
    cr_assert_str_eq(localeconv()->decimal_point, ",", "the program's own locale is back");
    free(output.text.bytes);
    free(output.quoted.bytes);
    jinja_free(template);
    json_decref(variables);
}
