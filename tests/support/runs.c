#include "tests/support/runs.h"

#include <criterion/criterion.h>
#include <jansson.h>

double json_field(struct outcome outcome, const char *path)
{
    cr_assert_eq(outcome.exit_status, 0, "%s", outcome.err);
    json_t *root = json_loads(outcome.out, JSON_ALLOW_NUL, NULL), *value = root;
    for (const char *key = path; *key; key += *key == '.') {
        size_t length = strcspn(key, ".");
        value = json_object_getn(value, key, length);
        key += length;
    }
    cr_assert(json_is_number(value), "There is no number %s in: %s", path, outcome.out);
    double number = json_number_value(value);
    json_decref(root);
    return number;
}

struct short_text word_after(const char *text, const char *before)
{
    ASSERT_SAYS(text, before);
    const char *start = strstr(text, before) + strlen(before);
    size_t length = strcspn(start, " \n");
    while (length > 0 && strchr(".,\"", start[length - 1]))
        length--;
    struct short_text word = {{0}};
    cr_assert(length > 0 && length < sizeof word.text);
    memcpy(word.text, start, length);
    return word;
}

struct short_text logits_hash(struct outcome outcome)
{
    cr_assert_eq(outcome.exit_status, 0, "%s", outcome.err);
    return word_after(outcome.out, "\"logits_hash\": \"");
}

unsigned count_of(const char *text, const char *part)
{
    unsigned count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

void skip_if_sanitized(const char *because)
{
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    cr_skip_test("%s", because);
#else
    (void)because;
#endif
}
