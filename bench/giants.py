"""The four largest families: decoding with a fiftieth of the experts cached, prefill, and starting."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pager
from engines import Model, Setup, Shape, output_of, spread
from families import at_a_share


@dataclass(frozen=True)
class Giant:
    shape: Shape
    layers: int  # with all their experts
    few_experts: int  # so that PREFILL_LAYERS fit 6 GB
    published: str  # the flags of `synth` for the form in which people have it


GIANTS = {
    giant.shape.preset: giant
    for giant in [
        Giant(Shape("glm-dsa", "glm-5.2", 78, 154880), 3, 32, "--type FP8 --shards 141"),
        Giant(
            Shape("kimi-k3", "kimi-k3", 93, 163840, "Q4_K", "MXFP4"), 3, 32, "--expert-type MXFP4_PACKED --shards 96"
        ),
        Giant(
            Shape("deepseek4", "deepseek-v4-flash", 43, 129280, "Q8_0", "MXFP4"),
            4,
            48,
            "--type FP8 --expert-type MXFP4_PACKED --shards 46",
        ),
        Giant(Shape("inkling", "inkling", 66, 201024), 3, 24, "--shards 108"),
    ]
}
PREFILL_LAYERS = 8
PARTS = ["fiftieth", "start", "overlap", "whole"]


def start(setup: Setup, model: Model) -> None:
    totals, beyond = [], []
    for _ in range(setup.rounds):
        report = setup.sluice.report("bench", model, "--cache", 0, "--warmup", 0, "-n", 0, "--prefill", 0)
        totals.append(report["load_s"])
        beyond.append(report["load_s"] - setup.sluice.report("plan", model)["trunk_bytes"] / report["drive_bytes_s"])
    print(f"Loading: {spread(totals)} s; beyond reading the trunk at the drive's best: {spread(beyond)} s")


def cost_of(command: Sequence[object]) -> str:
    """The time and peak memory of one process."""
    begun = time.monotonic()
    with subprocess.Popen(
        [str(word) for word in command], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        sys.exit(f"{command} failed")
    return f"{time.monotonic() - begun:.2f} s and {usage.ru_maxrss * 1024e-6:.0f} MB"


def whole(setup: Setup, folder: Path, giant: Giant) -> None:
    """Holes are read at the memory's speed, so only the time before the first read means anything."""
    program, shape = setup.sluice.program, giant.shape
    with TemporaryDirectory(dir=folder) as scratch:
        path, state = Path(scratch) / "model", Path(scratch) / "state"
        output_of(
            [
                program,
                "synth",
                shape.family,
                "--preset",
                shape.preset,
                *giant.published.split(),
                "--sparse",
                "--out",
                path,
            ]
        )
        flags = [path, "--gpu", "off", "--ram", "16G", "--state-dir", state]
        print(f"The whole of {shape.preset}, as sparse files: plan takes {cost_of([program, 'plan', *flags])}")
        print(f"  a token in --ram 16G: {cost_of([program, 'run', *flags, '--raw', '-p', 'a', '-n', 1])}")


def by_giant(setup: Setup, folder: Path, presets: Sequence[str], parts: Sequence[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for giant in (GIANTS[preset] for preset in presets):
        if "fiftieth" in parts or "start" in parts:
            with setup.sluice.model(folder, giant.layers, shape=giant.shape) as model:
                print(setup.sluice.describe(model))
                if "fiftieth" in parts:
                    at_a_share(pager.Rig(setup, model, None), "2%")
                if "start" in parts:
                    start(setup, model)
        if "overlap" in parts:
            narrowed = replace(giant.shape, expert_count=giant.few_experts)
            with setup.sluice.model(folder, PREFILL_LAYERS, shape=narrowed) as model:
                print(setup.sluice.describe(model))
                pager.prefill(pager.Rig(setup, model, None))
        if "whole" in parts:
            whole(setup, folder, giant)
