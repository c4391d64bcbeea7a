"""Whole models on a GPU. Smaller cards are imitated by --vram."""

import shutil
import subprocess
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from comparisons import compare
from engines import QWEN3, Model, Report, Setup, Shape, column, ratios, spread
from families import SHAPES

QWEN35_MOE, QWEN38 = (SHAPES[preset][0] for preset in ("qwen3.6-35b-a3b", "qwen3.8-27b"))
QWEN35_DENSE = Shape("qwen35", "qwen3.5-9b", 32, 248320, expert_type=None)
PARTS = ["shared", "small", "dense", "fit"]
DECODE = ["--warmup", 64, "-n", 128, "--prefill", 0]
CONTEXT = ["-c", 8192]


def bench(setup: Setup, model: Model, *flags: object, gpu: str = "0") -> Report:
    return replace(setup.sluice, gpu=gpu).report("bench", model, *setup.ram_flags, *flags)


def vram_for(setup: Setup, model: Model, share: float) -> list[object]:
    """Flags that leave the card room for that share of the experts."""
    sizes = [*CONTEXT, "--batch", 4096]
    plan = replace(setup.sluice, gpu="0").report("plan", model, *sizes)
    card = plan["cards"][0]
    others = card["program_bytes"] + card["staging_bytes"] + card["pinned_trunk_bytes"]
    return [*sizes, "--vram", f"{(others + max(share * plan['expert_bytes'], plan['context_bytes'])) / 2**20:.0f}M"]


def sizes_that_fit(setup: Setup, model: Model, *sizes_gib: int) -> list[str]:
    """Values for --vram. It names those that the card lacks."""
    free_gib = replace(setup.sluice, gpu="0").report("plan", model, *CONTEXT)["cards"][0]["limit_bytes"] / 2**30
    for size in sizes_gib:
        if size > free_gib:
            print(f"--vram {size}G is skipped: the card has {free_gib:.1f} GiB free")
    return [f"{size}G" for size in sizes_gib if size <= free_gib]


def all_in_vram(setup: Setup, model: Model) -> list[Report]:
    reports = [bench(setup, model, *CONTEXT, *DECODE) for _ in range(setup.rounds)]
    print(f"Decode, all in VRAM: {spread(column(reports, 'decode_tok_s'))} tok/s on {reports[0]['backend']}")
    return reports


def shared(setup: Setup, model: Model) -> None:
    """A peer's own flags must give it the same VRAM."""
    resident_s = 1 / max(column(all_in_vram(setup, model), "decode_tok_s"))
    flags, threads = vram_for(setup, model, 0.25), setup.sluice.threads
    reports: list[Report] = []

    def run(*workload: object) -> Report:
        reports.append(bench(setup, model, *flags, *workload))
        return reports[-1]

    compare(
        f"Decode, a quarter of the experts in VRAM (--vram {flags[-1]})",
        setup,
        "decode_tok_s",
        lambda: run(*DECODE),
        lambda peer: peer.samples(model, threads, "-p", 0, "-n", 128, "-r", 2)[-1],
    )
    limits = [1 / (resident_s + r["cpu_expert_bytes_per_token"] / r["cpu_bytes_s"]) for r in reports]
    print(
        f"  a token takes {spread(ratios(limits, column(reports, 'decode_tok_s')))} times the card's and the CPU's part"
    )

    reports.clear()
    compare(
        "Prefill of 4,096 tokens, the same",
        setup,
        "prefill_tok_s",
        lambda: run("--warmup", 0, "-n", 0, "--prefill", 4096),
        lambda peer: peer.samples(model, threads, "-p", 4096, "-n", 0, "-r", 2)[-1],
    )
    sent = [r["prefill_sent_bytes"] * r["prefill_tok_s"] / r["prefill_tokens"] for r in reports]
    bus = column(reports, "bus_bytes_s")
    print(f"  it uses {spread(ratios(sent, bus))} of the bus's {max(bus) * 1e-9:.1f} GB/s")


def small(setup: Setup, model: Model) -> None:
    sizes = sizes_that_fit(setup, model, 2, 4, 32)
    for token_count in (25, 54, 1653):
        decodes = token_count == 25
        workload = [*CONTEXT, "--warmup", 32 * decodes, "-n", 64 * decodes, "--prefill", token_count]
        off = bench(setup, model, *workload, gpu="off")
        for size in sizes:
            on = bench(setup, model, *workload, "--vram", size, gpu="0")
            gain = {kind: on[f"{kind}_tok_s"] / (off[f"{kind}_tok_s"] or 1) for kind in ("prefill", "decode")}
            line = f"--vram {size}, times the CPU alone: a prompt of {token_count} tokens {gain['prefill']:.2f}"
            print(line + (f"; decode {gain['decode']:.2f}" if decodes else ""))


def dense(setup: Setup, model: Model) -> None:
    trunk_bytes = setup.sluice.report("plan", model)["trunk_bytes"]
    print(f"  {spread(column(all_in_vram(setup, model), 'decode_tok_s', trunk_bytes * 1e-9), 0)} GB/s of weights")


def used_vram_mib() -> int:
    """By all processes, on the first card."""
    query = ["nvidia-smi", "--id=0", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return int(subprocess.run(query, capture_output=True, text=True, check=True).stdout)


def with_peak_vram(run: Callable[[], Report]) -> tuple[Report, str]:
    if not shutil.which("nvidia-smi"):
        return run(), "no nvidia-smi to watch its VRAM"
    before = peak = used_vram_mib()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run)
        while not running.done():
            peak = max(peak, used_vram_mib())
            time.sleep(0.2)
    return running.result(), f"{peak - before} MiB of VRAM at most"


def fit(setup: Setup, model: Model, size_gib: int) -> None:
    workload = ["--depth", 65000, "--warmup", 2, "-n", 8, "--prefill", 0]
    for size in sizes_that_fit(setup, model, size_gib):
        report, peak = with_peak_vram(partial(bench, setup, model, "--vram", size, *workload))
        print(f"At a depth of 65,000 in --vram {size}: {report['decode_tok_s']:.1f} tok/s; {peak}")


def on_a_card(setup: Setup, folder: Path, parts: Sequence[str], layers: int | None) -> None:
    steps: dict[Shape, dict[str, Callable[[Setup, Model], None]]] = {
        QWEN3: {"shared": shared, "small": small},
        QWEN38: {"dense": dense, "fit": partial(fit, size_gib=8)},
        QWEN35_MOE: {"fit": partial(fit, size_gib=4)},
        QWEN35_DENSE: {"fit": partial(fit, size_gib=4)},
    }
    for shape, named in steps.items():
        wanted = [step for name, step in named.items() if name in parts]
        if not wanted:
            continue
        with setup.sluice.model(folder, layers or shape.full_layers, shape=shape) as model:
            print(setup.sluice.describe(model))
            for step in wanted:
                step(setup, model)
