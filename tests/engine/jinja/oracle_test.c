/* Against jinja2, through the fixtures that tests/oracles/make_jinja_renderings.py writes. */
#include <openssl/sha.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/engine/jinja/rendering.h"
#include "tests/support/models.h"

static struct span span_of_json(const json_t *string)
{
    return (struct span){json_string_value(string), json_string_length(string)};
}

/* `expected` is null where jinja2 fails. */
static bool agrees(const struct rendered *rendered, struct span text, const json_t *expected)
{
    if (json_is_null(expected) || rendered->result != OK)
        return json_is_null(expected) && rendered->result != OK;
    return text.size == json_string_length(expected) && span_starts_with(text, span_of_json(expected));
}

Test(jinja, language_is_that_of_jinja2)
{
    json_t *fixture = oracle_fixture("jinja_language.json"), *pair;
    const json_t *variables = json_array_get(json_object_get(fixture, "variables"), 0);
    json_t *untouched = json_deep_copy(variables);
    size_t i;
    json_array_foreach (json_object_get(fixture, "cases"), i, pair) {
        const json_t *source = json_array_get(pair, 0), *expected = json_array_get(pair, 1);
        const struct rendered *rendered = render(span_of_json(source), variables);
        cr_expect(agrees(rendered, buffer_span(&rendered->output.text), expected), "%s\n  gives: %s\n jinja2: %s",
                  json_string_value(source), text_or_error(rendered),
                  json_is_null(expected) ? "an error" : json_string_value(expected));
    }
    cr_expect(json_equal(variables, untouched), "a template changed the caller's variables");
    json_decref(untouched);
    json_decref(fixture);
}

static void expect_hashes(const char *folder, const char *name, const json_t *conversations, const json_t *hashes)
{
    static char source[1 << 16];
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "rb");
    cr_assert(file != NULL, "%s is missing", path);
    size_t size = fread(source, 1, sizeof source, file);
    fclose(file);

    for (size_t i = 0; i < json_array_size(conversations); i++) {
        const struct rendered *rendered = render((struct span){source, size}, json_array_get(conversations, i));
        uint8_t digest[SHA256_DIGEST_LENGTH];
        SHA256((const uint8_t *)rendered->output.text.bytes, rendered->output.text.size, digest);
        char hash[17];
        for (size_t j = 0; j < sizeof hash / 2; j++)
            snprintf(hash + 2 * j, 3, "%02x", digest[j]);
        cr_expect(agrees(rendered, span_of(hash), json_array_get(hashes, i)), "%s differs on conversation %zu:\n%s",
                  name, i, text_or_error(rendered));
    }
}

Test(jinja, real_templates_render_byte_for_byte)
{
    struct path folder = source_path("../shared/conformance/templates");
    if (access(folder.text, R_OK) != 0)
        cr_skip_test("../shared/conformance/templates is absent");
    json_t *fixture = oracle_fixture("jinja_templates.json"), *pair;
    size_t i;
    json_array_foreach (json_object_get(fixture, "cases"), i, pair)
        expect_hashes(folder.text, json_string_value(json_array_get(pair, 0)), json_object_get(fixture, "variables"),
                      json_array_get(pair, 1));
    json_decref(fixture);
}
