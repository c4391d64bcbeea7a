/* What is quantized, and that the result is the same model. */
#include <criterion/criterion.h>
#include <fcntl.h>
#include <math.h>
#include <unistd.h>

#include "engine/trunk/folder.h"
#include "engine/trunk/quantize.h"
#include "kernels/unpack.h"
#include "tests/support/models.h"

enum { VOCABULARY_SIZE = 512, TOKEN_COUNT = 5 };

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

static void logits_with(struct path path, const char *trunk, float logits[TOKEN_COUNT][VOCABULARY_SIZE])
{
    static const int32_t tokens[TOKEN_COUNT] = {7, 300, 41, 95, 262};
    sluice_model *model = open_with(path, trunk);
    cr_assert_str_eq(sluice_get_layout(model).trunk, trunk, "%s", path.text);
    cr_assert_eq(sluice_vocabulary_size(model), VOCABULARY_SIZE);
    sluice_sequence *sequence = NULL;
    cr_assert(sluice_load(model, NULL, &error) == SLUICE_OK &&
                  sluice_sequence_create(model, &sequence, &error) == SLUICE_OK,
              "%s", error.message);
    for (size_t t = 0; t < TOKEN_COUNT; t++)
        cr_assert_eq(sluice_sequence_feed(sequence, &tokens[t], 1, logits[t], NULL, &error), SLUICE_OK, "%s",
                     error.message);
    sluice_sequence_free(sequence);
    sluice_close(model);
}

static double distance_between(const float *exact, const float *lossy)
{
    double errors = 0, squares = 0;
    for (size_t i = 0; i < VOCABULARY_SIZE; i++) {
        errors += pow(lossy[i] - exact[i], 2);
        squares += pow(exact[i], 2);
    }
    return sqrt(errors / squares);
}

/* Unrelated logits are 1.4 apart. In a random model a small error may change a token's experts, and so all of its
 * logits: only most tokens must be near. */
static void expect_near(const char *family, const char *type, const char *name, const char *trunk, double most)
{
    struct path path = synth_model(family, type, name, 2);
    float exact[TOKEN_COUNT][VOCABULARY_SIZE], lossy[TOKEN_COUNT][VOCABULARY_SIZE];
    logits_with(path, "exact", exact);
    logits_with(path, trunk, lossy);
    size_t near_count = 0;
    for (size_t t = 0; t < TOKEN_COUNT; t++) {
        double distance = distance_between(exact[t], lossy[t]);
        near_count += distance > 0 && distance < most;
    }
    cr_expect_gt(near_count, TOKEN_COUNT / 2, "%s in %s with %s: %zu tokens are near", family, type, trunk, near_count);
}

Test(families, each_keeps_its_logits_nearly)
{
    const char *const names[] = {"qwen3moe",    "qwen35moe",  "qwen35", "gpt-oss", "gemma4", "deepseek2",
                                 "glm4moelite", "granitemoe", "olmoe",  "llama",   "mixtral"};
    for (size_t f = 0; f < COUNT_OF(names); f++)
        expect_near(names[f], "BF16", names[f], "q8", 0.2);
}

Test(families, so_do_the_giants)
{
    const char *const names[] = {"kimi-k3", "glm-dsa", "deepseek4", "inkling"};
    for (size_t f = 0; f < COUNT_OF(names); f++)
        expect_near(names[f], "BF16", names[f], "q8", 0.2);
}

static void read_row(const char *path, const struct stored_matrix *matrix, uint32_t row, uint8_t *bytes)
{
    struct extent extent = rows_extent(matrix, row, 1);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    cr_assert(fd >= 0 && pread(fd, bytes, extent.bytes, (off_t)extent.offset) == extent.bytes && close(fd) == 0);
}

Test(families, gate_and_up_that_take_turns_by_row_are_parted)
{
    enum { WIDTH = 256 };
    sluice_model *model = open_with(synth_model("inkling", "BF16", "model", 1), "q4");
    cr_assert_eq(sluice_prepare(model, NULL, &error), SLUICE_OK, "%s", error.message);
    const struct trunk_layout *layout = &model->trunk.layout;
    size_t woven_count = 0;
    for (const struct shrunk_matrix *matrix = layout->matrices; matrix < layout->matrices + layout->count; matrix++) {
        if (matrix->from.weave == UNWOVEN)
            continue;
        woven_count++;
        uint32_t last = matrix->to.row_count - 1;
        uint8_t source[2 * WIDTH], expected[WIDTH], stored[WIDTH];
        float values[WIDTH];
        cr_assert_eq(matrix->to.width, WIDTH);
        read_row(model->checkpoint->files->path, &matrix->from, 2 * last + (matrix->from.weave == ODD_ROWS), source);
        type_widen(TYPE_BF16, source, WIDTH, values);
        cr_assert(quantize_row(TYPE_Q4_K, values, WIDTH, expected));
        read_row(trunk_path(model, GRADE_Q4).text, &matrix->to, last, stored);
        cr_assert_arr_eq(stored, expected, type_bytes(TYPE_Q4_K, WIDTH));
    }
    cr_assert_eq(woven_count, (size_t)2 * model->blueprint.shape.layer_count);
    sluice_close(model);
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
