"""Records transformers' logits for `synth`'s quantized folders, once their references have widened them to floats."""

import json

import safetensors.torch
import seeded
import torch
import transformers
from compressed_tensors.quantization import QuantizationConfig
from make_packed_matrices import unpacked, unpacked_blocks
from make_transformers_logits import logits_of

CASES = [("qwen3moe", "tiny", name) for name in ("FP8", "INT4_PACKED", "MXFP4_PACKED", "NVFP4_PACKED")]
CASES += [("granitemoe", "tiny", "FP8"), ("granitemoe", "tiny", "NVFP4_PACKED"), ("llama", "tiny", "INT4_PACKED")]
CASES += [("deepseek2", "tiny", "FP8"), ("deepseek2", "tiny", "INT4_PACKED"), ("qwen35", "tiny", "FP8")]


def widened(parts, config):
    if config["quant_method"] == "fp8":
        return unpacked_blocks(parts["weight"], parts["weight_scale_inv"], *config["weight_block_size"])
    if parts["weight_scale"].dim() == 3:  # experts, stacked
        experts = zip(*parts.values(), strict=True)
        return torch.stack([widened(dict(zip(parts, expert, strict=True)), config) for expert in experts])
    return unpacked(parts, QuantizationConfig.model_validate(config).config_groups["group_0"])


def logits_of_widened(path, tokens):
    config = json.loads((path / "config.json").read_text())
    quantization = config.pop("quantization_config")
    modules, floats = {}, {}
    for name, tensor in safetensors.torch.load((path / "model.safetensors").read_bytes()).items():
        module, part = name.rsplit(".", 1)
        if part.startswith("weight"):
            modules.setdefault(module, {})[part] = tensor
        else:
            floats[name] = tensor
    for module, parts in modules.items():
        floats[f"{module}.weight"] = widened(parts, quantization) if len(parts) > 1 else parts["weight"]
    safetensors.torch.save_file(floats, path / "model.safetensors", {"format": "pt"})
    (path / "config.json").write_text(json.dumps(config))
    return logits_of(path, tokens)


if __name__ == "__main__":
    transformers.logging.disable_progress_bar()
    oracle = f"transformers {transformers.__version__}"
    seeded.record("transformers_quantized.json", oracle, "model", CASES, logits_of_widened)
