/* The input is a template. It is rendered against a request, and probed as a model's own would be. */
#include <assert.h>
#include <stdlib.h>

#include "engine/text/chat/quirks.h"
#include "engine/text/unicode.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A letter without case, which only the request has. */
#define BADGE "ᚠ"

/* The last five are those that tests/oracles/jinja_cases.txt uses. */
static const char request[] =
    "{\"bos_token\": \"<s>\", \"add_generation_prompt\": true, \"messages\": ["
    "  {\"role\": \"user\", \"content\": \" Hi, " BADGE "!\\r\\n\\u0000ß🦙\"},"
    "  {\"role\": \"assistant\", \"content\": null, \"tool_calls\": [{\"function\": {\"name\": \"f\"}}]}],"
    " \"tools\": [{\"" BADGE "\": [1.5, -9223372036854775808]}],"
    " \"text\": \"a " BADGE " b\", \"tree\": [{\"id\": 1, \"kids\": [{}]}], \"numbers\": [3, 1, 2],"
    " \"record\": {\"b\": 1, \"a\": [true, null, \"" BADGE
    "\"]}, \"people\": [{\"name\": \"Al\", \"age\": 3}, {\"name\": \"bo\"}]}";

static bool may_spell_badge(struct span source)
{
    return memmem(source.bytes, source.size, BADGE, strlen(BADGE)) || memmem(source.bytes, source.size, "16", 2);
}

static void check_output(const struct marked_text *output, struct span source)
{
    struct span text = buffer_span(&output->text);
    assert(output->quoted.size == text.size && unicode_valid_size(text) == text.size);
    for (size_t at = 0; at < text.size; at++)
        if (!output->quoted.bytes[at] && span_starts_with(span_from(text, at), span_of(BADGE)))
            assert(may_spell_badge(source));
}

static void probe(const struct jinja *template, struct span source)
{
    char *text = strndup(source.bytes, source.size);
    json_t *variables = json_object();
    if (strstr(text, "messages"))
        quirks_of(template, text, variables, &(struct quirks){0}, &(struct error){0});
    json_decref(variables);
    free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct error error;
    static json_t *variables;
    if (!variables)
        variables = json_loads(request, JSON_ALLOW_NUL, NULL);
    assert(variables);

    struct span source = {(const char *)data, size};
    struct jinja *template;
    if (jinja_compile(source, "fuzzed", &template, &error) != OK)
        return 0;
    struct marked_text output = {0};
    if (jinja_render(template, &(struct jinja_setup){.variables = variables, .is_trial = true}, &output, &error) == OK)
        check_output(&output, source);
    probe(template, source);
    free(output.text.bytes);
    free(output.quoted.bytes);
    jinja_free(template);
    return 0;
}
