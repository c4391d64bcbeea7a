#include "engine/format/json.h"
#include "tests/engine/format/samples.h"

static void assert_reads_as(const char *text, const char *plain)
{
    struct error error;
    json_t *root, *expected = json_loads(plain, JSON_ALLOW_NUL | JSON_DECODE_ANY, NULL);
    ASSERT_OK(json_parse(text, strlen(text), "text", &root, &error));
    cr_assert(json_equal(root, expected), "%s is not read as %s", text, plain);
    json_decref(root);
    json_decref(expected);
}

Test(json, numbers_that_python_writes_are_read)
{
    assert_reads_as("[NaN,Infinity,-Infinity,1e999,true,-5]", "[null,null,null,null,true,-5]");
    assert_reads_as("NaN", "null");
    assert_reads_as("[1000000000000000000000000000000, 9223372036854775807]", "[1e30, 9223372036854775807]");
    assert_reads_as("-10000000000000000000", "-1e19");
}

Test(json, lone_surrogates_are_replaced_and_pairs_kept)
{
    assert_reads_as("[\"\\ud83d\\ud83d\\ude00\\uDE00\"]", "[\"\\ufffd\\ud83d\\ude00\\ufffd\"]");
}

Test(json, mending_leaves_the_text_of_strings_alone)
{
    assert_reads_as("[NaN, \"NaN \\\" Infinity \\\\ud800\\\\\"]", "[null, \"NaN \\\" Infinity \\\\ud800\\\\\"]");
}

Test(json, nul_stays_in_values_and_is_replaced_in_keys)
{
    assert_reads_as("\xef\xbb\xbf{\"a\\u0000\" : \"b\\u0000\"}", "{\"a\\ufffd\": \"b\\u0000\"}");
}

Test(json, a_mistake_is_placed_by_its_line)
{
    struct error error;
    json_t *root;
    const char text[] = "{\"a\": NaN,\n\"b\": 1,\n}";
    cr_assert(json_parse(text, strlen(text), "The request", &root, &error) == FAILED);
    ASSERT_SAYS(error.message, "The request is not valid JSON");
    ASSERT_SAYS(error.message, "line 3");
}

Test(json, text_cut_anywhere_is_refused)
{
    const char text[] = "{\"a\\\\\": [NaN, \"\\ud83d\\ude00\\ud800\", 100000000000000000000, -Infinity]}";
    for (size_t size = 1; size < strlen(text); size++) {
        struct error error;
        json_t *root;
        char *exact = malloc(size);
        cr_assert(json_parse(memcpy(exact, text, size), size, "text", &root, &error) == FAILED, "%zu", size);
        free(exact);
    }
}

Test(json, a_file_saved_as_utf16_is_read)
{
    struct error error;
    json_t *root;
    ASSERT_OK(json_read(scratch_file("a.json", "\xff\xfe[\0007\0]\0", 8).text, &root, &error));
    cr_assert(json_integer_value(json_array_get(root, 0)) == 7);
    json_decref(root);
}

Test(json, a_file_that_breaks_off_is_called_unfinished)
{
    struct error error;
    json_t *root;
    const char text[] = "{\"vocab\": {\"\xc4\xa0t\\u00e9\": -1.5e3, \"b\": null}}";
    for (size_t size = 1; size < strlen(text); size++) {
        cr_assert(json_read(scratch_file("tokenizer.json", text, size).text, &root, &error) == FAILED);
        ASSERT_SAYS(error.message, "tokenizer.json breaks off");
        ASSERT_SAYS(error.message, "sluice pull");
    }
}

Test(json, a_mistake_in_a_whole_file_is_not_blamed_on_the_download)
{
    struct error error;
    json_t *root;
    cr_assert(json_read(text_file("config.json", "```json\n{}\n```\n").text, &root, &error) == FAILED);
    ASSERT_SAYS(error.message, "on line 1. Correct that");
}

Test(json, a_tokenizers_setting_for_errors_is_no_servers_error)
{
    struct error error;
    json_t *root;
    ASSERT_OK(json_read(text_file("tokenizer_config.json", "{\n  \"errors\": \"replace\"\n}").text, &root, &error));
    cr_assert_str_eq(json_string_value(json_object_get(root, "errors")), "replace");
    json_decref(root);
}
