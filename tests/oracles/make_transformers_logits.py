"""Records transformers' logits for a seeded model of each family, loaded strictly."""

import seeded
import torch
import transformers


def logits_of(path):
    in_blocks = '"mxfp4"' in (path / "config.json").read_text()
    widening = {"quantization_config": transformers.Mxfp4Config(dequantize=True)} if in_blocks else {}
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        path, dtype=torch.float32, attn_implementation="eager", output_loading_info=True, **widening
    )
    if any(report.values()):
        raise SystemExit(f"{path} does not load strictly: {report}")
    with torch.no_grad():
        return model.float()(torch.tensor([seeded.TOKENS])).logits[0]


if __name__ == "__main__":
    transformers.logging.disable_progress_bar()
    cases = [(*shape, "BF16") for shape in seeded.SHAPES] + [("granitemoe", "tiny", "mixed")]
    seeded.record("transformers.json", f"transformers {transformers.__version__}", "model", cases, logits_of)
