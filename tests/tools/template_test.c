/* sluice template as a user meets it. */
#include <criterion/criterion.h>
#include <string.h>

#include "tests/support/command.h"
#include "tests/support/models.h"

#define HELLO "\"messages\": [{\"role\": \"user\", \"content\": \"Hello\"}]"

static struct path text_file(const char *name, const char *text)
{
    return scratch_file(name, text, strlen(text));
}

Test(template, prints_exactly_the_prompt_of_either_format)
{
    struct path request = text_file("request.json", "\xef\xbb\xbf{\r\n" HELLO ", \"reasoning_effort\": \"none\"}\r\n");
    static const char *const names[] = {"model.gguf", "folder"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct outcome outcome = SLUICE("template", synth_model("llama", NULL, names[i], 1).text, "-f", request.text);
        cr_assert_str_eq(outcome.out,
                         "<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n", "%s",
                         outcome.err);
    }
}

Test(template, a_bare_one_takes_variables_from_the_flag_and_the_request)
{
    struct path bare =
        text_file("bare.jinja", "{{ bos_token + eos_token }}{{ a }} {{ b }} {{ add_generation_prompt }}");
    struct path request = text_file(
        "request.json", "{" HELLO ", \"chat_template_kwargs\": {\"a\": 1}, \"add_generation_prompt\": false}");
    struct outcome outcome =
        SLUICE("template", bare.text, "-f", request.text, "--chat-template-kwargs", "{\"a\": 2, \"b\": 3}");
    cr_assert_str_eq(outcome.out, "1 3 False", "%s", outcome.err);
    outcome = SLUICE("template", bare.text, "-f", request.text, "--chat-template-kwargs", "[]");
    cr_assert_eq(outcome.exit_status, 2);
    ASSERT_SAYS(outcome.err, "takes a JSON object");
}

Test(template, a_faulty_request_is_named_with_its_field)
{
    struct outcome outcome = SLUICE("template", text_file("bare.jinja", "x").text, "-f",
                                    text_file("bad.json", "{\"messages\": [{\"content\": \"\"}]}").text);
    cr_assert_eq(outcome.exit_status, 1);
    cr_assert_str_empty(outcome.out);
    ASSERT_SAYS(outcome.err, "bad.json: messages[0].role");
}

Test(template, json_as_python_and_javascript_write_it_is_read)
{
    struct path request = text_file(
        "request.json", "{\"messages\": [{\"role\": \"user\", \"content\": \"x\", \"content\": \"\\ud83d\\u0000\"}],"
                        " \"chat_template_kwargs\": {\"a\": [NaN, -Infinity, 1.0, 100000000000000000000]}}");
    struct outcome outcome = SLUICE(
        "template", text_file("bare.jinja", "{{ messages[0].content | tojson }} {{ a }}").text, "-f", request.text);
    cr_assert_str_eq(outcome.out, "\"\xef\xbf\xbd\\u0000\" [None, None, 1.0, 1e+20]", "%s", outcome.err);
}
