"""What the scripts share that run an oracle on `sluice synth`'s models."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

FIXTURES = Path(__file__).parent / "fixtures"

LAYERS, EXPERTS = 2, 8
TOKENS = [(37 * i * i + 101 * i + 7) % 509 for i in range(70)]
POSITIONS = [0, 1, 20, 41, 62, 63, 64, 69]  # on both sides of the edge of a KV block
STRIDE = 32  # of the logits that are kept

DENSE = {"llama", "qwen35"}
SHAPES = [
    ("llama", "tiny"),
    ("llama", "tiny-llama3"),
    ("mixtral", "tiny"),
    ("mixtral", "tiny-linear"),
    ("qwen3moe", "tiny"),
    ("qwen3moe", "tiny-yarn"),
    ("qwen35moe", "tiny"),
    ("qwen35moe", "tiny-yarn"),
    ("qwen35", "tiny"),
    ("gpt-oss", "tiny"),
    ("gemma4", "tiny"),
    ("deepseek2", "tiny"),
    ("glm4moelite", "tiny"),
    ("granitemoe", "tiny"),
    ("olmoe", "tiny"),
]


def write_fixture(name, header, cases):
    """Writes a JSON object with a line for each case."""
    lines = ",\n".join(json.dumps(case, separators=(",", ":")) for case in cases)
    (FIXTURES / name).write_text(f'{json.dumps(header)[:-1]}, "cases": [\n{lines}\n]}}\n')


def record(name, oracle, model_name, cases, logits_of):
    """Runs logits_of(path), which yields a row for each of TOKENS, on each (family, preset, type)."""
    results = []
    for family, preset, weight_type in cases:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / model_name
            command = [os.environ.get("SLUICE", "build/sluice"), "synth", family, "--preset", preset, "--out", path]
            command += ["--type", weight_type, "--layers", str(LAYERS)]
            subprocess.run(command + ([] if family in DENSE else ["--experts", str(EXPERTS)]), check=True)
            rows = logits_of(path)
        logits = [round(float(value), 4) for position in POSITIONS for value in rows[position][::STRIDE]]
        results.append({"family": family, "preset": preset, "type": weight_type, "logits": logits})
    header = {"oracle": oracle, "model": model_name, "layers": LAYERS, "experts": EXPERTS, "tokens": TOKENS}
    write_fixture(name, header | {"positions": POSITIONS, "stride": STRIDE}, results)
