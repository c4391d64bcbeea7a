"""Records logits for the giants in their published containers, once they are widened here, by the formats' tables."""

import json
from importlib.metadata import version

import make_mlx_logits
import make_transformers_logits
import safetensors.torch
import seeded
import torch
import transformers
from make_packed_matrices import unpacked_blocks, unpacked_flat, unpacked_mxfp4

CASES = [("glm-dsa", "tiny", "FP8"), ("glm-dsa", "tiny", "INT4_PACKED"), ("inkling", "tiny", "F32", "INT4_PACKED")]
CASES += [("deepseek4", "tiny", "FP8"), ("deepseek4", "tiny", "FP8", "MXFP4_PACKED")]
CASES += [("kimi-k3", "tiny", "F32", "MXFP4_PACKED")]


def flat_shape(name, config):
    """colibri leaves a matrix's shape to the config."""
    width = config["hidden_size"]
    if name.endswith(("gate_up_proj", "down_proj")):
        count, inner = config["n_routed_experts"], config["intermediate_size"]
        return (count, 2 * inner, width) if name.endswith("gate_up_proj") else (count, width, inner)
    heads, rank, query_rank = config["num_attention_heads"], config["kv_lora_rank"], config["q_lora_rank"]
    plain, turned, value = config["qk_nope_head_dim"], config["qk_rope_head_dim"], config["v_head_dim"]
    inner = config["moe_intermediate_size" if "experts" in name else "intermediate_size"]
    return {
        "embed_tokens": (config["vocab_size"], width),
        "lm_head": (config["vocab_size"], width),
        "q_a_proj": (query_rank, width),
        "q_b_proj": (heads * (plain + turned), query_rank),
        "kv_a_proj_with_mqa": (rank + turned, width),
        "kv_b_proj": (heads * (plain + value), rank),
        "o_proj": (width, heads * value),
        "wk": (config["index_head_dim"], width),
        "wq_b": (config["index_n_heads"] * config["index_head_dim"], query_rank),
        "weights_proj": (config["index_n_heads"], width),
        "gate_proj": (inner, width),
        "up_proj": (inner, width),
        "down_proj": (width, inner),
    }[name.split(".")[-2]]


def widen(tensors, name, config):
    """Replaces a quantized weight's tensors by one of floats. Others stay."""
    stem = name.removesuffix(".weight")
    if f"{name}.qs" in tensors:
        tensors[name] = unpacked_flat(tensors[name], tensors.pop(f"{name}.qs"), flat_shape(name, config))
    elif name.endswith("_packed"):
        name = name.removesuffix("_packed")
        tensors[name] = unpacked_mxfp4(tensors.pop(f"{name}_packed"), tensors.pop(f"{name}_scale"))
    elif tensors[name].dtype == torch.int8:
        tensors[name] = unpacked_mxfp4(tensors[name], tensors.pop(f"{stem}.scale"))
    elif tensors[name].dtype == torch.float8_e4m3fn:
        scale = tensors.pop(f"{stem}.scale" if f"{stem}.scale" in tensors else f"{name}_scale_inv")
        tensors[name] = unpacked_blocks(tensors[name], scale.float(), 128, 128)


def wrapped_inkling_name(name):
    """colibri's names are those of the language model alone."""
    name = name.replace("model.embed_norm.", "model.embed_tokens.embed_norm.")
    return name.replace("model.", "model.language_model.", 1) if name.startswith("model.") else name


def logits_of_widened(path, tokens):
    config = json.loads((path / "config.json").read_text())
    text_config = config.get("text_config", config)
    text_config.pop("quantization_config", None)
    text_config.pop("expert_dtype", None)
    tensors = {}
    for file in list(path.glob("*.safetensors")):
        tensors |= safetensors.torch.load_file(file)
        file.unlink()
    for name in list(tensors):
        if name in tensors:
            widen(tensors, name, text_config)
    if "inkling" in config["model_type"]:
        tensors = {wrapped_inkling_name(name): tensor for name, tensor in tensors.items()}
    safetensors.torch.save_file(tensors, path / "model.safetensors", {"format": "pt"})
    (path / "config.json").write_text(json.dumps(config))
    return (make_mlx_logits if "kimi" in config["model_type"] else make_transformers_logits).logits_of(path, tokens)


if __name__ == "__main__":
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    make_transformers_logits.cache_halves_in_glm()
    oracle = ", ".join(f"{name} {version(name)}" for name in ("transformers", "mlx-lm"))
    seeded.record("containers.json", oracle, "model", CASES, logits_of_widened, seeded.SHORT)
