"""Records what the gguf package makes of random bytes in each type: enough to meet the entries of every codebook."""

import hashlib
from importlib.metadata import version

import gguf
import numpy as np
import seeded

WEIGHT_COUNT = 1 << 18
TYPES = """F32 F16 BF16 Q8_0 Q4_0 Q5_0 Q4_K Q5_K Q6_K Q4_1 Q5_1 Q2_K Q3_K IQ4_NL IQ4_XS MXFP4
IQ3_S IQ3_XXS IQ2_S IQ2_XS IQ2_XXS IQ1_M IQ1_S"""


def random_bytes(count):
    """Digest i is the SHA-256 of i, as four little-endian bytes."""
    digests = (hashlib.sha256(i.to_bytes(4, "little")).digest() for i in range(count // 32 + 1))
    return np.frombuffer(b"".join(digests)[:count], dtype=np.uint8)


if __name__ == "__main__":
    cases = []
    for name in TYPES.split():
        weight_type = gguf.GGMLQuantizationType[name]
        block_weights, block_bytes = gguf.GGML_QUANT_SIZES[weight_type]
        with np.errstate(invalid="ignore", over="ignore"):
            values = gguf.dequantize(random_bytes(WEIGHT_COUNT // block_weights * block_bytes), weight_type)
        values = np.where(np.isfinite(values), values, np.inf).astype("<f4")
        cases.append({"type": name, "sha256_of_floats": hashlib.sha256(values.tobytes()).hexdigest()})
    header = {"oracle": f"gguf {version('gguf')}", "weight_count": WEIGHT_COUNT}
    seeded.write_fixture("widened_blocks.json", header, cases)
