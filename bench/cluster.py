"""Several ranks against one, emulated on this machine: each has a capped drive and caches 2% of all the experts."""

import os
from dataclasses import replace
from pathlib import Path

from engines import Model, Report, Setup, column, ratios, spread
from pager import Rig, caps, gain, speeds

RATE = "250M"
STEPS = 24
PREFILL_TOKENS = 128


def with_ranks(setup: Setup, count: int) -> Setup:
    """Every rank has one thread, whatever their number."""
    sluice = replace(setup.sluice, threads=1)
    if count > 1:
        as_root = ["--allow-run-as-root"] if os.geteuid() == 0 else []
        launcher = ["mpirun", *as_root, "--oversubscribe", "--bind-to", "none", "-n", str(count)]
        sluice = replace(sluice, launcher=launcher, program=sluice.program.with_name("sluice-mpi"))
    return replace(setup, sluice=sluice)


def against_one(setup: Setup, model: Model, trace: Path | None) -> None:
    flags = ["--cache", "2%", "--ram", "2G", *caps([model.path.parent], [RATE])]
    reports: dict[int, list[Report]] = {1: [], 2: [], 3: []}
    for _ in range(setup.rounds):
        for count, side in reports.items():
            side.append(Rig(with_ranks(setup, count), model, trace).decode(STEPS, *flags, prefill=PREFILL_TOKENS))
    print(
        f"Emulated: ranks on one machine, each with a drive capped at {RATE}; {'replayed' if trace else 'own'} routing"
    )
    for count, side in reports.items():
        prefill = ratios(column(side, "prefill_tok_s"), column(reports[1], "prefill_tok_s"))
        print(f"{count}: {spread(speeds(side))} tok/s, {gain(side, reports[1])} times one")
        print(f"  hit rate {spread(column(side, 'hit_rate', 100))}%; prefill {spread(prefill)} times one")
