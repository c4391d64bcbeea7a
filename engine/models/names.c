#include "engine/models/names.h"

#include <stdlib.h>
#include <string.h>

#define PLAIN_BODY "model."

static const struct tensor_name common_names[] = {
    {NAME(ROLE_EMBEDDING, ALONE, "token_embd.weight", "model.embed_tokens.weight")},
    {NAME(ROLE_OUTPUT_NORM, ALONE, "output_norm.weight", "model.norm.weight")},
    {NAME(ROLE_OUTPUT, ALONE, "output.weight", "lm_head.weight")},
    {NAME(ROLE_ROPE_DIVISORS, ALONE, "rope_freqs.weight", NULL), .optional = true},
    {NAME(ROLE_ATTENTION_NORM, ALONE, "blk.#.attn_norm.weight", LAYER "input_layernorm.weight")},
    {NAME(ROLE_QUERY, ALONE, "blk.#.attn_q.weight", LAYER "self_attn.q_proj.weight")},
    {NAME(ROLE_KEY, ALONE, "blk.#.attn_k.weight", LAYER "self_attn.k_proj.weight")},
    {NAME(ROLE_VALUE, ALONE, "blk.#.attn_v.weight", LAYER "self_attn.v_proj.weight")},
    {NAME(ROLE_QUERY_NORM, ALONE, "blk.#.attn_q_norm.weight", LAYER "self_attn.q_norm.weight")},
    {NAME(ROLE_KEY_NORM, ALONE, "blk.#.attn_k_norm.weight", LAYER "self_attn.k_norm.weight")},
    {NAME(ROLE_ATTENTION_OUTPUT, ALONE, "blk.#.attn_output.weight", LAYER "self_attn.o_proj.weight")},
    {NAME(ROLE_FFN_NORM, ALONE, "blk.#.ffn_norm.weight", LAYER "post_attention_layernorm.weight")},
    {NAME(ROLE_GATE, ALONE, "blk.#.ffn_gate.weight", LAYER "mlp.gate_proj.weight")},
    {NAME(ROLE_UP, ALONE, "blk.#.ffn_up.weight", LAYER "mlp.up_proj.weight")},
    {NAME(ROLE_DOWN, ALONE, "blk.#.ffn_down.weight", LAYER "mlp.down_proj.weight")},
    {NAME(ROLE_ROUTER, ALONE, "blk.#.ffn_gate_inp.weight", LAYER "mlp.gate.weight")},
    {NAME(ROLE_SHARED_GATE, ALONE, "blk.#.ffn_gate_shexp.weight", LAYER "mlp.shared_experts.gate_proj.weight")},
    {NAME(ROLE_SHARED_UP, ALONE, "blk.#.ffn_up_shexp.weight", LAYER "mlp.shared_experts.up_proj.weight")},
    {NAME(ROLE_SHARED_DOWN, ALONE, "blk.#.ffn_down_shexp.weight", LAYER "mlp.shared_experts.down_proj.weight")},

    {NAME(ROLE_EXPERT_GATE, STACKED, "blk.#.ffn_gate_exps.weight", NULL)},
    {NAME(ROLE_EXPERT_UP, STACKED, "blk.#.ffn_up_exps.weight", NULL)},
    {NAME(ROLE_EXPERT_DOWN, STACKED, "blk.#.ffn_down_exps.weight", NULL)},

    {NAME(ROLE_EXPERT_GATE, ALONE, "blk.#.ffn_gate.#.weight", LAYER "mlp.experts.#.gate_proj.weight")},
    {NAME(ROLE_EXPERT_UP, ALONE, "blk.#.ffn_up.#.weight", LAYER "mlp.experts.#.up_proj.weight")},
    {NAME(ROLE_EXPERT_DOWN, ALONE, "blk.#.ffn_down.#.weight", LAYER "mlp.experts.#.down_proj.weight")},

    {NAME(ROLE_EXPERT_GATE, FUSED_FIRST, "blk.#.ffn_gate_up_exps.weight", LAYER "mlp.experts.gate_up_proj")},
    {NAME(ROLE_EXPERT_UP, FUSED_SECOND, "blk.#.ffn_gate_up_exps.weight", LAYER "mlp.experts.gate_up_proj")},
    {NAME(ROLE_EXPERT_DOWN, STACKED, NULL, LAYER "mlp.experts.down_proj")},
    {0},
};

struct naming naming_of(const struct checkpoint *checkpoint, const struct family *family)
{
    struct naming naming = naming_for_writing(family, checkpoint->format, false);
    naming.nests_settings = checkpoint_has(checkpoint, "text_config");
    if (checkpoint_tensor(checkpoint, "model.language_model.embed_tokens.weight")) {
        naming.body = "model.language_model.";
    } else if (checkpoint_tensor(checkpoint, "language_model.model.embed_tokens.weight")) {
        naming.body = "language_model.model.";
        naming.head = "language_model.";
    }
    return naming;
}

struct naming naming_for_writing(const struct family *family, enum format format, bool wrapped)
{
    if (wrapped && format == FORMAT_SAFETENSORS)
        return (struct naming){family, format, family->wrapper.body, family->wrapper.head, .nests_settings = true};
    return (struct naming){family, format, PLAIN_BODY, "", .nests_settings = false};
}

const struct tensor_name *role_name(const struct naming *naming, enum role role, size_t index)
{
    bool is_mtp_role = naming->mtp && role < FIRST_LAYER_ROLE;
    const struct tensor_name *tables[] = {is_mtp_role ? naming->mtp->names : naming->family->names,
                                          is_mtp_role ? NULL : common_names};
    size_t passed_count = 0;
    for (size_t t = 0; t < COUNT_OF(tables) && (passed_count == 0 || role_is_multiplied(role)); t++)
        for (const struct tensor_name *name = tables[t];
             name && (name->patterns[FORMAT_GGUF] || name->patterns[FORMAT_SAFETENSORS]); name++)
            if (name->role == role && name->patterns[naming->format] && passed_count++ == index)
                return name;
    return NULL;
}

const struct tensor_name *usual_name(const struct naming *naming, enum role role, bool is_local)
{
    const struct tensor_name *name;
    for (size_t i = 0; is_local && (name = role_name(naming, role, i)); i++)
        if (name->is_local)
            return name;
    return role_name(naming, role, 0);
}

static bool skip_prefix(const char **text, const char *prefix)
{
    size_t length = 0;
    while (prefix[length] && prefix[length] == (*text)[length])
        length++;
    *text += prefix[length] ? 0 : length;
    return !prefix[length];
}

static char *put_number(char *end, uint32_t number)
{
    if (number >= 10)
        end = put_number(end, number / 10);
    *end = (char)('0' + number % 10);
    return end + 1;
}

/* Patterns are far shorter than a name may be. This runs for every expert's matrix, so it does without printf. */
struct spelled_name spell_name(const struct naming *naming, const struct tensor_name *name, uint32_t layer,
                               uint32_t expert)
{
    struct spelled_name spelled;
    const char *rest = name->patterns[naming->format];
    char *end = stpcpy(spelled.text, skip_prefix(&rest, PLAIN_BODY) ? naming->body : naming->head);
    uint32_t number = naming->first_layer + layer;
    if (naming->mtp && naming->mtp->stem && name->role >= FIRST_LAYER_ROLE) {
        end = stpcpy(spelled.text, naming->mtp->stem);
        rest = strchr(rest, '#') + 1;
        number = expert;
    }
    for (const char *mark; (mark = strchr(rest, '#')); rest = mark + 1, number = expert)
        end = put_number(mempcpy(end, rest, (size_t)(mark - rest)), number);
    stpcpy(end, rest);
    return spelled;
}

struct dimensions named_dimensions(const struct shape *shape, const struct tensor_name *name, uint32_t layer)
{
    struct dimensions one = role_dimensions(shape, name->role, layer);
    if (name->conversion == EVEN_ITEMS || name->conversion == ODD_ITEMS)
        one.sizes[one.rank - 1] *= 2;
    if (name->packing == DEPTHWISE)
        return (struct dimensions){3, {one.sizes[0], 1, one.sizes[1]}};
    if (name->packing == ONE_ROW)
        return (struct dimensions){2, {1, one.sizes[0]}};
    if (name->packing == PADDED)
        one.sizes[0] = hadamard_run(2 * (uint32_t)one.sizes[0] - 1);
    if (packing_is_paired(name->packing))
        one.sizes[one.rank - 2] *= 2;
    return name_is_stacked(name) ? (struct dimensions){3, {shape->expert_count, one.sizes[0], one.sizes[1]}} : one;
}

bool name_is_of_table(const char *name)
{
    return strstr(name, "tid2eid") != NULL;
}

bool name_is_of_tower(const char *name)
{
    static const char *const towers[] = {"visual.", "vision_tower.", "embed_vision.", "mm_projector.",
                                         "audio.",  "audio_tower.",  "embed_audio.",  "v.",
                                         "mm."};
    skip_prefix(&name, PLAIN_BODY);
    for (size_t i = 0; i < COUNT_OF(towers); i++)
        if (skip_prefix(&name, towers[i]))
            return true;
    return false;
}

bool name_is_of_draft(const struct naming *naming, const struct shape *shape, const char *name)
{
    if (skip_prefix(&name, "mtp.") || skip_prefix(&name, PLAIN_BODY "mtp."))
        return true;
    if (!skip_prefix(&name, "blk.") && !(skip_prefix(&name, naming->body) && skip_prefix(&name, "layers.")))
        return false;
    return strtoul(name, NULL, 10) - shape->layer_count < shape->draft_layer_count;
}
