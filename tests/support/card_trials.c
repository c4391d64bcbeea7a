#include "tests/support/card_trials.h"

#include <criterion/criterion.h>
#include <stdio.h>

#include "engine/models/family.h"
#include "tests/support/models.h"

static void set_bus(struct split_rates *rates, enum bus bus)
{
    static const double bus_s[] = {[BUS_TAKES_ALL] = 0, [BUS_TAKES_SOME] = 1, [BUS_TAKES_NONE] = 1e12};
    if (bus != BUS_AS_RATED)
        *rates = (struct split_rates){{1, 0.2}, {1e-9, 0}, bus_s[bus], .card_is_home = rates->card_is_home};
}

/* Leaves the card what it cannot do without, and a part of its trunk. */
static uint64_t vram_short_of_trunk(const struct budget *budget, const struct weights *weights)
{
    struct tier_limits limits = {.kv_block_bytes = budget->kv_block_bytes,
                                 .kv_block_count = kv_blocks_for(budget->context_tokens),
                                 .state_bytes = budget->state_bytes,
                                 .state_count = budget->parallel + 3,
                                 .is_card = true};
    return budget->cards->fixed_bytes + tier_needs(&weights->pages.sizes, &limits).least_bytes +
           trunk_bytes(weights) * 3 / 4;
}

sluice_model *load_on_cards(const char *path, struct card_layout layout)
{
    sluice_model *model;
    sluice_error error;
    sluice_options *options = &layout.options;
    options->gpu = options->gpu ? options->gpu : "0";
    options->census = SLUICE_CENSUS_IGNORE;
    options->context_tokens = 512;
    cr_assert_eq(sluice_open(path, options, &model, &error), SLUICE_OK, "%s", error.message);

    options->batch_rows = model->budget.work_limits.row_count;
    if (layout.lacks_trunk)
        options->vram_bytes = vram_short_of_trunk(&model->budget, &model->weights);
    if (layout.trunk_stays_on_cpu)
        model->processors.home = ON_CPU;
    cr_assert_eq(model_replan(model, options, inner_error(&error)), OK, "%s", error.message);
    cr_assert(!layout.lacks_trunk || model->budget.cards->tier.streamed_bytes > 0);
    for (unsigned p = card_processor(0); p < model->processors.count; p++)
        set_bus(&model->processors.all[p].rates, layout.bus);
    cr_assert_eq(sluice_load(model, NULL, &error), SLUICE_OK, "%s", error.message);
    return model;
}

struct logits converse(sluice_model *model)
{
    sluice_sequence *prompt = new_sequence(model), *answer;
    sluice_error error;
    feed_text(prompt, 1, 70);
    cr_assert_eq(sluice_sequence_fork(prompt, &answer, &error), SLUICE_OK);
    struct logits logits = feed_text(answer, 2, 5);
    for (int step = 0; step < 4; step++)
        logits = feed_text(answer, 2, 1);
    sluice_sequence_free(prompt);
    sluice_sequence_free(answer);
    return logits;
}

struct logits converse_on_cpu(const char *path, const char *kv)
{
    sluice_model *model = loaded_model(path, (sluice_options){.kv = kv});
    struct logits logits = converse(model);
    sluice_close(model);
    return logits;
}

void check_layouts(const char *family, const char *type, const char *extension, const char *cards)
{
    static const sluice_options some = {.cache_limit = SLUICE_CACHE_SHARE, .cache_share = 0.3},
                                none = {.cache_limit = SLUICE_CACHE_SHARE, .batch_rows = 30};
    const struct card_layout layouts[] = {
        {.bus = BUS_AS_RATED},
        {some, BUS_TAKES_SOME, false, false},
        {some, BUS_TAKES_SOME, .trunk_stays_on_cpu = true},
        {none, BUS_TAKES_ALL, .lacks_trunk = true},
        {{0}, BUS_TAKES_SOME, .lacks_trunk = true},
        {none, BUS_TAKES_NONE, .lacks_trunk = true},
    };
    char name[100];
    snprintf(name, sizeof name, "%s-%s%s", family, type, extension);
    struct path path = synth_model(family, type, name, 1);
    struct logits expected = converse_on_cpu(path.text, NULL);
    static size_t turn;
    for (size_t i = turn++ % CASE_STRIDE; i < COUNT_OF(layouts); i += CASE_STRIDE) {
        struct card_layout layout = layouts[i];
        layout.options.gpu = cards;
        sluice_model *model = load_on_cards(path.text, layout);
        cr_assert(same_bits(converse(model), expected), "%s differs in layout %zu", name, i);
        sluice_close(model);
    }
}

void check_families(const char *cards)
{
    for (const struct family *const *family = families; *family; family++)
        check_layouts((*family)->name, "mixed", ".gguf", cards);
}

/* These also interleave gate and up, and keep a latent head's two matrices as one. */
void check_safetensors(const char *cards)
{
    check_layouts("gpt-oss", "BF16", "", cards); /* its experts are MXFP4_PACKED */
    check_layouts("deepseek2", "FP8", "", cards);
    check_layouts("deepseek2", "INT4_PACKED", "", cards);
    check_layouts("qwen3moe", "NVFP4_PACKED", "", cards);
}
