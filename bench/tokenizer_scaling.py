"""Usage: tokenizer_scaling.py SLUICE MODEL...
The processor time that `sluice tokenize` takes for awkward texts of 1 MB and 10 MB, and its peak memory."""

import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

SIZES = (10**6, 10**7)


def drawn(alphabet: str) -> bytes:
    return "".join(random.Random(1).choices(alphabet, k=100_000)).encode()


TEXTS = {
    "prose": (Path(__file__).parent.parent / "docs/architecture.md").read_bytes(),
    "letters": drawn("abcdefghijklmnopqrstuvwxyz"),
    "capitals": drawn("ABCDEFGHIJKLMNOPQRSTUVWXYZ"),
    "digits": drawn("0123456789"),
    "spaces": b" ",
    "CJK": drawn("".join(map(chr, range(0x4E00, 0x5E00)))),
    "marks": "\u0301\u0316".encode(),
    "one letter": b"l",
    "not UTF-8": b"\x80",
}


def cost(sluice: str, model: str, text: bytes) -> tuple[float, float]:
    """Seconds, and MiB at the peak."""
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(text)
        process = subprocess.Popen([sluice, "tokenize", model, "-f", file.name], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{model} failed on {len(text)} bytes")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main(sluice: str, *models: str) -> None:
    for model in models:
        idle_s, _ = cost(sluice, model, b"")
        print(model)
        for name, unit in TEXTS.items():
            (small_s, _), (large_s, peak) = (cost(sluice, model, (unit * (n // len(unit) + 1))[:n]) for n in SIZES)
            print(f"  {name:<11}{small_s - idle_s:6.2f} s {large_s - idle_s:6.2f} s {peak:5.0f} MiB", flush=True)


main(*sys.argv[1:])
