/* Safetensors whose scales lie apart from their weights. */
#include <criterion/criterion.h>
#include <math.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/identity.h"
#include "engine/models/claims.h"
#include "engine/models/foreign_types.h"
#include "engine/models/settings.h"
#include "engine/weights.h"
#include "io/text_file.h"
#include "kernels/unpack.h"
#include "tests/support/engine.h"
#include "tests/support/models.h"
#include "tools/synth/assemble.h"
#include "tools/synth/vocabulary.h"

/* A model of one weight file, all in memory. */
struct opened {
    struct checkpoint *checkpoint;
    struct blueprint blueprint;
    uint8_t *file;
    size_t size;
};

static struct opened open_folder(const char *name)
{
    struct error error;
    struct opened model = {0};
    char *bytes = NULL;
    ASSERT_OK(checkpoint_open(scratch_path("%s", name).text, &model.checkpoint, &error));
    ASSERT_OK(file_read_all(model.checkpoint->files[0].path, GIB, &bytes, &model.size, &error));
    model.file = (uint8_t *)bytes;
    return model;
}

static void close_folder(struct opened *model)
{
    blueprint_free(&model->blueprint);
    checkpoint_close(model->checkpoint);
    free(model->file);
}

static void widen_rows(const uint8_t *file, struct stored_matrix stored, const struct stored_factor *factor,
                       uint32_t first, uint32_t count, float *values)
{
    float factor_value = 0;
    if (stored.type == TYPE_NVFP4_PACKED)
        memcpy(&factor_value, file + factor[stored.scales.factor].offset, sizeof factor_value);
    stored.scales.factor = 0;
    const uint8_t *extents[] = {file + stored.offset, file + stored.scales.offset};
    struct matrix matrix = rows_matrix(&stored, 0, stored.row_count, extents, &factor_value);
    for (uint32_t row = 0; row < count; row++)
        matrix_widen(&matrix, first + row, 0, stored.width, values + (size_t)row * stored.width);
}

/* ---- What the references packed ---- */

static size_t from_hex(const json_t *text, uint8_t *bytes, size_t limit)
{
    const char *hex = json_string_value(text);
    size_t size = json_string_length(text) / 2;
    cr_assert(size > 0 && size <= limit);
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)strtoul((char[]){hex[2 * i], hex[2 * i + 1], '\0'}, NULL, 16);
    return size;
}

static void write_example(const json_t *example)
{
    static uint8_t bytes[1 << 13];
    scratch_file("model/model.safetensors", bytes, from_hex(json_object_get(example, "file"), bytes, sizeof bytes));
    const char *names[] = {"config", "hf_quant_config"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct path path = scratch_path("model/%s.json", names[i]);
        remove(path.text);
        if (json_object_get(example, names[i]))
            cr_assert_eq(json_dump_file(json_object_get(example, names[i]), path.text, 0), 0);
    }
}

static void check_example(const json_t *example, uint32_t row_count)
{
    const char *name = json_string_value(json_object_get(example, "name"));
    uint32_t width = (uint32_t)json_integer_value(json_object_get(example, "width"));
    write_example(example);
    struct opened model = open_folder("model");
    struct error error = {""};
    struct objections objections = {&error, name, 0};
    struct quantization quantization;
    quantization_read(model.checkpoint, &quantization, &objections);
    refuse_types(model.checkpoint, &quantization, &objections);
    struct claims *claims = claims_create(model.checkpoint, &quantization);
    struct wanted_weight wanted = {&(struct tensor_name){.role = ROLE_QUERY}, {"m.weight"}, {2, {row_count, width}}};
    struct holding holding;
    bool usable = claims_take(claims, &wanted, &holding);
    claims_report(claims, true, &objections);
    free(claims);
    cr_assert(usable && objections.count == 0, "%s", error.message);

    static float values[1 << 12];
    size_t count = (size_t)row_count * width;
    cr_assert_leq(count, COUNT_OF(values));
    struct stored_factor factor = {0};
    struct stored_matrix matrix = holding_matrix(&holding, &wanted, 0, &factor);
    widen_rows(model.file, matrix, &factor, 0, row_count, values);
    for (size_t i = 0; i < count; i++)
        values[i] += 0.0f; /* -0 becomes 0 */
    uint8_t found[SHA256_DIGEST_LENGTH], expected[SHA256_DIGEST_LENGTH];
    SHA256((const uint8_t *)values, count * sizeof *values, found);
    from_hex(json_object_get(example, "sha256_of_floats"), expected, sizeof expected);
    cr_expect(memcmp(found, expected, sizeof found) == 0, "%s", name);
    close_folder(&model);
}

Test(quantized, every_spelling_unpacks_to_the_floats_that_its_reference_gives)
{
    json_t *fixture = oracle_fixture("packed_matrices.json"), *example = NULL;
    size_t index = 0;
    json_array_foreach (json_object_get(fixture, "cases"), index, example)
        check_example(example, (uint32_t)json_integer_value(json_object_get(fixture, "rows")));
    cr_assert_geq(index, 16);
    json_decref(fixture);
}

/* ---- Whole models ---- */

static struct recipe small_recipe(const char *family, const char *type)
{
    struct recipe recipe = recipe_of(family, "tiny", type);
    recipe.preset.shape.layer_count = 1;
    recipe.preset.shape.expert_count = MIN(recipe.preset.shape.expert_count, 4);
    return recipe;
}

static enum weight_type as_floats(void *context, enum role role, uint32_t layer)
{
    (void)context, (void)role, (void)layer;
    return TYPE_F32;
}

static status declare_vocabulary(void *context, struct writer *writer, struct error *error)
{
    (void)context;
    return vocabulary_declare(writer, FORMAT_SAFETENSORS, TINY_VOCABULARY, error);
}

static status fill_widened(void *context, const struct rows *rows, uint8_t *bytes, struct error *error)
{
    (void)error;
    const struct opened *model = context;
    widen_rows(model->file, *blueprint_matrix(&model->blueprint, rows->role, rows->layer, rows->expert),
               model->blueprint.factors, rows->first, rows->count, (float *)(void *)bytes);
    return OK;
}

static struct logits logits_of(struct path path)
{
    sluice_model *model = loaded_model(path.text, (sluice_options){.context_tokens = 64, .thread_count = 1});
    sluice_sequence *sequence = new_sequence(model);
    struct logits logits = feed_text(sequence, 1, 5);
    sluice_sequence_free(sequence);
    sluice_close(model);
    return logits;
}

/* Writes "model", and "widened" with the same weights in F32. */
static void write_twins(const struct recipe *recipe)
{
    struct error error;
    scratch_remove("model");
    scratch_remove("widened");
    synth_recipe(recipe, "model", 1);
    struct opened model = open_folder("model");
    ASSERT_OK(blueprint_read(model.checkpoint, &model.blueprint, &error));
    cr_assert_eq(blueprint_matrix(&model.blueprint, ROLE_QUERY, 0, 0)->type, type_named(recipe->type));
    struct assembly assembly = {recipe->family, model.blueprint.shape, recipe->preset.tied, false, &model,
                                as_floats,      declare_vocabulary,    .fill = fill_widened};
    ASSERT_OK(assemble(&assembly, &(struct destination){.path = scratch_path("widened").text}, &error));
    close_folder(&model);
}

/* Exactly so for the types that take their activations as floats. */
static void expect_as_widened(const struct recipe *recipe)
{
    write_twins(recipe);
    struct logits found = logits_of(scratch_path("model")), expected = logits_of(scratch_path("widened"));
    double error_squares = 0, squares = 0;
    for (size_t i = 0; i < TINY_VOCABULARY; i++) {
        error_squares += pow(found.values[i] - expected.values[i], 2);
        squares += pow(expected.values[i], 2);
    }
    double distance = sqrt(error_squares / squares);
    cr_expect(type_infos[type_named(recipe->type)].form == FORM_F32 ? same_bits(found, expected) : distance < 0.04,
              "%s in %s is off by %g", recipe->family->name, recipe->type, distance);
}

Test(quantized, every_type_is_multiplied_by_heads_transposed_and_in_groups)
{
    for (enum weight_type type = GGUF_TYPE_COUNT; type < TYPE_COUNT; type++) {
        struct recipe latent = small_recipe("glm4moelite", type_infos[type].name);
        latent.preset.shape.dense_layer_count = 0;
        expect_as_widened(&latent);
        struct recipe grouped = small_recipe("deepseek4", type_infos[type].name);
        grouped.preset.shape.heads_down.rank = 96; /* so that the second group starts within a block of FP8 */
        expect_as_widened(&grouped);
    }
}

Test(quantized, a_dense_page_may_start_within_a_block_of_scales)
{
    struct recipe recipe = small_recipe("llama", "FP8");
    recipe.preset.shape.ffn_width = 8352; /* two pages, the second from row 4192; the last block has 32 rows */
    expect_as_widened(&recipe);
}

Test(quantized, every_matrix_finds_its_factor)
{
    struct recipe recipe = small_recipe("qwen3moe", "NVFP4_PACKED");
    recipe.preset.shape.ffn_width = 128; /* so that factors lie too far apart to share a read */
    recipe.preset.shape.expert_count = recipe.preset.shape.top_k = 32;
    expect_as_widened(&recipe);
}

Test(quantized, factors_that_lie_close_share_a_read)
{
    struct recipe recipe = small_recipe("granitemoe", "NVFP4_PACKED");
    expect_as_widened(&recipe);
}

static uint64_t identity_of(const char *name)
{
    struct error error;
    struct opened model = open_folder(name);
    uint64_t identity = 0;
    ASSERT_OK(blueprint_read(model.checkpoint, &model.blueprint, &error));
    ASSERT_OK(model_identity(model.checkpoint, &model.blueprint, &identity, &error));
    close_folder(&model);
    return identity;
}

Test(quantized, scales_count_towards_the_identity_and_shards_do_not)
{
    struct recipe recipe = small_recipe("qwen3moe", "FP8");
    synth_recipe(&recipe, "model", 1);
    synth_recipe(&recipe, "split", 7);
    uint64_t before = identity_of("model");
    cr_assert_eq(identity_of("split"), before);
    struct opened model = open_folder("model");
    model.file[checkpoint_tensor(model.checkpoint, "model.layers.0.self_attn.q_proj.weight_scale_inv")->offset] ^= 1;
    scratch_file("model/model.safetensors", model.file, model.size);
    close_folder(&model);
    cr_assert_neq(identity_of("model"), before);
}

/* ---- Refusals ---- */

static void write_holes(struct recipe recipe)
{
    struct error error;
    remove(scratch_path("model/model.safetensors").text);
    const char *names[] = {"config.json", "tokenizer.json", "tokenizer_config.json", "generation_config.json",
                           "chat_template.jinja"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        remove(scratch_path("model/%s", names[i]).text);
    ASSERT_OK(synth_random(&recipe, &(struct destination){scratch_path("model").text, 1, true, NULL}, &error));
}

/* Single quotes stand for double ones. */
static void configure(const char *quantization)
{
    char *text = strdup(quantization);
    for (char *at = text; at && (at = strchr(at, '\''));)
        *at = '"';
    struct path path = scratch_path("model/config.json");
    json_t *config = json_load_file(path.text, 0, NULL);
    cr_assert(json_object_set_new(config, "quantization_config", json_loads(text, JSON_DECODE_ANY, NULL)) == 0 &&
                  json_dump_file(config, path.text, 0) == 0,
              "%s", text);
    json_decref(config);
    free(text);
}

/* Replaces the first such text in the header by another as long. */
static void patch(const char *old, const char *new)
{
    char header[1 << 14];
    FILE *file = fopen(scratch_path("model/model.safetensors").text, "r+b");
    cr_assert(file && fread(header, sizeof header, 1, file) == 1 && strlen(old) == strlen(new));
    const char *place = memmem(header, sizeof header, old, strlen(old));
    cr_assert(place && fseek(file, place - header, SEEK_SET) == 0 && fputs(new, file) >= 0, "%s", old);
    fclose(file);
}

/* Empty if the model is accepted. */
static const char *refusal(void)
{
    static struct error error;
    struct opened model = {0};
    ASSERT_OK(checkpoint_open(scratch_path("model").text, &model.checkpoint, &error));
    bool accepted = blueprint_read(model.checkpoint, &model.blueprint, &error) == OK;
    close_folder(&model);
    return accepted ? "" : error.message;
}

#define COMPRESSED(weights, more) \
    "{'quant_method': 'compressed-tensors', 'config_groups': {'a.b': {'weights': {" weights "}}}" more "}"
#define INT4 "'num_bits': 4, 'type': 'int', 'group_size': 32"

Test(quantized, modelopts_mixed_precision_declares_fp8_by_tensor_and_nvfp4)
{
    write_holes(small_recipe("qwen3moe", NULL));
    configure("{'quant_method': 'modelopt', 'quant_algo': 'MIXED_PRECISION'}");
    struct opened model = open_folder("model");
    struct error error;
    struct quantization declared;
    cr_assert(quantization_read(model.checkpoint, &declared, &(struct objections){&error, "model", 0}));
    cr_assert_eq(declared.scheme_count, 2);
    cr_expect(declared.schemes[0].type == TYPE_FP8 && declared.schemes[0].row_shift == SHIFT_WHOLE);
    cr_expect_eq(declared.schemes[1].type, TYPE_NVFP4_PACKED);
    close_folder(&model);
}

Test(quantized, settings_for_other_maths_are_refused_by_name)
{
    const char *cases[][2] = {
        {"{'quant_method': 'gptq', 'bits': 4}", "quant_method is \"gptq\""},
        {"{'quant_method': 'awq'}", "quant_method is \"awq\""},
        {"{'quant_method': 'bitsandbytes'}", "quant_method is \"bitsandbytes\""},
        {"{'bits': 4}", "quant_method is missing"},
        {"{'quant_method': 'fp8', 'fmt': 'e5m2'}", "fmt is \"e5m2\""},
        {"{'quant_method': 'fp8', 'weight_block_size': [128, 96]}", "weight_block_size cannot be followed"},
        {"{'quant_method': 'fp8', 'weight_block_size': [128]}", "weight_block_size cannot be followed"},
        {"{'quant_method': 'modelopt', 'quant_algo': 'NVFP4_AWQ'}", "quant_algo is \"NVFP4_AWQ\""},
        {"{'quant_algo': 'NVFP4', 'group_size': 32}", "group_size is 32"},
        {COMPRESSED(INT4 ", 'symmetric': false", ""), "a.b.weights.symmetric is 0: sluice lacks zero points"},
        {COMPRESSED(INT4 ", 'actorder': 'group'", ""), "g_idx"},
        {COMPRESSED(INT4 ", 'actorder': true", ""), "g_idx"},
        {COMPRESSED(INT4 ", 'sub_block_structure': [2, 2]", ""), "scales within blocks"},
        {COMPRESSED(INT4 ", 'strategy': 'token'", ""), "strategy is \"token\""},
        {COMPRESSED("'num_bits': 8, 'type': 'int'", ""), "num_bits is 8"},
        {COMPRESSED("'num_bits': 4, 'group_size': 96", ""), "group_size is 96"},
        {COMPRESSED("'num_bits': 4, 'group_size': 16", ""), "group_size is 16"},
        {COMPRESSED("'num_bits': 4, 'type': 'float', 'group_size': 64", ""), "group_size is 64"},
        {COMPRESSED(INT4, ", 'format': 'marlin-24'"), "format is \"marlin-24\""},
        {COMPRESSED(INT4, ", 'sparsity_config': {'format': 'sparse-24-bitmask'}"), "sparse storage"},
        {COMPRESSED(INT4, ", 'transform_config': {'config_groups': {}}"), "transforms"},
    };
    write_holes(small_recipe("qwen3moe", "INT4_PACKED"));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        configure(cases[i][0]);
        const char *message = refusal();
        ASSERT_SAYS(message, cases[i][1]);
        ASSERT_SAYS(message, QUANTIZATION_CURE);
        cr_assert_null(strstr(message, "fetch them again"), "%s", message);
    }
    configure(COMPRESSED(INT4 ", 'actorder': 'weight'",
                         ", 'sparsity_config': {}, 'transform_config': {}, 'kv_cache_scheme': {'num_bits': 8}"));
    cr_assert_str_eq(refusal(), "");
}

Test(quantized, tensors_must_follow_the_settings)
{
    write_holes(small_recipe("qwen3moe", "INT4_PACKED"));
    configure(COMPRESSED("'num_bits': 4, 'group_size': 128", ""));
    ASSERT_SAYS(refusal(), "q_proj.weight_scale is [512, 8] instead of [512, 2]");
    configure("{'quant_method': 'fp8'}");
    ASSERT_SAYS(refusal(), "16 tensors are quantized in a way that the settings do not declare");
    configure("null");
    ASSERT_SAYS(refusal(), "no quantization_config to explain them. " QUANTIZATION_CURE);
    cr_assert_null(strstr(refusal(), "Q4_K"));
}

Test(quantized, a_scale_by_tensor_serves_both_halves_of_its_own_expert)
{
    struct error error;
    struct recipe recipe = small_recipe("granitemoe", "FP8");
    recipe.preset.shape.width = 128; /* so that each expert's tensor is one block */
    recipe.preset.shape.ffn_width = 64;
    write_holes(recipe);
    configure("{'quant_method': 'fp8'}");
    struct opened model = open_folder("model");
    ASSERT_OK(blueprint_read(model.checkpoint, &model.blueprint, &error));
    const struct tensor *scales =
        checkpoint_tensor(model.checkpoint, "model.layers.0.block_sparse_moe.input_linear.weight_scale_inv");
    for (enum role role = ROLE_EXPERT_GATE; role <= ROLE_EXPERT_UP; role++)
        cr_expect_eq(blueprint_matrix(&model.blueprint, role, 0, 3)->scales.offset, scales->offset + 3 * sizeof(float));
    close_folder(&model);
}

Test(quantized, all_flawed_tensors_share_one_message)
{
    write_holes(small_recipe("qwen3moe", "NVFP4_PACKED"));
    patch("q_proj.weight_scale\"", "q_proj.weight_g_idx\"");
    patch("k_proj.weight_global_scale", "k_proj.input_global_scales");
    patch("v_proj.weight_global_scale\":{\"dtype\":\"F32", "v_proj.weight_global_scale\":{\"dtype\":\"I32");
    patch("o_proj.weight_scale\":{\"dtype\":\"F8_E4M3", "o_proj.weight_scale\":{\"dtype\":\"F8_E5M2");
    const char *message = refusal();
    ASSERT_SAYS(message, "missing: model.layers.0.self_attn.q_proj.weight_scale, "
                         "model.layers.0.self_attn.k_proj.weight_global_scale.");
    ASSERT_SAYS(message, "v_proj.weight_global_scale is I32");
    ASSERT_SAYS(message, "F8_E5M2 (1 tensor, model.layers.0.self_attn.o_proj.weight_scale)");
    ASSERT_SAYS(message, "wrong text: model.layers.0.self_attn.q_proj.weight_g_idx");
}

Test(quantized, sizes_and_roles_that_cannot_be_computed_are_refused)
{
    struct recipe recipe = small_recipe("llama", "FP8");
    recipe.preset.shape.ffn_width = SCALED_FLOAT_WIDTH_LIMIT + 16;
    write_holes(recipe);
    ASSERT_SAYS(refusal(), "down_proj.weight has 122896 columns (FP8 takes up to 122880)");

    write_holes(small_recipe("granitemoe", "FP8"));
    patch("input_linear.weight_scale_inv\":{\"dtype\":\"F32\",\"shape\":[4,4,2]",
          "input_linear.weight_scale_inv\":{\"dtype\":\"F32\",\"shape\":[4,8,1]");
    ASSERT_SAYS(refusal(), "input_linear.weight_scale_inv is [4, 8, 1] instead of [4, 4, 2]");
    recipe = small_recipe("granitemoe", "FP8");
    recipe.preset.shape.ffn_width = 96;
    write_holes(recipe);
    ASSERT_SAYS(refusal(), "input_linear.weight has gate and up meet within a block of 128 rows");
    recipe = small_recipe("inkling", "FP8");
    recipe.preset.shape.dense_layer_count = 0;
    recipe.preset.shape.ffn_width = 96;
    write_holes(recipe);
    ASSERT_SAYS(refusal(), "shared_experts.gate_proj has its matrices meet within a block of 128 rows");

    write_holes(small_recipe("llama", "FP8"));
    patch("model.embed_tokens.weight\":{\"dtype\":\"BF16\",\"shape\":[512,256]",
          "model.embed_tokens.weight\":{\"dtype\":\"U8\",\"shape\":[512,512]  ");
    ASSERT_SAYS(refusal(), "where sluice needs floats: model.embed_tokens.weight.");
}
