"""Records transformers' logits for a seeded model of each family that it has, loaded strictly."""

import seeded
import torch
import transformers
from transformers.models.glm_moe_dsa import modeling_glm_moe_dsa as glm

TOWERS = ("model.vision_tower.", "model.audio_tower.")  # which `synth` does not write


def cache_halves_in_glm():
    """Rounds what GLM-5.2 caches, as sluice does. Otherwise close choices of its indexers tip, and then others."""
    expand, prepare = glm.GlmMoeDsaAttention.expand_kv, glm.prepare_indexer_keys
    glm.GlmMoeDsaAttention.expand_kv = lambda self, *parts: expand(self, *(part.half().float() for part in parts))
    glm.prepare_indexer_keys = lambda keys, *rest, **named: prepare(keys.half().float(), *rest, **named)


def logits_of(path, tokens):
    config = (path / "config.json").read_text()
    loader, options = transformers.AutoModelForCausalLM, {}
    if '"mxfp4"' in config:
        options["quantization_config"] = transformers.Mxfp4Config(dequantize=True)
    if "inkling" in config:  # only its wrapper knows the original's names
        loader = transformers.InklingForConditionalGeneration
        options["vision_config"] = {"num_hidden_layers": 1, "patch_size": 2}
    model, report = loader.from_pretrained(
        path, dtype=torch.float32, attn_implementation="eager", output_loading_info=True, **options
    )
    report["missing_keys"] = [key for key in report["missing_keys"] if not key.startswith(TOWERS)]
    if any(report.values()):
        raise SystemExit(f"{path} does not load strictly: {report}")
    with torch.no_grad():
        return model.float()(torch.tensor([tokens])).logits[0]


if __name__ == "__main__":
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    cache_halves_in_glm()
    oracle = f"transformers {transformers.__version__}"
    cases = [(family, "tiny", "BF16") for family in seeded.GIANTS if family != "kimi-k3"]
    seeded.record("transformers_long.json", oracle, "model", cases, logits_of, seeded.LONG)
    cases = [(*shape, "BF16") for shape in seeded.SHAPES] + [("granitemoe", "tiny", "mixed")]
    seeded.record("transformers.json", oracle, "model", cases, logits_of)
