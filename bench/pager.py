"""The pager's figures, on replayed real routing: cache sizes, prefetch, several drives and prefill."""

import os
import statistics
from collections.abc import Sequence
from pathlib import Path

from engines import Model, Report, Setup, column, ratios, spread, traffic


def decode(setup: Setup, model: Model, trace: Path, steps: int, *flags: object) -> Report:
    return setup.sluice.report(
        "bench", model, "--routing", trace, "--warmup", steps, "-n", steps, "--prefill", 0, *flags
    )


def alternate(setup: Setup, model: Model, trace: Path, steps: int, *sides: Sequence[object]) -> list[list[Report]]:
    rounds = [[decode(setup, model, trace, steps, *side) for side in sides] for _ in range(setup.rounds)]
    return [list(side) for side in zip(*rounds, strict=True)]


def speeds(reports: Sequence[Report]) -> list[float]:
    return column(reports, "decode_tok_s")


def cache_sizes(setup: Setup, model: Model, trace: Path) -> None:
    sizes = ["2%", "5%", "10%", "20%", "40%"]
    for size, reports in zip(sizes, alternate(setup, model, trace, 48, *(["--cache", s] for s in sizes)), strict=True):
        unaided, ceiling = (ratios(speeds(reports), column(reports, f"{b}_tok_s")) for b in ("unaided", "ceiling"))
        print(f"Cache {size}: {spread(speeds(reports))} tok/s; {traffic(reports)}")
        print(f"  share of the unaided bound: {spread(unaided)}; of the ceiling: {spread(ceiling)}")


def prefetch(setup: Setup, model: Model, trace: Path) -> None:
    precisions = [0.89, 0.59, 0.2]
    sides: list[list[object]] = [["--prefetch", "off"], *(["--precision", p] for p in precisions)]
    off, *guessing = alternate(setup, model, trace, 48, *(["--cache", "10%", *side] for side in sides))
    for precision, reports in zip(precisions, guessing, strict=True):
        gain = spread(ratios(speeds(reports), speeds(off)))
        print(f"Prefetch at a 10% cache, simulated precision {precision}: {gain} times off; {traffic(reports)}")


def capped(model: Model, *rates: str) -> list[object]:
    """The model's folder and hard-linked copies, each standing in for a drive."""
    flags: list[object] = ["--drive", f"{model.path.parent}@{rates[0]}"]
    for number, rate in enumerate(rates[1:]):
        copy = model.path.parent / f"copy{number}" / model.path.name
        if not copy.exists():
            copy.parent.mkdir()
            os.link(model.path, copy)
        flags += ["--drive", f"{copy.parent}@{rate}"]
    return flags


def several_drives(setup: Setup, model: Model, trace: Path) -> None:
    sets = [["250M"], ["250M"] * 4, ["700M"], ["400M", "200M", "100M"]]
    one, four, summed, unequal = alternate(
        setup, model, trace, 3, *(["--cache", "2%", *capped(model, *s)] for s in sets)
    )
    print(f"Four copies at 250M (emulated): {spread(ratios(speeds(four), speeds(one)))} times one; {traffic(four)}")
    print(f"Copies at 400M, 200M, 100M (emulated): {spread(ratios(speeds(unequal), speeds(summed)))} of one at 700M")


def prefill(setup: Setup, model: Model, trace: Path) -> None:
    def run(*flags: object) -> Report:
        workload = ["--routing", trace, "--precision", 0.89, "--warmup", 0, "-n", 0, "--prefill", 2048]
        return setup.sluice.report("bench", model, *workload, *flags)

    needed_bytes = run("--cache", "10%", "--prefetch", "off")["prefill_read_bytes"]
    shares, read = [], []
    for _ in range(setup.rounds):
        alone = run("--cache", "100%")["prefill_tok_s"]
        both = run("--cache", "10%", *capped(model, f"{needed_bytes * alone / 2048 / 2**20:.0f}M"))
        shares.append(both["prefill_tok_s"] / alone)
        read.append(both["prefill_read_bytes"] / needed_bytes)
    print(f"Prefill of 2,048 tokens, reading as slow as computing (emulated): {spread(shares)} of either alone")
    print(f"  it read {statistics.median(read):.2f} times what it needed")


SUITES = [cache_sizes, prefetch, several_drives, prefill]
