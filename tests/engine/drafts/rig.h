/* Shows a drafter a sequence without a scheduler. Failures end the test. */
#pragma once

#include <criterion/criterion.h>
#include <string.h>

#include "engine/model.h"
#include "engine/sequence.h"
#include "tests/support/engine.h"
#include "tests/support/models.h"
#include "tools/synth/synth.h"

/* Two layers, and eight experts if any. */
static inline struct recipe small_recipe(const char *family, const char *type, enum mtp_choice mtp)
{
    struct recipe recipe = recipe_of(family, "tiny", type);
    recipe.preset.shape.layer_count = 2;
    recipe.preset.shape.expert_count = recipe.family->has_experts ? 8 : 0;
    recipe.mtp = mtp;
    return recipe;
}

static inline struct path small_model(const char *family, const char *type, enum mtp_choice mtp, const char *name)
{
    struct recipe recipe = small_recipe(family, type, mtp);
    return synth_recipe(&recipe, name, 1);
}

/* Unlike cr_assert(), it allocates nothing while all is well. */
#define REQUIRE(condition) \
    if (!(condition))      \
    cr_assert_fail("%s", #condition)

struct viewing {
    sluice_sequence *sequence;
    const int32_t *tokens;
    uint32_t count;
};

static inline status show_rows(void *context, struct pass *pass, struct error *error)
{
    const struct viewing *viewing = context;
    struct watched_rows rows = {0, pass->row_count, viewing->sequence->table.trail.now.length, viewing->tokens,
                                viewing->count};
    return drafter_watch(viewing->sequence->model->speculation.drafter, pass, rows, error);
}

/* Has the model read on to the last token but one, and gives the logits of two drafts after the last. */
static inline void draft_twice(sluice_sequence *sequence, const int32_t *tokens, uint32_t count, struct logits two[2])
{
    sluice_error error;
    struct drafter *drafter = sequence->model->speculation.drafter;
    struct viewing viewing = {sequence, tokens, count};
    size_t done = sluice_sequence_length(sequence);
    REQUIRE(drafter);
    sequence->model->pass.onlooker = (struct onlooker){drafter_is_head(drafter) ? show_rows : NULL, &viewing};
    if (sluice_sequence_feed(sequence, tokens + done, count - 1 - done, NULL, NULL, &error) != SLUICE_OK)
        cr_assert_fail("%s", error.message);
    sequence->model->pass.onlooker = (struct onlooker){0};
    REQUIRE(drafter_begin(drafter, tokens, count));
    for (int i = 0; i < 2; i++) {
        REQUIRE(drafter_next(drafter, &(int32_t){0}, &(float){0}));
        memcpy(two[i].values, drafter_logits(drafter), sizeof two[i].values);
    }
}

static inline const int32_t *some_text(void)
{
    static int32_t tokens[2048];
    for (size_t i = 0; i < COUNT_OF(tokens); i++)
        tokens[i] = (int32_t)(scramble(i) % TINY_VOCABULARY);
    return tokens;
}

/* Of the second draft after a text that is longer than a batch of the drafter's. It closes the model. */
static inline struct logits second_draft(sluice_model *model)
{
    struct logits two[2];
    sluice_sequence *sequence = new_sequence(model);
    draft_twice(sequence, some_text(), 80, two);
    sluice_sequence_free(sequence);
    sluice_close(model);
    return two[1];
}

static inline sluice_model *with_drafter(struct path model, const char *draft_path)
{
    return loaded_model(model.text,
                        (sluice_options){.draft_path = draft_path, .context_tokens = 512, .thread_count = 1});
}
