/* What the tests of `sluice perplexity` share. */
#pragma once

#include <criterion/criterion.h>
#include <math.h>
#include <stdio.h>

#include "tests/support/models.h"
#include "tests/support/runs.h"

#define SCORE_WITH(prepare, model, file, ...)                                                                \
    SLUICE_WITH(prepare, "perplexity", (model).text, "-f", (file).text, "--gpu", "off", "-t", "1", "--json", \
                "--state-dir", scratch_path("state").text, __VA_ARGS__)
#define SCORE(model, file, ...) SCORE_WITH(NULL, model, file, __VA_ARGS__)

/* To the six digits that JSON has. */
#define ASSERT_CLOSE(got, expected) \
    cr_assert_float_eq(got, expected, 2e-5 * fabs(expected), "%g, not %g", got, expected)

/* Digits, which the synthetic tokenizers do not merge: a token for each. */
static inline struct path write_digits(const char *name, size_t count, uint64_t seed)
{
    static char digits[1 << 16];
    cr_assert_leq(count, sizeof digits);
    for (size_t i = 0; i < count; i++)
        digits[i] = (char)('0' + scramble(seed << 32 | i) % 10);
    return scratch_file(name, digits, count);
}

/* Returns how many bytes there were. */
static inline size_t read_start(struct path path, void *bytes, size_t capacity)
{
    FILE *file = fopen(path.text, "r");
    cr_assert_not_null(file, "%s", path.text);
    size_t size = fread(bytes, 1, capacity, file);
    fclose(file);
    return size;
}

/* Has a synthetic GGUF file ask for BOS, which is its last token. */
static inline void switch_bos_on(struct path gguf)
{
    static const char key[] = "tokenizer.ggml.add_bos_token";
    static char header[1 << 16];
    const char *at = memmem(header, read_start(gguf, header, sizeof header), key, strlen(key));
    FILE *file = fopen(gguf.text, "r+");
    cr_assert(at && file && fseek(file, at - header + (long)(strlen(key) + sizeof(uint32_t)), SEEK_SET) == 0);
    cr_assert(fputc(1, file) == 1 && fclose(file) == 0);
}

static inline void assert_refused(struct outcome outcome, int exit_status, const char *cause, const char *cure)
{
    cr_assert_eq(outcome.exit_status, exit_status, "%s", outcome.err);
    cr_assert_str_empty(outcome.out);
    ASSERT_SAYS(outcome.err, cause);
    ASSERT_SAYS(outcome.err, cure);
}
