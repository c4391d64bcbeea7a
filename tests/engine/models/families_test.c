/* What published checkpoints have beyond the maths that the oracles check. */
#include <math.h>
#include <stdio.h>

#include "io/little_endian.h"
#include "tests/engine/models/editing.h"

struct count {
    uint64_t weight_count;
    size_t tensor_count;
};

static struct count count_whole(const char *family, const char *preset)
{
    struct error error;
    struct recipe recipe = recipe_of(family, preset, "Q2_K");
    struct path path = scratch_path("%s.gguf", preset);
    struct checkpoint *checkpoint = NULL;
    struct blueprint blueprint;
    ASSERT_OK(synth_random(&recipe, &(struct destination){.path = path.text, .sparse = true}, &error));
    ASSERT_OK(checkpoint_open(path.text, &checkpoint, &error));
    ASSERT_OK(blueprint_read(checkpoint, &blueprint, &error));
    struct count count = {0, checkpoint->tensor_count};
    for (size_t t = 0; t < checkpoint->tensor_count; t++) {
        uint64_t product = 1;
        for (uint32_t d = 0; d < checkpoint->tensors[t].rank; d++)
            product *= checkpoint->tensors[t].shape[d];
        count.weight_count += product;
    }
    blueprint_free(&blueprint);
    checkpoint_close(checkpoint);
    remove(path.text);
    return count;
}

Test(families, whole_shapes_sum_to_the_published_counts)
{
    static const struct {
        const char *family, *preset;
        double weight_count, unit; /* to which it is rounded */
        size_t tensor_count;       /* 0 if none is published */
    } cases[] = {
        {"qwen35moe", "qwen3.6-35b-a3b", 34660610688, 1, 0},
        {"qwen35", "qwen3.5-9b", 8953803264, 1, 427},
        {"qwen35", "qwen3.8-27b", 26895998464, 1, 851},
        {"gpt-oss", "gpt-oss-20b", 21e9, 1e9, 459},
        {"gpt-oss", "gpt-oss-120b", 117e9, 1e9, 0},
        {"gemma4", "gemma-4-26b-a4b", 25.2e9, 1e8, 658},
        {"deepseek2", "kimi-k2", 1026.4e9, 1e8, 1096},
        {"deepseek2", "deepseek-v3", 671.0e9, 1e8, 0},
        {"glm4moelite", "glm-4.7-flash", 29.94e9, 1e7, 844},
        {"glm-dsa", "glm-5.2", 743.2e9 + 21 * 9371904.0, 1e8, 0}, /* the second term is its indexers */
        {"kimi-k3", "kimi-k3", 2722.7e9 + 56.7e9, 2e8, 2573},
        {"deepseek4", "deepseek-v4-flash", 284.3e9, 1e8, 0},
        {"inkling", "inkling", 947e9, 1e9, 0},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct count count = count_whole(cases[i].family, cases[i].preset);
        cr_expect(fabs((double)count.weight_count - cases[i].weight_count) <= cases[i].unit / 2, "%s has %.0f weights",
                  cases[i].preset, (double)count.weight_count);
        cr_expect(!cases[i].tensor_count || count.tensor_count == cases[i].tensor_count, "%s has %zu tensors",
                  cases[i].preset, count.tensor_count);
    }
}

/* ---- Folders with more than a language model ---- */

enum { VOCABULARY_SIZE = 512, TOKEN_COUNT = 40 };

struct logits {
    float values[VOCABULARY_SIZE];
};

static struct logits logits_of(struct path path)
{
    sluice_error error;
    struct logits logits;
    int32_t tokens[TOKEN_COUNT];
    for (int32_t t = 0; t < TOKEN_COUNT; t++)
        tokens[t] = t * 11;
    sluice_model *model = load_on_cpu(path.text, 0);
    sluice_sequence *sequence = NULL;
    cr_assert(sluice_sequence_create(model, &sequence, &error) == SLUICE_OK, "%s", error.message);
    cr_assert(sluice_sequence_feed(sequence, tokens, TOKEN_COUNT, logits.values, NULL, &error) == SLUICE_OK, "%s",
              error.message);
    sluice_sequence_free(sequence);
    sluice_close(model);
    return logits;
}

static bool give_the_same(struct path one, struct path other)
{
    struct logits ours = logits_of(one), theirs = logits_of(other);
    for (size_t i = 0; i < VOCABULARY_SIZE; i++)
        if (ours.values[i] != theirs.values[i])
            return false;
    return true;
}

/* Appends a tensor of 8 bytes to the folder "model". */
static void add_tensor(const char *name, const char *dtype, int item_count)
{
    struct error error;
    char *file = NULL;
    size_t size = 0;
    ASSERT_OK(file_read_all(scratch_path("model/model.safetensors").text, GIB, &file, &size, &error));
    size_t header_bytes = little_load((uint8_t *)file, 8), data_bytes = size - 8 - header_bytes;
    json_t *header = json_loadb(file + 8, header_bytes, 0, NULL);
    json_object_set_new(header, name,
                        json_pack("{ss s[i] s[II]}", "dtype", dtype, "shape", item_count, "data_offsets",
                                  (json_int_t)data_bytes, (json_int_t)data_bytes + 8));
    char *text = json_dumps(header, JSON_COMPACT);
    uint8_t length[8];
    little_store(length, 8, strlen(text));
    FILE *out = fopen(scratch_path("model/model.safetensors").text, "wb");
    cr_assert(out && fwrite(length, 8, 1, out) && fputs(text, out) >= 0 &&
              fwrite(file + 8 + header_bytes, data_bytes, 1, out) && fwrite(length, 8, 1, out) && fclose(out) == 0);
    free(text);
    json_decref(header);
    free(file);
}

static void note_line(void *lines, const char *line)
{
    error_append(lines, "%s\n", line);
}

static void expect_wrapping_changes_nothing(const char *family, const char *tower, const char *draft)
{
    struct recipe recipe = small_recipe(family, NULL);
    struct path plain = synth_recipe(&recipe, "plain", 1);
    recipe.preset.wrapped = true;
    recipe.preset.shape.draft_layer_count = 1;
    struct path wrapped = synth_recipe(&recipe, "model", 1);
    add_tensor(tower, "I64", 1);
    add_tensor(draft, "F32", 2);
    struct error lines = {""};
    sluice_set_log(note_line, &lines);
    cr_expect(give_the_same(plain, wrapped));
    sluice_set_log(NULL, NULL);
    ASSERT_SAYS(lines.message, "Skipping the vision tower (8 ");
}

Test(families, qwen_runs_without_its_tower_and_draft_layer)
{
    expect_wrapping_changes_nothing("qwen35moe", "model.visual.pos_embed.weight", "mtp.fc.weight");
}

Test(families, gemma_runs_without_its_tower)
{
    expect_wrapping_changes_nothing("gemma4", "model.vision_tower.std_bias", "mtp.norm.weight");
}

Test(families, gemmas_experts_may_be_tensors_of_their_own)
{
    struct recipe recipe = small_recipe("gemma4", NULL);
    struct path fused = synth_recipe(&recipe, "fused", 1);
    struct tensor_name names[64] = {
        {NAME(ROLE_EXPERT_GATE, ALONE, NULL, "model.layers.#.experts.#.gate_proj.weight")},
        {NAME(ROLE_EXPERT_UP, ALONE, NULL, "model.layers.#.experts.#.up_proj.weight")},
        {NAME(ROLE_EXPERT_DOWN, ALONE, NULL, "model.layers.#.experts.#.down_proj.weight")},
    };
    struct family family = gemma4_family;
    for (size_t i = 0; family.names[i].role; i++)
        names[3 + i] = family.names[i];
    family.names = names;
    recipe.family = &family;
    cr_expect(give_the_same(fused, synth_recipe(&recipe, "apart", 1)));
}

Test(families, kimi_runs_without_its_tower_and_draft_layer)
{
    expect_wrapping_changes_nothing("deepseek2", "vision_tower.patch_embed.proj.bias",
                                    "language_model.model.layers.2.enorm.weight");
}

Test(families, a_layer_beyond_the_declared_draft_layers_is_refused)
{
    struct error error;
    struct shape shape;
    small_model("deepseek2", NULL, "model");
    add_tensor("model.layers.2.enorm.weight", "F32", 2);
    ASSERT_OK(read_edited(JSON("num_nextn_predict_layers" : 1), &shape, &error));
    cr_assert_eq(read_edited(JSON("num_nextn_predict_layers" : 0), &shape, &error), FAILED);
    ASSERT_SAYS(error.message, "wrong text: model.layers.2.enorm.weight.");
}

/* ---- Settings ---- */

Test(families, a_gguf_counts_its_draft_layer_among_its_blocks)
{
    struct recipe recipe = small_recipe("qwen35", "F16");
    struct path plain = synth_recipe(&recipe, "plain.gguf", 1);
    recipe.mtp = MTP_INSIDE;
    cr_expect(give_the_same(plain, synth_recipe(&recipe, "model.gguf", 1)));
}

Test(families, a_router_with_a_choice_bias_is_sigmoid_even_unnamed)
{
    struct error error;
    struct shape shape;
    struct path path = small_model("glm4moelite", "Q8_0", "model.gguf");
    patch_gguf("expert_gating_func", 0, "unknown");
    ASSERT_OK(read_shape(path.text, &shape, &error));
    cr_expect_eq(shape.rating, RATING_SIGMOID);
}

Test(families, gemmas_global_heads_are_read_as_transformers_saves_them)
{
    small_model("gemma4", NULL, "model");
    struct shape shape =
        edited_shape("{\"global_head_dim\": null, \"num_global_key_value_heads\": null, "
                     "\"per_layer_config\": {\"1\": {\"head_dim\": 128, \"num_key_value_heads\": 1}}}");
    cr_expect(shape.head_size == 128 && shape.kv_head_count == 1 && shape.window.kv_head_count == 2);
}

Test(families, qwens_gate_may_be_called_swish_or_silu)
{
    struct error error;
    struct shape shape;
    small_model("qwen35", NULL, "model");
    ASSERT_OK(read_edited(JSON("output_gate_type" : "swish"), &shape, &error));
    ASSERT_OK(read_edited(JSON("output_gate_type" : "silu"), &shape, &error));
}

static void expect_refusals(const char *family, const char *const (*cases)[2], size_t count)
{
    struct recipe recipe = recipe_of(family, "tiny", NULL);
    struct error error;
    struct shape shape;
    recipe.preset.wrapped = false;
    scratch_remove("model");
    ASSERT_OK(synth_random(&recipe, &(struct destination){.path = scratch_path("model").text, .sparse = true}, &error));
    for (size_t i = 0; i < count; i++) {
        cr_assert_eq(read_edited(cases[i][0], &shape, &error), FAILED, "%s", cases[i][0]);
        ASSERT_SAYS(error.message, cases[i][1]);
    }
}

#define EXPECT_REFUSALS(family, ...) \
    expect_refusals(family, (const char *const[][2]){__VA_ARGS__}, COUNT_OF(((const char *const[][2]){__VA_ARGS__})))

Test(families, other_maths_for_qwen_is_refused)
{
    EXPECT_REFUSALS("qwen35moe", {"{\"linear_conv_kernel_dim\": 3}", "other than 4 taps"},
                    {"{\"output_gate_type\": \"sigmoid\"}", "gated by other than SiLU"},
                    {"{\"linear_num_key_heads\": 3}", "cannot share 3 key heads"},
                    {"{\"linear_key_head_dim\": 24}", "delta heads' size is 24"},
                    {"{\"layer_types\": [\"full_attention\"]}", "must list all 4 layers"},
                    {"{\"layer_types\": [\"a\", \"b\", \"c\", \"d\"]}", "has \"a\"; this family has linear_attention"},
                    {"{\"layer_types\": null, \"full_attention_interval\": 4}", "missing: model.layers.1.linear_attn"});
}

Test(families, other_maths_for_gpt_oss_is_refused)
{
    EXPECT_REFUSALS(
        "gpt-oss", {"{\"swiglu_limit\": 10}", "clamped at other than 7"},
        {"{\"attention_bias\": false}", "without biases"}, {"{\"sliding_window\": 1000000}", "window is 1000000"},
        {"{\"intermediate_size\": 128}", "gate_up_proj_blocks is [32, 512, 8, 16] instead of [32, 256, 8, 16]"});
}

Test(families, other_maths_for_gemma_is_refused)
{
    EXPECT_REFUSALS("gemma4", {"{\"hidden_size_per_layer_input\": 256}", "embeddings for each layer"},
                    {"{\"num_kv_shared_layers\": 2}", "share keys and values"},
                    {"{\"use_bidirectional_attention\": \"all\"}", "what follows"},
                    {"{\"enable_moe_block\": false, \"num_experts\": null}", "without experts"},
                    {"{\"attn_logit_softcapping\": 50}", "capped attention scores"});
}

Test(families, other_maths_for_deepseek_is_refused)
{
    EXPECT_REFUSALS("deepseek2", {"{\"scoring_func\": \"softmax\"}", "other than sigmoid"},
                    {"{\"rope_interleave\": false}", "RoPE by halves"}, {"{\"n_group\": 5}", "5 equal groups"},
                    {"{\"num_experts_per_tok\": 17}", "only 2 groups of 8"},
                    {"{\"kv_lora_rank\": 160}", "latent rank is 160"},
                    {"{\"first_k_dense_replace\": 4}", "first 4 layers have no experts"});
}

Test(families, other_maths_for_the_giants_is_refused)
{
    EXPECT_REFUSALS("glm-dsa", {"{\"indexer_rope_interleave\": false}", "RoPE by halves in the indexer"},
                    {"{\"indexer_types\": [\"shared\", \"full\", \"full\", \"full\"]}", "no earlier one to share"},
                    {"{\"index_n_heads\": 65}", "number of indexer heads is 65"});
    EXPECT_REFUSALS("deepseek4", {"{\"compress_ratios\": [0, 4, 8, 4]}", "has 8; this family has 0, 4 and 128"},
                    {"{\"compress_ratios\": null}", "compress_ratios is missing"},
                    {"{\"swiglu_limit\": 7}", "bounded by other than 10"}, {"{\"o_groups\": 3}", "3 equal groups"},
                    {"{\"num_hash_layers\": 2}", "missing: layers.1.ffn.gate.tid2eid"});
    EXPECT_REFUSALS("kimi-k3", {"{\"activation_situ_beta\": null}", "is missing, which means what sluice lacks"},
                    {"{\"mla_use_nope\": false}", "lacks in this family: RoPE"});
    EXPECT_REFUSALS("inkling", {"{\"d_rel\": 8}", "other than 16 values"},
                    {"{\"use_sconv\": false}", "no convolutions"},
                    {"{\"local_layer_ids\": \"all\"}", "must list numbers of layers"});
}
