/* The giants as they are published in safetensors. oracle_test.c has their logits. */
#include <sys/stat.h>

#include "engine/models/claims.h"
#include "engine/models/colibri.h"
#include "tests/engine/models/editing.h"
#include "tests/support/engine.h"

static struct recipe giant_recipe(const char *family, const char *type, const char *expert_type)
{
    struct recipe recipe = recipe_of(family, "tiny", type);
    recipe.expert_type = expert_type;
    recipe.preset.shape.expert_count = 6;
    return recipe;
}

static void write_holes(const char *family, const char *type, const char *expert_type, uint32_t shard_count)
{
    struct error error;
    struct recipe recipe = giant_recipe(family, type, expert_type);
    scratch_remove("model");
    ASSERT_OK(
        synth_random(&recipe, &(struct destination){scratch_path("model").text, shard_count, true, NULL}, &error));
}

/* Empty if the model is accepted. */
static const char *refusal(const char *changes)
{
    static struct error error;
    return read_edited(changes, &(struct shape){0}, &error) == OK ? "" : error.message;
}

static void expect_tensor(const char *name, const char *dtype, uint64_t first_size, uint64_t second_size)
{
    struct error error;
    struct checkpoint *checkpoint = NULL;
    ASSERT_OK(checkpoint_open(scratch_path("model").text, &checkpoint, &error));
    const struct tensor *tensor = checkpoint_tensor(checkpoint, name);
    cr_expect(tensor && strcmp(tensor->type_name, dtype) == 0 && tensor->shape[0] == first_size &&
                  (second_size ? tensor->rank == 2 && tensor->shape[1] == second_size : tensor->rank == 1),
              "%s", name);
    checkpoint_close(checkpoint);
}

Test(containers, synth_spells_each_as_it_is_published)
{
    write_holes("glm-dsa", "INT4_PACKED", NULL, 1);
    expect_tensor("model.embed_tokens.weight", "U8", 512UL * 256, 0);
    expect_tensor("model.embed_tokens.weight.qs", "F32", 512, 0);
    expect_tensor("model.layers.1.mlp.experts.5.up_proj.weight", "U8", 256UL * 128, 0);
    expect_tensor("model.layers.1.mlp.experts.5.up_proj.weight.qs", "F32", 256UL * 4, 0);
    expect_tensor("model.layers.1.mlp.gate.weight", "F32", 6, 256);
    write_holes("inkling", NULL, "INT4_PACKED", 1);
    expect_tensor("model.layers.1.mlp.experts.gate_up_proj", "U8", 6UL * 512 * 128, 0);
    expect_tensor("model.layers.1.mlp.experts.gate_up_proj.qs", "F32", 6UL * 512, 0);
    expect_tensor("lm_head.weight", "BF16", 512, 256);
    write_holes("deepseek4", "FP8", "MXFP4_PACKED", 1);
    expect_tensor("layers.1.ffn.experts.5.w1.weight", "I8", 256, 128);
    expect_tensor("layers.1.ffn.experts.5.w1.scale", "F8_E8M0", 256, 8);
    expect_tensor("layers.1.attn.wo_a.scale", "F8_E8M0", 2, 2);
    expect_tensor("layers.1.attn.compressor.wkv.weight", "BF16", 256, 256);
    write_holes("glm-dsa", "FP8", NULL, 1);
    expect_tensor("model.layers.0.self_attn.indexer.wk.weight_scale_inv", "F32", 1, 2);
    expect_tensor("model.layers.0.self_attn.indexer.weights_proj.weight", "BF16", 16, 256);
    write_holes("kimi-k3", NULL, "MXFP4_PACKED", 1);
    expect_tensor("language_model.model.layers.1.block_sparse_moe.experts.5.w2.weight_packed", "U8", 512, 128);
    expect_tensor("language_model.model.layers.1.block_sparse_moe.experts.5.w2.weight_scale", "U8", 512, 8);
}

static struct logits logits_in_parts(const char *name, sluice_options options, size_t part_count)
{
    enum { LENGTH = 36 };
    sluice_model *model = loaded_model(scratch_path("%s", name).text, options);
    sluice_sequence *sequence = new_sequence(model);
    for (size_t part = 1; part < part_count; part++)
        feed_text(sequence, 1, part);
    struct logits logits = feed_text(sequence, 1, LENGTH - sluice_sequence_length(sequence));
    sluice_sequence_free(sequence);
    sluice_close(model);
    return logits;
}

Test(containers, shards_cuts_threads_and_the_cache_change_no_bit)
{
    const char *cases[][3] = {{"glm-dsa", "INT4_PACKED"},
                              {"inkling", NULL, "INT4_PACKED"},
                              {"deepseek4", "FP8", "MXFP4_PACKED"},
                              {"kimi-k3", NULL, "MXFP4_PACKED"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct recipe recipe = giant_recipe(cases[i][0], cases[i][1], cases[i][2]);
        recipe.preset.shape.layer_count = 2;
        synth_recipe(&recipe, "whole", 1);
        synth_recipe(&recipe, "split", 5);
        sluice_options uncached = {.thread_count = 2, .batch_rows = 7, .cache_limit = SLUICE_CACHE_SHARE};
        cr_expect(same_bits(logits_in_parts("whole", (sluice_options){.thread_count = 1}, 1),
                            logits_in_parts("split", uncached, 5)),
                  "%s", cases[i][0]);
        scratch_remove("whole");
        scratch_remove("split");
    }
}

/* ---- Inkling's NVFP4 ---- */

/* Enters a tensor under the name that Inkling's release gives it. Its factors multiply, and have company. */
static void respell(json_t *table, const char *name, json_t *tensor, char *data)
{
    const char *suffix = strstr(name, ".mlp.experts.") ? strstr(name, "_weight_") : NULL;
    if (!suffix) {
        json_object_set(table, name, tensor);
        return;
    }
    struct spelled_name stem;
    snprintf(stem.text, sizeof stem.text, "%.*s_weight", (int)(suffix - name), name);
    bool is_factor = strstr(suffix, "global"), is_codes = strstr(suffix, "packed");
    json_object_set(table, suffixed(stem.text, is_factor ? ".scale2" : is_codes ? "" : ".scale").text, tensor);
    if (!is_factor)
        return;
    json_int_t start = 0, end = 0;
    cr_assert_eq(json_unpack(tensor, "{s:[II]}", "data_offsets", &start, &end), 0);
    for (float factor; start < end; start += sizeof factor) {
        memcpy(&factor, data + start, sizeof factor);
        memcpy(data + start, &(float){1 / factor}, sizeof factor);
    }
    const char *unused[][2] = {{".input_amax", "BF16"}, {".original_shape", "I64"}};
    for (size_t i = 0; i < COUNT_OF(unused); i++)
        json_object_set_new(table, suffixed(stem.text, unused[i][0]).text,
                            json_pack("{s:s,s:[i],s:[ii]}", "dtype", unused[i][1], "shape", 0, "data_offsets", 0, 0));
}

static void respell_file(const char *path)
{
    struct error error;
    char *file = NULL;
    size_t size = 0;
    uint64_t table_bytes;
    ASSERT_OK(file_read_all(path, GIB, &file, &size, &error));
    memcpy(&table_bytes, file, sizeof table_bytes);
    char *data = file + sizeof table_bytes + table_bytes;
    json_t *table = json_loadb(file + sizeof table_bytes, table_bytes, 0, NULL), *respelled = json_object(), *tensor;
    const char *name;
    json_object_foreach (table, name, tensor)
        respell(respelled, name, tensor, data);

    FILE *out = fopen(path, "wb");
    table_bytes = json_dumpb(respelled, NULL, 0, 0);
    cr_assert(out && fwrite(&table_bytes, sizeof table_bytes, 1, out) == 1 && json_dumpf(respelled, out, 0) == 0 &&
              fwrite(data, (size_t)(file + size - data), 1, out) == 1 && fclose(out) == 0);
    json_decref(respelled);
    json_decref(table);
    free(file);
}

Test(containers, inklings_nvfp4_release_is_the_same_weights_under_other_names)
{
    struct recipe recipe = giant_recipe("inkling", NULL, "NVFP4_PACKED");
    recipe.preset.shape.layer_count = 2;
    synth_recipe(&recipe, "model", 1);
    struct logits expected = logits_in_parts("model", (sluice_options){.thread_count = 1}, 1);

    respell_file(scratch_path("model/model.safetensors").text);
    struct path path = scratch_path("model/config.json");
    json_t *config = json_load_file(path.text, 0, NULL);
    cr_assert(json_object_del(json_object_get(config, "text_config"), "quantization_config") == 0 &&
              json_dump_file(config, path.text, 0) == 0);
    json_decref(config);
    const char *settings = JSON("quantization" : {"quant_algo" : "NVFP4", "group_size" : 16});
    scratch_file("model/hf_quant_config.json", settings, strlen(settings));
    cr_expect(same_bits(expected, logits_in_parts("model", (sluice_options){.thread_count = 1}, 1)));
}

/* ---- Configs and layers that draft ---- */

Test(containers, deepseek4s_experts_need_one_of_two_settings)
{
    write_holes("deepseek4", "FP8", "MXFP4_PACKED", 1);
    cr_expect_str_eq(refusal(JSON("expert_dtype" : null)), "");
    cr_expect_str_eq(refusal(JSON("quantization_config"
                                  : {"quant_method" : "fp8", "weight_block_size" : [ 128, 128 ]})),
                     "");
    ASSERT_SAYS(refusal(JSON("expert_dtype"
                             : null, "quantization_config"
                             : {"quant_method" : "fp8", "weight_block_size" : [ 128, 128 ]})),
                "do not declare: layers.0.ffn.experts.0.w1.weight is I8");
}

Test(containers, a_quantized_layer_that_drafts_is_skipped)
{
    const char *types[] = {"FP8", "INT4_PACKED"};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        write_holes("glm-dsa", types[i], NULL, 1);
        cr_expect_str_eq(refusal(JSON("num_hidden_layers" : 3, "num_nextn_predict_layers" : 1)), "");
        ASSERT_SAYS(refusal(JSON("num_hidden_layers" : 3, "num_nextn_predict_layers" : 0)), "of no known use");
    }
}

Test(containers, colibris_config_may_tell_of_any_source)
{
    write_holes("glm-dsa", "INT4_PACKED", NULL, 1);
    cr_expect_str_eq(refusal(JSON("quantization_config"
                                  : {"quant_method" : "fp8", "weight_block_size" : [ 128, 128 ]})),
                     "");
    cr_expect_str_eq(refusal(JSON("quantization_config" : {"quant_method" : "awq"})), "");
}

/* ---- colibri's forms ---- */

Test(containers, colibris_other_forms_are_refused_by_name)
{
    const struct {
        uint64_t code_bytes, scale_count;
        const char *name;
    } cases[] = {
        {3145728, 2048, "int2"},
        {4718592, 196608, "int3"},
        {4816896, 1, "the rotated lattice"},
        {12582912, 768, "FP8"},
        {6291456, 131072, "int4 in groups other than"},
        {4781506, 2048, "any known form"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *form = colibri_scheme((struct dimensions){2, {2048, 6144}}, cases[i].code_bytes,
                                          cases[i].scale_count, &(struct scheme){0});
        cr_expect(form && strstr(form, cases[i].name), "%s", cases[i].name);
    }

    write_holes("glm-dsa", "INT4_PACKED", NULL, 1);
    const char *message = refusal(JSON("moe_intermediate_size" : 512)); /* twice the weights in the same bytes */
    ASSERT_SAYS(message, "model.layers.1.mlp.experts.0.gate_proj.weight is int2");
    ASSERT_SAYS(message, COLIBRI_CURE);
    cr_expect_null(strstr(message, "fetch"), "%s", message);
}

/* ---- colibri's files ---- */

static void remove_files(uint32_t first, uint32_t last)
{
    for (uint32_t number = first; number <= last; number++)
        cr_assert_eq(remove(scratch_path("model/out-%05u.safetensors", number).text), 0);
}

Test(containers, an_unfinished_download_names_its_layers_and_the_next_file)
{
    write_holes("glm-dsa", "INT4_PACKED", NULL, 12);
    remove_files(5, 11);
    const char *message = refusal("{}");
    ASSERT_SAYS(
        message,
        "did not finish. Layers 2-3 are absent. Layer 1 is incomplete. The next file is out-00005.safetensors.");
    ASSERT_SAYS(message, "sluice pull");
    cr_expect_null(strstr(message, ".weight"), "%s", message);

    remove_files(0, 0);
    remove_files(2, 3);
    ASSERT_SAYS(refusal("{}"), "before or after the layers are absent. Missing or empty: out-00000.safetensors, "
                               "out-00002.safetensors to out-00003.safetensors. The names carry no total, so more may "
                               "be due, from out-00005.safetensors on.");
}

Test(containers, inklings_files_count_from_one_and_may_be_empty)
{
    write_holes("inkling", NULL, "INT4_PACKED", 6);
    scratch_file("model/out-00007.safetensors", "", 0);
    cr_expect_str_eq(refusal("{}"), "");
    scratch_file("model/out-00004.safetensors", "", 0);
    ASSERT_SAYS(refusal("{}"), "Missing or empty: out-00004.safetensors. The names");
}

Test(containers, the_indexers_files_are_optional_and_the_drafts_unread)
{
    write_holes("glm-dsa", "INT4_PACKED", NULL, 2);
    scratch_file("model/out-mtp-00000.safetensors", "cut short", 9);
    struct shape shape = edited_shape("{}");
    cr_expect(has_indexers(&shape));
    ASSERT_SAYS(refusal(JSON("indexer_types"
                             : [ "full", "full", "full", "shared" ])),
                "Layer 1 is incomplete. The next file is out-idx-00001.safetensors.");
    scratch_remove("model/out-idx-00000.safetensors");
    shape = edited_shape("{}");
    cr_expect(!has_indexers(&shape));
}

Test(containers, any_file_stands_for_all_even_on_other_drives)
{
    struct error error;
    struct checkpoint *checkpoint = NULL;
    struct path other = scratch_path("other");
    write_holes("inkling", NULL, "INT4_PACKED", 3);
    cr_assert(mkdir(other.text, 0777) == 0 && rename(scratch_path("model/out-00003.safetensors").text,
                                                     scratch_path("other/out-00003.safetensors").text) == 0);
    ASSERT_OK(checkpoint_open_spread(scratch_path("model/out-00002.safetensors").text,
                                     (const char *[]){other.text, NULL}, &checkpoint, &error));
    cr_expect_eq(checkpoint->file_count, 3);
    checkpoint_close(checkpoint);
}
