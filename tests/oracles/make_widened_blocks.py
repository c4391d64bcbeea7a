"""Records what the gguf package makes of random bytes in each weight type."""

import hashlib
from importlib.metadata import version

import gguf
import numpy as np
import seeded

WEIGHT_COUNT = 512

if __name__ == "__main__":
    random = np.random.default_rng(1)
    cases = []
    for name in ["F32", "F16", "BF16", "Q8_0", "Q4_0", "Q5_0", "Q4_K", "Q5_K", "Q6_K"]:
        weight_type = gguf.GGMLQuantizationType[name]
        block_weights, block_bytes = gguf.GGML_QUANT_SIZES[weight_type]
        block_count = min(WEIGHT_COUNT // block_weights, 64)
        values = np.array([np.nan])
        while not np.isfinite(values).all():
            blocks = random.integers(0, 256, block_count * block_bytes, dtype=np.uint8)
            with np.errstate(invalid="ignore"):
                values = gguf.dequantize(blocks, weight_type)
        digest = hashlib.sha256(values.astype("<f4").tobytes()).hexdigest()
        cases.append({"type": name, "bytes": blocks.tobytes().hex(), "sha256_of_floats": digest})
    seeded.write_fixture("widened_blocks.json", {"oracle": f"gguf {version('gguf')}"}, cases)
