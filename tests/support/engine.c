#include "tests/support/engine.h"

#include <criterion/criterion.h>

#include "io/base.h"
#include "kernels/formulas.h"

static sluice_error error;

sluice_model *loaded_model(const char *path, sluice_options options)
{
    sluice_model *model;
    options.gpu = options.gpu ? options.gpu : "off";
    options.census = SLUICE_CENSUS_IGNORE;
    cr_assert_eq(sluice_open(path, &options, &model, &error), SLUICE_OK, "%s", error.message);
    cr_assert_eq(sluice_load(model, NULL, &error), SLUICE_OK, "%s", error.message);
    return model;
}

sluice_sequence *new_sequence(sluice_model *model)
{
    sluice_sequence *sequence;
    cr_assert_eq(sluice_sequence_create(model, &sequence, &error), SLUICE_OK, "%s", error.message);
    return sequence;
}

struct logits feed_text(sluice_sequence *sequence, uint64_t seed, size_t count)
{
    int32_t tokens[1024];
    if (count > COUNT_OF(tokens))
        cr_assert_fail("Too many tokens");
    for (size_t i = 0; i < count; i++)
        tokens[i] = (int32_t)(scramble(scramble(seed) + sluice_sequence_length(sequence) + i) % TINY_VOCABULARY);
    struct logits logits;
    if (sluice_sequence_feed(sequence, tokens, count, logits.values, NULL, &error) != SLUICE_OK)
        cr_assert_fail("%s", error.message);
    return logits;
}

bool same_bits(struct logits a, struct logits b)
{
    for (size_t i = 0; i < TINY_VOCABULARY; i++)
        if (float_bits(a.values[i]) != float_bits(b.values[i]))
            return false;
    return true;
}
