#include <criterion/criterion.h>
#include <stdio.h>

#include "engine/text/pattern.h"
#include "engine/text/split_rules.h"
#include "tests/support/tokenizers.h"

static status note_size(void *context, struct span piece, struct error *error)
{
    struct buffer *sizes = context;
    char number[24];
    return buffer_append(sizes, number, (size_t)sprintf(number, sizes->size ? " %zu" : "%zu", piece.size), error);
}

static void expect_sizes(const struct splitter *splitter, struct span text, const char *expected, const char *name)
{
    struct error error;
    struct buffer sizes = {0};
    struct splitting splitting = {.splitter = splitter, .sink = note_size, .context = &sizes};
    ASSERT_OK(splitting_run(&splitting, text, true, &error));
    ASSERT_OK(buffer_append(&sizes, "", 1, &error));
    cr_expect(strcmp(sizes.bytes, expected) == 0, "%s:\n%.500s\nis not\n%s", name, sizes.bytes, expected);
    splitting_finish(&splitting);
    free(sizes.bytes);
}

static void expect_oracle_sizes(struct splitter splitter, const json_t *fixture, const json_t *entry, const char *name)
{
    size_t i;
    json_t *text;
    json_array_foreach (json_object_get(fixture, "texts"), i, text)
        expect_sizes(&splitter, (struct span){json_string_value(text), json_string_length(text)},
                     json_string_value(json_array_get(json_object_get(entry, "piece_sizes"), i)), name);
    splitter_destroy(&splitter);
}

static struct splitter named_splitter(const char *name)
{
    struct error error;
    struct splitter splitter = {0};
    const struct split_rule *rule;
    ASSERT_OK(split_rule_find(name, &rule, &error));
    ASSERT_OK(split_rule_apply(rule, &splitter, &error));
    return splitter;
}

static status add_translated(struct splitter *splitter, const char *pattern, struct error *error)
{
    struct buffer translated = {0};
    status result = pattern_translate(pattern, &translated, error);
    if (result == OK)
        result = splitter_add(splitter, SPLIT_ISOLATE, translated.bytes, error);
    free(translated.bytes);
    return result;
}

Test(splitter, named_rules_and_published_patterns_cut_as_the_oracle_does)
{
    struct error error;
    json_t *fixture = text_fixture("splits.json"), *entry, *item;
    size_t i, j;
    json_array_foreach (json_object_get(fixture, "cases"), i, entry) {
        json_array_foreach (json_object_get(entry, "names"), j, item)
            expect_oracle_sizes(named_splitter(json_string_value(item)), fixture, entry, json_string_value(item));
        struct splitter published = {0};
        json_array_foreach (json_object_get(entry, "patterns"), j, item)
            ASSERT_OK(add_translated(&published, json_string_value(item), &error));
        expect_oracle_sizes(published, fixture, entry, "published");
    }
    cr_assert(i > 0);
    json_decref(fixture);
}

Test(splitter, bytes_that_are_not_utf8_stand_alone)
{
    struct splitter splitter = named_splitter("qwen2");
    expect_sizes(&splitter, span_of("ab\xff\xed\xa0\x80 cd\xe2\x82"), "2 1 1 1 1 3 1 1", "qwen2");
    splitter_destroy(&splitter);
}

static void expect_one_long_piece(struct splitter splitter, char byte, const char *name)
{
    char *text = malloc(MIB);
    expect_sizes(&splitter, (struct span){memset(text, byte, MIB), MIB}, "1048576", name);
    splitter_destroy(&splitter);
    free(text);
}

Test(splitter, long_runs_exhaust_no_limit)
{
    const char *const names[] = {"gpt-2", "qwen2", "gpt-4o", "kimi-k2", "deepseek-v3"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        for (const char *byte = "aA \n!"; *byte; byte++)
            expect_one_long_piece(named_splitter(names[i]), *byte, names[i]);
}

Test(splitter, stack_grows_for_a_repeated_group)
{
    struct error error;
    struct splitter splitter = {0};
    ASSERT_OK(add_translated(&splitter, "[\\p{L}&&[^\\p{Han}]]*a", &error));
    expect_one_long_piece(splitter, 'a', "intersection");
}

Test(splitter, exploding_pattern_ends_in_an_error)
{
    struct error error;
    struct splitter splitter = {0};
    ASSERT_OK(add_translated(&splitter, "(a|aa)+$", &error));
    char text[100] = {0};
    struct splitting splitting = {.splitter = &splitter};
    cr_assert(splitting_run(&splitting, (struct span){memset(text, 'a', 99), 100}, true, &error) == FAILED);
    ASSERT_SAYS(error.message, "split pattern failed");
    splitting_finish(&splitting);
    splitter_destroy(&splitter);
}

Test(splitter, patterns_that_would_change_meaning_are_refused)
{
    const char *const patterns[] = {"\\p{N}{1,3}+", "a{,3}", "[a[bc]]", "[^a&&[b]]", "[a&&b]", "\\h",
                                    "(?m:.)",       "[a",    "\\p{L",   "a\\",       "(a"};
    for (size_t i = 0; i < COUNT_OF(patterns); i++) {
        struct error error;
        struct splitter splitter = {0};
        cr_assert(add_translated(&splitter, patterns[i], &error) == FAILED, "%s", patterns[i]);
        ASSERT_SAYS(error.message, patterns[i]);
    }
}
