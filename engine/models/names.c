#include "engine/models/names.h"

#include <stdio.h>
#include <string.h>

#define LAYER "model.layers.#."

static const struct tensor_name common_names[] = {
    {ROLE_EMBEDDING, ALONE, {"token_embd.weight", "model.embed_tokens.weight"}},
    {ROLE_OUTPUT_NORM, ALONE, {"output_norm.weight", "model.norm.weight"}},
    {ROLE_OUTPUT, ALONE, {"output.weight", "lm_head.weight"}},
    {ROLE_ROPE_DIVISORS, ALONE, {"rope_freqs.weight", NULL}},
    {ROLE_ATTENTION_NORM, ALONE, {"blk.#.attn_norm.weight", LAYER "input_layernorm.weight"}},
    {ROLE_QUERY, ALONE, {"blk.#.attn_q.weight", LAYER "self_attn.q_proj.weight"}},
    {ROLE_KEY, ALONE, {"blk.#.attn_k.weight", LAYER "self_attn.k_proj.weight"}},
    {ROLE_VALUE, ALONE, {"blk.#.attn_v.weight", LAYER "self_attn.v_proj.weight"}},
    {ROLE_QUERY_NORM, ALONE, {"blk.#.attn_q_norm.weight", LAYER "self_attn.q_norm.weight"}},
    {ROLE_KEY_NORM, ALONE, {"blk.#.attn_k_norm.weight", LAYER "self_attn.k_norm.weight"}},
    {ROLE_ATTENTION_OUTPUT, ALONE, {"blk.#.attn_output.weight", LAYER "self_attn.o_proj.weight"}},
    {ROLE_FFN_NORM, ALONE, {"blk.#.ffn_norm.weight", LAYER "post_attention_layernorm.weight"}},
    {ROLE_GATE, ALONE, {"blk.#.ffn_gate.weight", LAYER "mlp.gate_proj.weight"}},
    {ROLE_UP, ALONE, {"blk.#.ffn_up.weight", LAYER "mlp.up_proj.weight"}},
    {ROLE_DOWN, ALONE, {"blk.#.ffn_down.weight", LAYER "mlp.down_proj.weight"}},
    {ROLE_ROUTER, ALONE, {"blk.#.ffn_gate_inp.weight", LAYER "mlp.gate.weight"}},

    {ROLE_EXPERT_GATE, STACKED, {"blk.#.ffn_gate_exps.weight", NULL}},
    {ROLE_EXPERT_UP, STACKED, {"blk.#.ffn_up_exps.weight", NULL}},
    {ROLE_EXPERT_DOWN, STACKED, {"blk.#.ffn_down_exps.weight", NULL}},

    {ROLE_EXPERT_GATE, ALONE, {"blk.#.ffn_gate.#.weight", LAYER "mlp.experts.#.gate_proj.weight"}},
    {ROLE_EXPERT_UP, ALONE, {"blk.#.ffn_up.#.weight", LAYER "mlp.experts.#.up_proj.weight"}},
    {ROLE_EXPERT_DOWN, ALONE, {"blk.#.ffn_down.#.weight", LAYER "mlp.experts.#.down_proj.weight"}},

    {ROLE_EXPERT_GATE, FUSED_FIRST, {"blk.#.ffn_gate_up_exps.weight", LAYER "mlp.experts.gate_up_proj"}},
    {ROLE_EXPERT_UP, FUSED_SECOND, {"blk.#.ffn_gate_up_exps.weight", LAYER "mlp.experts.gate_up_proj"}},
    {ROLE_EXPERT_DOWN, STACKED, {NULL, LAYER "mlp.experts.down_proj"}},
    {0},
};

static struct dimensions vector_of(uint64_t width)
{
    return (struct dimensions){1, {width}};
}

static struct dimensions matrix_of(uint64_t row_count, uint64_t width)
{
    return (struct dimensions){2, {row_count, width}};
}

static bool has_role(const struct shape *shape, enum role role)
{
    if (role == ROLE_QUERY_NORM || role == ROLE_KEY_NORM)
        return shape->qk_norm != QK_NORM_NONE;
    if (role == ROLE_GATE || role == ROLE_UP || role == ROLE_DOWN)
        return shape->expert_count == 0;
    return shape->expert_count > 0 || (role != ROLE_ROUTER && role < FIRST_EXPERT_ROLE);
}

struct dimensions role_dimensions(const struct shape *shape, enum role role)
{
    uint64_t query_width = (uint64_t)shape->head_count * shape->head_size;
    uint64_t key_width = (uint64_t)shape->kv_head_count * shape->head_size;
    bool per_head = shape->qk_norm == QK_NORM_PER_HEAD;
    const struct dimensions dimensions[ROLE_COUNT] = {
        [ROLE_EMBEDDING] = matrix_of(shape->vocabulary_size, shape->width),
        [ROLE_OUTPUT_NORM] = vector_of(shape->width),
        [ROLE_OUTPUT] = matrix_of(shape->vocabulary_size, shape->width),
        [ROLE_ROPE_DIVISORS] = vector_of(shape->rope.dimensions / 2),
        [ROLE_ATTENTION_NORM] = vector_of(shape->width),
        [ROLE_QUERY] = matrix_of(query_width, shape->width),
        [ROLE_KEY] = matrix_of(key_width, shape->width),
        [ROLE_VALUE] = matrix_of(key_width, shape->width),
        [ROLE_QUERY_NORM] = vector_of(per_head ? shape->head_size : query_width),
        [ROLE_KEY_NORM] = vector_of(per_head ? shape->head_size : key_width),
        [ROLE_ATTENTION_OUTPUT] = matrix_of(shape->width, query_width),
        [ROLE_FFN_NORM] = vector_of(shape->width),
        [ROLE_GATE] = matrix_of(shape->ffn_width, shape->width),
        [ROLE_UP] = matrix_of(shape->ffn_width, shape->width),
        [ROLE_DOWN] = matrix_of(shape->width, shape->ffn_width),
        [ROLE_ROUTER] = matrix_of(shape->expert_count, shape->width),
        [ROLE_EXPERT_GATE] = matrix_of(shape->ffn_width, shape->width),
        [ROLE_EXPERT_UP] = matrix_of(shape->ffn_width, shape->width),
        [ROLE_EXPERT_DOWN] = matrix_of(shape->width, shape->ffn_width),
    };
    return has_role(shape, role) ? dimensions[role] : (struct dimensions){0};
}

struct dimensions packed_dimensions(const struct shape *shape, enum role role, enum packing packing)
{
    struct dimensions one = role_dimensions(shape, role);
    if (packing == ALONE)
        return one;
    return (struct dimensions){3, {shape->expert_count, one.sizes[0] * (packing == STACKED ? 1 : 2), one.sizes[1]}};
}

const struct tensor_name *role_name(const struct family *family, enum format format, enum role role, size_t index)
{
    const struct tensor_name *tables[] = {family->names, common_names};
    for (size_t t = 0; t < COUNT_OF(tables); t++)
        for (const struct tensor_name *name = tables[t];
             name && (name->patterns[FORMAT_GGUF] || name->patterns[FORMAT_SAFETENSORS]); name++)
            if (name->role == role && name->patterns[format] && index-- == 0)
                return name;
    return NULL;
}

struct spelled_name spell_name(const struct tensor_name *name, enum format format, uint32_t layer, uint32_t expert)
{
    struct spelled_name spelled;
    const char *rest = name->patterns[format];
    size_t size = 0;
    for (uint32_t number = layer; strchr(rest, '#'); number = expert) {
        int literal_size = (int)strcspn(rest, "#");
        size += (size_t)snprintf(spelled.text + size, sizeof spelled.text - size, "%.*s%u", literal_size, rest, number);
        rest += literal_size + 1;
    }
    snprintf(spelled.text + size, sizeof spelled.text - size, "%s", rest);
    return spelled;
}
