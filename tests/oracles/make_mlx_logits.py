"""Records mlx-lm's logits for a seeded Kimi-K3, loaded strictly. transformers lacks that family."""

import mlx.core as mx
import mlx_lm
import seeded
from mlx_lm.utils import load_model


def logits_of(path, tokens):
    model, _ = load_model(path, strict=True)
    model.set_dtype(mx.float32)
    return model(mx.array([tokens]), model.make_cache())[0].tolist()


if __name__ == "__main__":
    oracle = f"mlx-lm {mlx_lm.__version__}"
    seeded.record("mlx_long.json", oracle, "model", [("kimi-k3", "tiny", "F32")], logits_of, seeded.LONG)
