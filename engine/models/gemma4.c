/* gemma-4 with experts: five windowed layers to a global one, whose heads are larger and fewer. A dense FFN runs beside
 * the experts, and every block is normed on the way out as well as in. */
#include <math.h>
#include <stdio.h>

#include "engine/blocks/blocks.h"
#include "engine/models/layer_kinds.h"
#include "engine/pass.h"

#define GLOBAL_ROPE "rope_parameters.full_attention."
#define LOCAL_ROPE "rope_parameters.sliding_attention."

static const struct setting settings[] = {
    {{"", "num_global_key_value_heads"}, FIELD(kv_head_count), .limit = HEAD_LIMIT},
    {{NULL, "global_head_dim"}, FIELD(head_size), .limit = WIDTH_LIMIT},
    {{NULL, GLOBAL_ROPE "rope_theta"}, FIELD(rope.theta), .limit = UINT32_MAX},
    {{NULL, GLOBAL_ROPE "partial_rotary_factor"}, FIELD(rope.moving_share), .limit = 1},
    {{"attention.sliding_window", "sliding_window"}, FIELD(window.span), .limit = CONTEXT_LIMIT},
    {{NULL, "num_key_value_heads"}, FIELD(window.kv_head_count), .limit = HEAD_LIMIT},
    {{"attention.key_length_swa", "head_dim"}, FIELD(window.head_size), .limit = WIDTH_LIMIT},
    {{"rope.dimension_count_swa", NULL}, FIELD(window.rope.dimensions), .limit = WIDTH_LIMIT},
    {{"rope.freq_base_swa", LOCAL_ROPE "rope_theta"}, FIELD(window.rope.theta), .limit = UINT32_MAX},
    {{"feed_forward_length", "intermediate_size"}, FIELD(shared_width), .limit = WIDTH_LIMIT},
    {{"expert_feed_forward_length", "moe_intermediate_size"}, FIELD(ffn_width), .limit = WIDTH_LIMIT},
    {{NULL, "num_experts"}, FIELD(expert_count), .limit = EXPERT_LIMIT},
    {{NULL, "top_k_experts"}, FIELD(top_k), .limit = EXPERT_LIMIT},
    {{"final_logit_softcapping", "final_logit_softcapping"}, FIELD(logit_cap), .limit = SCALE_LIMIT, .optional = true},
    {.type = FIELD_NONE},
};

static const struct feature features[] = {
    {{NULL, "enable_moe_block"}, "layers without experts", SETTING_FLAG, .harmless_number = true},
    {{NULL, "attention_k_eq_v"}, "a value matrix in global layers", SETTING_FLAG, .harmless_number = true},
    {{"embedding_length_per_layer_input", "hidden_size_per_layer_input"},
     "embeddings for each layer",
     .harmless_number = 0},
    {{"attention.shared_kv_layers", "num_kv_shared_layers"}, "layers that share keys and values", .harmless_number = 0},
    {{NULL, "hidden_activation"}, "an activation other than GELU by tanh", ONLY_TEXT("gelu_pytorch_tanh")},
    {{NULL, "use_bidirectional_attention"}, "text that attends to what follows", ONLY_TEXT("vision")},
    {{NULL, GLOBAL_ROPE "rope_type"}, "other RoPE in global layers", ONLY_TEXT("proportional")},
    {{NULL, GLOBAL_ROPE "factor"}, "scaled RoPE", .harmless_number = NAN},
    {{NULL, LOCAL_ROPE "rope_type"}, "scaled RoPE in windows", ONLY_TEXT("default")},
    {.description = NULL},
};

static const struct tensor_name names[] = {
    {NAME(ROLE_ROPE_DIVISORS, ALONE, "rope_freqs.weight", NULL)},
    {NAME(ROLE_MIXER_OUTPUT_NORM, ALONE, "blk.#.post_attention_norm.weight", LAYER "post_attention_layernorm.weight")},
    {NAME(ROLE_FFN_NORM, ALONE, NULL, LAYER "pre_feedforward_layernorm.weight")},
    {NAME(ROLE_SHARED_GATE, ALONE, "blk.#.ffn_gate.weight", LAYER "mlp.gate_proj.weight")},
    {NAME(ROLE_SHARED_UP, ALONE, "blk.#.ffn_up.weight", LAYER "mlp.up_proj.weight")},
    {NAME(ROLE_SHARED_DOWN, ALONE, "blk.#.ffn_down.weight", LAYER "mlp.down_proj.weight")},
    {NAME(ROLE_SHARED_OUTPUT_NORM, ALONE, "blk.#.post_ffw_norm_1.weight", LAYER "post_feedforward_layernorm_1.weight")},
    {NAME(ROLE_ROUTER_NORM, ALONE, "blk.#.ffn_gate_inp.scale", LAYER "router.scale"), .conversion = OVER_ROOT_OF_WIDTH},
    {NAME(ROLE_ROUTER, ALONE, NULL, LAYER "router.proj.weight")},
    {NAME(ROLE_EXPERT_SCALES, ALONE, "blk.#.ffn_down_exps.scale", LAYER "router.per_expert_scale")},
    {NAME(ROLE_EXPERTS_NORM, ALONE, "blk.#.pre_ffw_norm_2.weight", LAYER "pre_feedforward_layernorm_2.weight")},
    {NAME(ROLE_EXPERT_GATE, FUSED_FIRST, "blk.#.ffn_gate_up_exps.weight", LAYER "experts.gate_up_proj")},
    {NAME(ROLE_EXPERT_UP, FUSED_SECOND, "blk.#.ffn_gate_up_exps.weight", LAYER "experts.gate_up_proj")},
    {NAME(ROLE_EXPERT_DOWN, STACKED, NULL, LAYER "experts.down_proj")},
    {NAME(ROLE_EXPERT_GATE, ALONE, NULL, LAYER "experts.#.gate_proj.weight")}, /* as quantizers save them */
    {NAME(ROLE_EXPERT_UP, ALONE, NULL, LAYER "experts.#.up_proj.weight")},
    {NAME(ROLE_EXPERT_DOWN, ALONE, NULL, LAYER "experts.#.down_proj.weight")},
    {NAME(ROLE_EXPERTS_OUTPUT_NORM, ALONE, "blk.#.post_ffw_norm_2.weight",
          LAYER "post_feedforward_layernorm_2.weight")},
    {NAME(ROLE_FFN_OUTPUT_NORM, ALONE, "blk.#.post_ffw_norm.weight", LAYER "post_feedforward_layernorm.weight")},
    {NAME(ROLE_LAYER_SCALE, ALONE, "blk.#.layer_output_scale.weight", LAYER "layer_scalar")},
    {0},
};

/* When transformers saves a config, it lists the layers that differ. */
static void read_layer_config(const struct reading *reading, struct shape *shape)
{
    const char *layer =
        checkpoint_member(reading->checkpoint, first_key(&reading->naming, "per_layer_config").text, &(size_t){0});
    if (!layer)
        return;
    struct key size, count;
    snprintf(size.text, sizeof size.text, "per_layer_config.%.20s.head_dim", layer);
    snprintf(count.text, sizeof count.text, "per_layer_config.%.20s.num_key_value_heads", layer);
    read_setting(reading, &(struct setting){{NULL, size.text}, FIELD(head_size), .limit = WIDTH_LIMIT}, shape);
    read_setting(reading, &(struct setting){{NULL, count.text}, FIELD(kv_head_count), .limit = HEAD_LIMIT}, shape);
}

static void read_more(const struct reading *reading, struct shape *shape)
{
    (reading->naming.format == FORMAT_GGUF ? read_kv_head_list : read_layer_config)(reading, shape);
}

static void write_more(struct writer *writer, const struct naming *naming, const struct shape *shape)
{
    if (naming->format != FORMAT_GGUF)
        return;
    write_window_lists(writer, naming, shape);
    write_count(writer, naming, "attention.value_length_swa", shape->window.head_size);
}

static void complete(enum format format, struct shape *shape)
{
    (void)format;
    shape->normed_values = shape->keys_as_values = shape->separate_inputs = shape->renormalize = true;
    shape->embedding_scale = sqrtf((float)shape->width);
    shape->score_scale = 1;
    if (shape->kv_head_count == 0)
        shape->kv_head_count = shape->window.kv_head_count;
    if (shape->global_period && shape->layer_count)
        layer_set_local(shape, shape->layer_count - 1, false);
}

/* ---- A layer ---- */

static status run_layer(struct pass *pass, uint32_t layer, struct error *error)
{
    struct workspace *work = pass->work;
    normalize(pass, layer, ROLE_ATTENTION_NORM, work->residual, work->normed.rows[FORM_F32]);
    TRY(attention_block(pass, layer, error));
    normalize(pass, layer, ROLE_MIXER_OUTPUT_NORM, work->update, work->update);
    accumulate(pass, work->residual, work->update, 1);
    if (!pass_reaches_ffn(pass))
        return OK;

    float *dense = work->normed.rows[FORM_F32]; /* the FFN has done with its input when it writes */
    normalize(pass, layer, ROLE_FFN_NORM, work->residual, dense);
    normalize(pass, layer, ROLE_ROUTER_NORM, work->residual, work->foreseen.rows[FORM_F32]);
    normalize(pass, layer, ROLE_EXPERTS_NORM, work->residual, work->expert_input.rows[FORM_F32]);
    TRY(moe_block(pass, layer, (struct moe_ports){&work->foreseen, &work->expert_input, &work->normed, dense}, error));
    normalize(pass, layer, ROLE_SHARED_OUTPUT_NORM, dense, dense);
    normalize(pass, layer, ROLE_EXPERTS_OUTPUT_NORM, work->update, work->update);
    accumulate(pass, work->update, dense, 1);
    normalize(pass, layer, ROLE_FFN_OUTPUT_NORM, work->update, work->update);
    accumulate(pass, work->residual, work->update, 1);
    pass->backend->ops->scale(pass->backend, work->residual,
                              *weights_host_vector(pass->weights, ROLE_LAYER_SCALE, layer),
                              (size_t)pass->row_count * pass->shape->width);
    return OK;
}

#define ROTATIONS .rope.theta = 1e6, .rope.moving_share = 0.25, .window.rope.theta = 1e4
#define GEMMA4                                                                                          \
    ROTATIONS, .layer_count = 30, .vocabulary_size = 262144, .norm_epsilon = 1e-6f, .global_period = 6, \
               .head_size = 512, .window.head_size = 256

static const struct preset presets[] = {
    {"tiny",
     {TINY_SHAPE, ROTATIONS, .global_period = 2, .head_count = 4, .kv_head_count = 1, .head_size = 128,
      .window.span = 24, .window.kv_head_count = 2, .window.head_size = 64, .ffn_width = 256, .shared_width = 512,
      .expert_count = 32, .top_k = 4, .logit_cap = 4},
     .tied = true},
    {"gemma-4-26b-a4b",
     {GEMMA4, .width = 2816, .context_length = 262144, .head_count = 16, .kv_head_count = 2, .window.span = 1024,
      .window.kv_head_count = 8, .ffn_width = 704, .shared_width = 2112, .expert_count = 128, .top_k = 8,
      .logit_cap = 30},
     .tied = true,
     .published = true,
     .wrapped = true},
    {0},
};

const struct family gemma4_family = {
    .name = "gemma4",
    .architectures = {"gemma4", "gemma4_text"},
    .class_name = "Gemma4ForCausalLM",
    .wrapper = {"gemma4", "Gemma4ForConditionalGeneration", "model.language_model.", ""},
    .has_experts = true,
    .tied_by_default = true,
    .local_mixer = MIXER_WINDOW,
    .qk_norm = QK_NORM_PER_HEAD,
    .activation = ACTIVATION_GELU,
    .pairings = {PAIR_HALVES, PAIR_HALVES},
    .defaults[FORMAT_GGUF] = {.global_period = 6},
    .defaults[FORMAT_SAFETENSORS] = {GEMMA4, .width = 2304, .context_length = 131072, .head_count = 8,
                                     .window.span = 512, .window.kv_head_count = 4, .shared_width = 9216},
    .settings = settings,
    .features = features,
    .names = names,
    .presets = presets,
    .read = read_more,
    .write = write_more,
    .complete = complete,
    .run_layer = run_layer,
};
