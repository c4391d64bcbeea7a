"""Drafts against none: a real model's own answers, and simulated drafts on replayed real routing."""

import re
import statistics
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from engines import Report, Setup, column, spread, traffic
from pager import PREDICTOR, STEADY_RATE, Flags, Rig, gain, speeds

PARTS = ["edit", "prose", "simulated-real-drive", "simulated-capped-drive"]
PROMPTS = Path(__file__).with_name("prompts")
ACCEPTANCES = [0, 0.3, 0.5, 0.7, 0.9]
LAYERS = 16  # the first few are much less local than the others

# For each cache size: the most tokens of an answer, and those that are timed with simulated drafts. Before the latter,
# a third as many warm the cache and teach the controller.
SIZES = {"2%": (24, 72), "10%": (24, 96), "40%": (32, 144), "100%": (128, 288)}


@dataclass(frozen=True)
class Wishes:
    parts: Sequence[str]
    sizes: Sequence[str]
    acceptances: Sequence[float]
    token_count: int | None  # in place of those of SIZES


@dataclass(frozen=True)
class RealModel:
    path: Path
    state: Path


def alternate(setup: Setup, sides: Sequence[Flags], measure: Callable[[Flags, int], Report]) -> list[list[Report]]:
    """Each side's reports. Every other round goes backwards, and each has its number for a seed."""
    reports: list[list[Report]] = [[] for _ in sides]
    for number in range(setup.rounds):
        for side, found in list(zip(sides, reports, strict=True))[:: -1 if number % 2 else 1]:
            found.append(measure(side, number))
    return reports


def print_comparison(name: str, reports: Sequence[Report], off: Sequence[Report]) -> None:
    drafted, accepted = (statistics.median(column(reports, f"{kind}_tokens")) for kind in ("drafted", "accepted"))
    print(f"  {name}: {gain(reports, off)} times off; {accepted:.0f} of {drafted:.0f} accepted; {traffic(reports)}")


def check_edit(answer: str) -> None:
    """The answer may have been cut short."""
    original = (PROMPTS / "edit.txt").read_text().split("```")[1]
    edited = "```" + re.sub(r"\bReading\b", "Sample", original) + "```"
    if not answer.strip() or not edited.startswith(answer.strip()):
        print("  The answer is not the file with that edit, so this is no figure for copying.")


def answer(setup: Setup, path: Path, flags: Flags, side: Flags, seed: int) -> Report:
    with TemporaryDirectory() as state:  # no run starts from another's census
        return setup.sluice.report("run", RealModel(path, Path(state)), *flags, *side, "--seed", seed)


def real_answers(setup: Setup, path: Path, prompt: str, wishes: Wishes) -> None:
    for size in wishes.sizes:
        flags = ["-f", PROMPTS / f"{prompt}.txt", "-n", wishes.token_count or SIZES[size][0], "--temp", 0]
        measure = partial(answer, setup, path, [*flags, "--reasoning", "off", "--cache", size, *setup.ram_flags])
        off, auto = alternate(setup, [["--spec", "off"], ["--spec", "auto"]], measure)
        if len({(report["logits_hash"], *report["tokens"]) for report in off + auto}) > 1:
            sys.exit(f"The answers to {prompt}.txt at a {size} cache differ in their tokens or logits.")
        heading = f"{path.name}, {prompt}, {len(off[0]['tokens'])} tokens, cache {size}"
        print(f"{heading}; off: {spread(speeds(off))} tok/s; {traffic(off)}")
        print_comparison(f"auto ({auto[0]['drafts']})", auto, off)
        if prompt == "edit":
            check_edit(off[0]["text"])


def replay(rig: Rig, token_count: int, flags: Flags, side: Flags, seed: int) -> Report:
    workload = ["--routing", rig.trace, *PREDICTOR, "--warmup", token_count // 3, "-n", token_count, "--prefill", 0]
    return rig.setup.sluice.report("bench", rig.model, *workload, *flags, *side, "--seed", seed, *rig.setup.ram_flags)


def simulated(rig: Rig, is_capped: bool, wishes: Wishes) -> None:
    drive = rig.copies(STEADY_RATE) if is_capped else []
    sides: list[Flags] = [["--spec", "off"], *(["--acceptance", share] for share in wishes.acceptances)]
    for size in wishes.sizes:
        if size == "100%" and is_capped and "simulated-real-drive" in wishes.parts:
            continue  # no drive is read
        measure = partial(replay, rig, wishes.token_count or SIZES[size][1], ["--cache", size, *drive])
        off, *drafting = alternate(rig.setup, sides, measure)
        name = f"drive at {STEADY_RATE} (emulated)" if is_capped else "real drive"
        print(f"Replayed routing, cache {size}, {name}; off: {spread(speeds(off))} tok/s; {traffic(off)}")
        for share, reports in zip(wishes.acceptances, drafting, strict=True):
            print_comparison(f"simulated acceptance {share:.0%}", reports, off)


def against_none(
    setup: Setup, folder: Path, real: Path | None, trace: Path | None, layers: int | None, wishes: Wishes
) -> None:
    for prompt in (part for part in wishes.parts if part in PARTS[:2]):
        if real:
            real_answers(setup, real, prompt, wishes)
        else:
            print(f"Skipped {prompt}: name a trained model with --model.")
    drives = [part for part in wishes.parts if part in PARTS[2:]]
    if drives and not trace:
        print("Skipped the simulated drafts: name the routing with --trace.")
    elif drives:
        with setup.sluice.model(folder, layers or LAYERS) as model:
            print(setup.sluice.describe(model))
            for drive in drives:
                simulated(Rig(setup, model, trace), drive == "simulated-capped-drive", wishes)
