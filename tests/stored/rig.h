/* What the tests that start sluice thousands of times share. */
#pragma once

#include <criterion/criterion.h>

#include "tests/support/models.h"
#include "tests/support/runs.h"
#include "tools/synth/synth.h"

/* A command line, which lasts to the end of its statement. */
#define WORDS(...) ((const char *[]){build_path("sluice").text, __VA_ARGS__, NULL})
#define IN_STATE "--state-dir", scratch_path("state").text
#define SMALL "--gpu", "off", "-t", "2", "-c", "1024", "--temp", "0", "-n", "12", IN_STATE
#define ANSWER(model) "run", model, SMALL, "--json", "--ignore-eos", "-p", "0, 1, 1, 2, 3"

static inline struct path smallest_model(const char *family, uint32_t layer_count, const char *name,
                                         uint32_t shard_count)
{
    struct recipe recipe = recipe_of(family, "tiny", strstr(name, ".gguf") ? "Q8_0" : NULL);
    struct shape *shape = &recipe.preset.shape;
    shape->layer_count = layer_count;
    shape->vocabulary_size = 300;
    shape->expert_count = 4;
    shape->top_k = 2;
    shape->width = shape->ffn_width = 64;
    return synth_recipe(&recipe, name, shard_count);
}

static inline struct outcome succeeded(struct outcome outcome)
{
    cr_assert_eq(outcome.exit_status, 0, "Status %d: %.2000s", outcome.exit_status, outcome.err);
    return outcome;
}
