"""Reads and rewrites routing traces (docs/cache.md), to hold benchmarks against `replay` and to make a census."""

import gzip
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from engines import Model, Sluice, output_of


def lines_of(trace: Path) -> Iterator[str]:
    with gzip.open(trace, "rt") if trace.suffix == ".gz" else trace.open() as lines:
        yield from lines


def replayed_hit_rate(sluice: Sluice, recording: Path, warmup: int, cache: str) -> float:
    """What `replay` makes of a benchmark's recording, with the warm-up as a request of its own that is not scored."""
    split = recording.with_name("split.trace")
    with split.open("w") as out:
        for line in lines_of(recording):
            if line.startswith("d "):
                _, token, rest = line.split(" ", 2)
                if int(token) == warmup and rest.startswith("0 "):
                    out.write("# request 2\n")
                out.write(f"d {int(token) - warmup if int(token) >= warmup else token} {rest}")
            else:
                out.write(line)
    return float(
        json.loads(output_of([sluice.program, "replay", split, "--cache", cache, "--history", 1, "--json"]))["hit_rate"]
    )


def requests_of(trace: Path) -> tuple[str, list[list[str]]]:
    """The trace's heading, and the lines of each request, starting with the one that names it."""
    heading, *lines = lines_of(trace)
    starts = [number for number, line in enumerate(lines) if line.startswith("# request")]
    return heading, [lines[start:end] for start, end in zip(starts, [*starts[1:], len(lines)], strict=True)]


def import_census(sluice: Sluice, model: Model, requests: Sequence[list[str]], expert_count: int, top_k: int) -> None:
    """Gives the model the census of those requests."""
    uses = [[0] * expert_count for _ in range(model.layers)]
    for request in requests:
        for _, _, layer, *experts in map(str.split, request[1:]):
            for expert in experts if int(layer) < model.layers else []:
                uses[int(layer)][int(expert)] += 1
    census = {
        "format": "sluice-census",
        "version": 1,
        "family": "qwen3moe",
        "layer_count": model.layers,
        "expert_count": expert_count,
        "top_k": top_k,
        "layers": [{"tokens": sum(row) // top_k, "weight": sum(row) / top_k, "uses": row} for row in uses],
    }
    path = model.path.with_name("census.json")
    path.write_text(json.dumps(census))
    output_of([sluice.program, "census", model.path, "--reset", "--state-dir", model.state])
    output_of([sluice.program, "census", model.path, "--import", path, "--state-dir", model.state])
