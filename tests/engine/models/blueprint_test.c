#include <criterion/criterion.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/engine/models/editing.h"

static void retype_matrix(const char *name, char type_id)
{
    patch_gguf(name, strlen(name) + sizeof(uint32_t) + 2 * sizeof(uint64_t), (char[]){type_id, '\0'});
}

/* ---- Layouts ---- */

/* A hash of every matrix's bytes, in the order of roles. */
static uint64_t weights_hash(const struct recipe *recipe, const char *name, uint32_t shard_count)
{
    struct error error;
    struct checkpoint *checkpoint = NULL;
    struct blueprint blueprint;
    ASSERT_OK(checkpoint_open(synth_recipe(recipe, name, shard_count).text, &checkpoint, &error));
    ASSERT_OK(blueprint_read(checkpoint, &blueprint, &error));
    cr_assert_str_eq(blueprint.family, recipe->family->name);
    uint64_t hash = 0;
    for (enum role role = 0; role < ROLE_COUNT; role++) {
        for (uint32_t expert = 0; expert < (role < FIRST_EXPERT_ROLE ? 1 : blueprint.shape.expert_count); expert++) {
            const struct stored_matrix *matrix = blueprint_matrix(&blueprint, role, role >= FIRST_LAYER_ROLE, expert);
            FILE *file = fopen(checkpoint->files[matrix->file].path, "rb");
            cr_assert(file && fseek(file, (long)matrix->offset, SEEK_SET) == 0);
            for (uint64_t i = 0; i < matrix->row_count * type_bytes(matrix->type, matrix->width); i++)
                hash = hash * 31 + (uint64_t)getc_unlocked(file);
            fclose(file);
        }
    }
    blueprint_free(&blueprint);
    checkpoint_close(checkpoint);
    return hash;
}

Test(blueprint, every_way_to_store_experts_gives_the_same_matrices)
{
    static const struct tensor_name fused[] = {
        {NAME(ROLE_ROUTER, ALONE, NULL, "model.layers.#.mlp.gate.weight")},
        {NAME(ROLE_EXPERT_GATE, FUSED_FIRST, "blk.#.ffn_gate_up_exps.weight",
              "model.layers.#.mlp.experts.gate_up_proj")},
        {NAME(ROLE_EXPERT_UP, FUSED_SECOND, "blk.#.ffn_gate_up_exps.weight",
              "model.layers.#.mlp.experts.gate_up_proj")},
        {NAME(ROLE_EXPERT_DOWN, STACKED, NULL, "model.layers.#.mlp.experts.down_proj")},
        {0},
    };
    static const struct tensor_name apart[] = {
        {NAME(ROLE_EXPERT_GATE, ALONE, "blk.#.ffn_gate.#.weight", NULL)},
        {NAME(ROLE_EXPERT_UP, ALONE, "blk.#.ffn_up.#.weight", NULL)},
        {NAME(ROLE_EXPERT_DOWN, ALONE, "blk.#.ffn_down.#.weight", NULL)},
        {0},
    };
    struct recipe recipe = small_recipe("mixtral", "F32");
    struct family variant = *recipe.family;
    recipe.family = &variant;
    recipe.preset.shape.ffn_width = 24;
    uint64_t expected = weights_hash(&recipe, "stacked.gguf", 1);
    cr_expect_eq(weights_hash(&recipe, "split.gguf", 3), expected);
    cr_expect_eq(weights_hash(&recipe, "apart", 3), expected);
    variant.names = fused;
    cr_expect_eq(weights_hash(&recipe, "fused.gguf", 1), expected);
    cr_expect_eq(weights_hash(&recipe, "fused", 1), expected);
    variant.names = apart;
    cr_expect_eq(weights_hash(&recipe, "apart.gguf", 1), expected);
    recipe.seed++;
    cr_expect_neq(weights_hash(&recipe, "other.gguf", 1), expected);
}

Test(blueprint, any_type_serves_in_any_role)
{
    struct error error;
    struct checkpoint *checkpoint = NULL;
    struct blueprint blueprint;
    struct recipe recipe = small_recipe("olmoe", "every");
    recipe.preset.shape.layer_count = GGUF_TYPE_COUNT;
    ASSERT_OK(checkpoint_open(synth_recipe(&recipe, "model.gguf", 1).text, &checkpoint, &error));
    ASSERT_OK(blueprint_read(checkpoint, &blueprint, &error));
    unsigned used_count = 0;
    for (enum role role = FIRST_LAYER_ROLE; role < ROLE_COUNT; role++) {
        unsigned types = 0;
        for (uint32_t layer = 0; layer < GGUF_TYPE_COUNT; layer++) {
            const struct stored_matrix *matrix = blueprint_matrix(&blueprint, role, layer, 0);
            types |= matrix->row_count ? 1u << matrix->type : 0;
        }
        cr_expect_eq(types, types ? (1u << GGUF_TYPE_COUNT) - 1 : 0, "role %d", role);
        used_count += types != 0;
    }
    cr_expect_eq(used_count, 12);
    blueprint_free(&blueprint);
    checkpoint_close(checkpoint);
}

/* ---- Settings ---- */

Test(blueprint, rope_settings_are_read_in_old_and_new_spellings)
{
    small_model("qwen3moe", NULL, "model");
    const char *spellings[] = {
        JSON("rope_theta" : 5e5, "rope_scaling"
             : {"type" : "yarn", "factor" : 4, "original_max_position_embeddings" : 4096}),
        JSON("rope_theta"
             : null, "rope_parameters"
             : {"rope_type" : "yarn", "rope_theta" : 5e5, "factor" : 4.0, "original_max_position_embeddings" : 4096}),
        JSON("rope_parameters"
             : {"rope_type" : "default", "rope_theta" : 5e5}, "rope_scaling"
             : {"rope_type" : "yarn", "factor" : 4, "original_max_position_embeddings" : 4096}),
    };
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        struct shape shape = edited_shape(spellings[i]);
        struct rope rope = shape.rope;
        cr_expect(rope.scaling == ROPE_YARN && rope.theta == 5e5 && rope.factor == 4 && rope.original_context == 4096);
        cr_expect(rope.beta_fast == 32 && rope.beta_slow == 1 && fabs(rope.magnitude - 1.138629) < 1e-6);
        cr_expect_eq(shape.context_length, 16384);
    }
}

Test(blueprint, absent_settings_mean_what_they_do_in_transformers)
{
    small_model("granitemoe", NULL, "model");
    struct shape shape = edited_shape(JSON("rope_theta"
                                           : null, "rms_norm_eps"
                                           : null, "head_dim"
                                           : null, "attention_multiplier"
                                           : null, "logits_scaling"
                                           : null));
    cr_expect(shape.rope.theta == 10000 && shape.norm_epsilon == 1e-6f && shape.head_size == 64);
    cr_expect(shape.score_scale == 1 && shape.logit_scale == 1 && shape.rope.magnitude == 1);
}

Test(blueprint, harmless_settings_pass_and_a_window_caps_the_context)
{
    small_model("qwen3moe", NULL, "model");
    struct shape shape = edited_shape(JSON("mlp_only_layers"
                                           : [], "decoder_sparse_step" : 1, "attention_bias"
                                           : false, "hidden_act"
                                           : "silu", "clip_qkv"
                                           : null, "rope_scaling"
                                           : null, "sliding_window" : 100, "use_sliding_window"
                                           : false));
    cr_expect_eq(shape.context_length, 8192);
    cr_expect_eq(edited_shape(JSON("sliding_window" : 100, "use_sliding_window" : true)).context_length, 100);
}

Test(blueprint, only_a_tied_config_excuses_the_output_matrix)
{
    struct error error;
    struct shape shape;
    small_model("granitemoe", NULL, "model");
    cr_assert_eq(read_edited(JSON("tie_word_embeddings" : false), &shape, &error), FAILED);
    ASSERT_SAYS(error.message, "1 tensor is missing: lm_head.weight.");
}

/* ---- Refusals ---- */

Test(blueprint, each_bad_setting_is_named)
{
    const char *cases[][2] = {
        {JSON("num_hidden_layers" : 4000000000), "num_hidden_layers is 4000000000"},
        {JSON("num_hidden_layers" : 4096, "num_experts" : 16384), "experts in all"},
        {JSON("hidden_size"
              : -256),
         "hidden_size is -256"},
        {JSON("hidden_size" : 256.5), "whole number"},
        {JSON("hidden_size"
              : "256"),
         "hidden_size is not a single number"},
        {JSON("num_attention_heads" : 0), "num_attention_heads is 0"},
        {JSON("num_key_value_heads" : 3), "cannot share 3 KV heads"},
        {JSON("head_dim" : 72), "head size is 72"},
        {JSON("head_dim" : 1024), "head size is 1024"},
        {JSON("rms_norm_eps" : 1e-300), "rms_norm_eps is 1e-300"},
        {JSON("rope_theta" : 1), "RoPE base is 1"},
        {JSON("num_experts_per_tok" : 5), "picks 5 experts for each token, but has only 4"},
        {JSON("num_experts_per_tok" : 65, "num_experts" : 128), "takes up to 64"},
        {JSON("rope_scaling"
              : {"rope_type" : "longrope"}),
         "\"longrope\" RoPE"},
        {JSON("rope_scaling"
              : {"rope_type" : "llama3", "factor" : 8}),
         "low_freq_factor is missing"},
        {JSON("rope_scaling"
              : {"rope_type" : "yarn", "factor" : 8, "mscale_all_dim" : 1}),
         "scaled scores"},
        {JSON("quantization_config"
              : {"bits" : 4}),
         "quant_method is missing"},
        {"{\"rope_scaling\": {\"type\": \"llama3\", \"factor\": 8, \"low_freq_factor\": 4, \"high_freq_factor\": 1}}",
         "is below its low_freq_factor"},
        {JSON("clip_qkv" : 8), "clip_qkv"},
        {JSON("mlp_only_layers"
              : [0]),
         "dense layers"},
        {JSON("shared_expert_intermediate_size" : 512), "shared experts"},
        {JSON("num_hidden_layers" : 1), "of no known use"},
        {JSON("model_type"
              : null),
         "no model_type"},
    };
    small_model("qwen3moe", NULL, "model");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error;
        struct shape shape;
        cr_assert_eq(read_edited(cases[i][0], &shape, &error), FAILED, "%s", cases[i][0]);
        ASSERT_SAYS(error.message, cases[i][1]);
    }
}

Test(blueprint, settings_and_tensors_at_fault_share_one_message)
{
    struct error error;
    struct shape shape;
    small_model("llama", NULL, "model");
    cr_assert_eq(read_edited(JSON("hidden_act"
                                  : "gelu", "attention_bias"
                                  : true, "num_hidden_layers" : 3, "vocab_size" : 500),
                             &shape, &error),
                 FAILED);
    ASSERT_SAYS(error.message, "hidden_act");
    ASSERT_SAYS(error.message, "attention_bias");
    ASSERT_SAYS(error.message, "9 tensors are missing: model.layers.2.input_layernorm.weight, ");
    ASSERT_SAYS(error.message, "lm_head.weight is [512, 256] instead of [500, 256]");
    ASSERT_SAYS(error.message, "fetch them again");
}

Test(blueprint, every_kind_of_offending_tensor_is_listed_once)
{
    struct error error;
    struct shape shape;
    small_model("llama", NULL, "model");
    cr_assert_eq(read_edited(JSON("num_hidden_layers" : 5), &shape, &error), FAILED);
    ASSERT_SAYS(error.message, "27 tensors are missing: model.layers.2.input_layernorm.weight, ");
    ASSERT_SAYS(error.message, "model.layers.2.mlp.down_proj.weight and 18 more with other numbers in their names.");
}

Test(blueprint, unsupported_types_and_architecture_share_one_message)
{
    enum { TQ1_0 = 34, NVFP4 = 40 };
    struct error error;
    struct shape shape;
    struct path path = small_model("qwen3moe", "Q8_0", "model.gguf");
    retype_matrix("blk.0.attn_q.weight", TQ1_0);
    retype_matrix("blk.0.attn_v.weight", NVFP4);
    retype_matrix("blk.1.attn_q.weight", TQ1_0);
    for (int round = 0; round < 2; round++) {
        cr_assert_eq(read_shape(path.text, &shape, &error), FAILED);
        ASSERT_SAYS(error.message, "TQ1_0 (2 tensors, such as blk.0.attn_q.weight)");
        ASSERT_SAYS(error.message, "NVFP4 (1 tensor, blk.0.attn_v.weight)");
        ASSERT_SAYS(error.message, "only F32");
        if (round == 0)
            patch_gguf("qwen3moe", 0, "qwen9");
    }
    ASSERT_SAYS(error.message, "\"qwen9moe\", is not supported");
    ASSERT_SAYS(error.message, "granitemoe");
}

Test(blueprint, a_tensor_that_would_be_skipped_is_refused)
{
    struct error error;
    struct shape shape;
    struct path path = small_model("qwen3moe", "Q4_0", "model.gguf");
    patch_gguf("blk.1.attn_q_norm.weight", 0, "blk.1.attn_q_output.bias");
    cr_assert_eq(read_shape(path.text, &shape, &error), FAILED);
    ASSERT_SAYS(error.message, "missing: blk.1.attn_q_norm.weight.");
    ASSERT_SAYS(error.message, "wrong text: blk.1.attn_q_output.bias.");
}
