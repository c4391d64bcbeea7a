/* What is quantized, and that the result is the same model. */
#include <criterion/criterion.h>
#include <math.h>

#include "engine/model.h"
#include "tests/support/models.h"

enum { VOCABULARY_SIZE = 512 };

static sluice_error error;

static sluice_model *open_with(struct path path, const char *trunk)
{
    struct path state = scratch_path("state");
    sluice_options options = {
        .gpu = "off", .thread_count = 2, .context_tokens = 64, .trunk = trunk, .state_folder = state.text};
    sluice_model *model;
    cr_assert_eq(sluice_open(path.text, &options, &model, &error), SLUICE_OK, "%s", error.message);
    return model;
}

static void logits_with(struct path path, const char *trunk, float *logits)
{
    sluice_model *model = open_with(path, trunk);
    cr_assert_str_eq(sluice_get_layout(model).trunk, trunk, "%s", path.text);
    cr_assert_eq(sluice_vocabulary_size(model), VOCABULARY_SIZE);
    sluice_sequence *sequence = NULL;
    cr_assert(sluice_load(model, NULL, &error) == SLUICE_OK &&
                  sluice_sequence_create(model, &sequence, &error) == SLUICE_OK &&
                  sluice_sequence_feed(sequence, (int32_t[]){7, 300, 41}, 3, logits, NULL, &error) == SLUICE_OK,
              "%s", error.message);
    sluice_sequence_free(sequence);
    sluice_close(model);
}

/* Unrelated logits are 1.4 apart. Random models are touchy, as a small error may change a choice of experts. */
static void expect_near(const char *family, const char *type, const char *name, const char *trunk, double most)
{
    struct path path = synth_model(family, type, name, 2);
    float exact[VOCABULARY_SIZE], lossy[VOCABULARY_SIZE];
    logits_with(path, "exact", exact);
    logits_with(path, trunk, lossy);
    double errors = 0, squares = 0;
    for (size_t i = 0; i < VOCABULARY_SIZE; i++) {
        errors += pow(lossy[i] - exact[i], 2);
        squares += pow(exact[i], 2);
    }
    double distance = sqrt(errors / squares);
    cr_log_warn("%s %s %s: %g", family, type, trunk, distance);
    cr_expect(distance > 0 && distance < most, "%s in %s with %s: %g", family, type, trunk, distance);
}

Test(families, each_keeps_its_logits_nearly)
{
    const char *const names[] = {"qwen3moe",    "qwen35moe",  "qwen35", "gpt-oss", "gemma4", "deepseek2",
                                 "glm4moelite", "granitemoe", "olmoe",  "llama",   "mixtral"};
    for (size_t f = 0; f < COUNT_OF(names); f++)
        expect_near(names[f], "BF16", names[f], "q8", 0.2);
}

Test(families, any_type_can_be_the_source)
{
    expect_near("deepseek2", "FP8", "fp8", "q6", 0.3);
    expect_near("deepseek2", "BF16", "latent.gguf", "q4", 0.5);
    expect_near("llama", "Q8_0", "q8.gguf", "q4", 0.5);
    expect_near("llama", "NVFP4_PACKED", "nvfp4", "q4", 0.5);
}

static enum weight_type type_of(const sluice_model *model, enum role role)
{
    return blueprint_matrix(&model->blueprint, role, role < FIRST_LAYER_ROLE ? 0 : 3, 0)->type;
}

Test(families, routers_vectors_embeddings_and_experts_stay_as_they_are)
{
    sluice_model *model = open_with(synth_model("deepseek2", "BF16", "model", 1), "q4");
    const enum role kept[] = {ROLE_ROUTER, ROLE_FFN_NORM, ROLE_EMBEDDING, ROLE_EXPERT_UP};
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        cr_expect(type_is_float(type_of(model, kept[i])), "role %d", kept[i]);
    cr_expect(type_of(model, ROLE_LATENT) == TYPE_Q4_K && type_of(model, ROLE_OUTPUT) == TYPE_Q6_K);
    sluice_close(model);
}

Test(families, a_matrix_is_only_made_smaller_and_its_width_picks_the_type)
{
    const struct {
        enum weight_type from;
        uint32_t width;
        enum weight_type to[GRADE_COUNT];
    } cases[] = {
        {TYPE_BF16, 512, {TYPE_BF16, TYPE_Q8_0, TYPE_Q6_K, TYPE_Q4_K}},
        {TYPE_BF16, 2880, {TYPE_BF16, TYPE_Q8_0, TYPE_Q8_0, TYPE_Q5_0}},
        {TYPE_BF16, 48, {TYPE_BF16, TYPE_BF16, TYPE_BF16, TYPE_BF16}},
        {TYPE_Q5_K, 512, {TYPE_Q5_K, TYPE_Q5_K, TYPE_Q5_K, TYPE_Q4_K}},
        {TYPE_Q4_0, 512, {TYPE_Q4_0, TYPE_Q4_0, TYPE_Q4_0, TYPE_Q4_0}},
    };
    sluice_model *model = open_with(synth_model("llama", "Q4_K", "model.gguf", 1), "q8");
    cr_expect_str_eq(sluice_get_layout(model).trunk, "exact");
    for (size_t c = 0; c < COUNT_OF(cases); c++) {
        for (enum grade grade = 0; grade < GRADE_COUNT; grade++) {
            struct stored_matrix matrix = {.type = cases[c].from, .row_count = 64, .width = cases[c].width};
            blueprint_replace(&model->blueprint, ROLE_QUERY, 3, matrix);
            struct trunk_layout layout;
            cr_assert_eq(trunk_lay_out(&model->blueprint, grade, 1, &layout, inner_error(&error)), OK);
            cr_expect_eq(type_of(model, ROLE_QUERY), cases[c].to[grade], "case %zu, %s", c, grade_names[grade]);
            free(layout.matrices);
        }
    }
    sluice_close(model);
}
