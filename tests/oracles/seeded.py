"""What the scripts share that run an oracle on `sluice synth`'s models."""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

FIXTURES = Path(__file__).parent / "fixtures"

EXPERTS = 8
STRIDE = 32  # of the logits that are kept


class Trial(NamedTuple):
    layers: int
    tokens: list[int]
    positions: list[int]


def tokens(count):
    return [(37 * i * i + 101 * i + 7) % 509 for i in range(count)]


SHORT = Trial(2, tokens(70), [0, 1, 20, 41, 62, 63, 64, 69])  # on both sides of the edge of a KV block
# Every kind of layer, far past the indexers' choices, and on both sides of the first coarsely compressed entries.
LONG = Trial(4, tokens(300), [0, 2, 3, 4, 23, 24, 40, 63, 64, 126, 127, 128, 200, 255, 256, 299])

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
GIANTS = ["glm-dsa", "kimi-k3", "deepseek4", "inkling"]


def write_fixture(name, header, cases):
    """Writes a JSON object with a line for each case."""
    lines = ",\n".join(json.dumps(case, separators=(",", ":")) for case in cases)
    (FIXTURES / name).write_text(f'{json.dumps(header)[:-1]}, "cases": [\n{lines}\n]}}\n')


def record(name, oracle, model_name, cases, logits_of, trial=SHORT):
    """Runs logits_of(path, tokens), which yields a row for each token, on each (family, preset, one or two types)."""
    results = []
    for family, preset, weight_type, *expert_type in cases:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / model_name
            command = [os.environ.get("SLUICE", "build/sluice"), "synth", family, "--preset", preset, "--out", path]
            command += ["--type", weight_type, "--layers", str(trial.layers)]
            command += [f"--expert-type={name}" for name in expert_type]
            subprocess.run(command + ([] if family in DENSE else ["--experts", str(EXPERTS)]), check=True)
            rows = logits_of(path, trial.tokens)
        logits = [round(float(value), 4) for position in trial.positions for value in rows[position][::STRIDE]]
        types = dict(zip(("type", "expert_type"), (weight_type, *expert_type), strict=False))
        results.append({"family": family, "preset": preset} | types | {"logits": logits})
    header = {"oracle": oracle, "model": model_name, "layers": trial.layers, "experts": EXPERTS}
    write_fixture(name, header | {"tokens": trial.tokens, "positions": trial.positions, "stride": STRIDE}, results)
