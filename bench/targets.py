"""Measures the figures of docs/benchmarks.md. Sides alternate, and each figure is a median with its range."""

import argparse
import os
import statistics
from collections.abc import Callable
from pathlib import Path

import pager
from engines import (
    LAYER_BYTES,
    Model,
    Peer,
    Report,
    Setup,
    Sluice,
    column,
    fio,
    output_of,
    ratios,
    spread,
    traffic,
    write_peer_tokens,
)


def against_the_bounds(setup: Setup, model: Model) -> None:
    for variant in ("--io=uring", "--prefetch=off", "--io=threads"):
        flags = ["--cache", "10%", variant, "--warmup", 32, "-n", 128, "--prefill", 0]
        reports = [setup.sluice.report("bench", model, *flags) for _ in range(setup.rounds)]
        speeds = column(reports, "decode_tok_s")
        print(f"Decode at --cache 10% {variant}: {spread(speeds)} tok/s; {traffic(reports)}")
        print(f"  share of the unaided bound: {spread(ratios(speeds, column(reports, 'unaided_tok_s')))}")
        print(f"  share of the ceiling: {spread(ratios(speeds, column(reports, 'ceiling_tok_s')))}")
        print(f"  drive at best: {spread(column(reports, 'drive_bytes_s', 1e-9))} GB/s")
    rates = column(fio(model), "bytes_s", 1e-9)
    print(f"Drive by fio: {rates[0]:.2f} GB/s" if rates else "Drive by fio: not measured, as fio is not installed")


def first_token(setup: Setup, model: Model) -> None:
    totals, beyond = [], []
    for _ in range(setup.rounds):
        drive = setup.sluice.report("bench", model, "--cache", 0, "--warmup", 0, "-n", 0, "--prefill", 0)
        report = setup.sluice.report("run", model, "--raw", "-p", "a", "-n", 1, *setup.ram_flags)
        totals.append(report["first_token_s"])
        beyond.append(report["first_token_s"] - report["read_bytes"] / drive["drive_bytes_s"])
    print(f"Start to first token: {spread(totals)} s; beyond its reads at the drive's best: {spread(beyond)} s")


def compare(title: str, setup: Setup, field: str, ours: Callable[[], Report], theirs: Callable[[Peer], float]) -> None:
    reports: list[Report] = []
    peer_speeds: dict[Peer, list[float]] = {peer: [] for peer in setup.peers}
    for _ in range(setup.rounds):
        reports.append(ours())
        for peer, samples in peer_speeds.items():
            samples.append(theirs(peer))
    speeds = column(reports, field)
    print(f"{title}: {spread(speeds)} tok/s" + (f"; {traffic(reports)}" if field == "decode_tok_s" else ""))
    for peer, samples in peer_speeds.items():
        print(f"  {peer.name}: {spread(samples)} tok/s; sluice is {spread(ratios(speeds, samples))} times as fast")


def compare_decode(title: str, setup: Setup, model: Model, warm_repetitions: int, *flags: object) -> None:
    """Both sides decode the same tokens in repetitions of 32, of which the last two are scored."""
    steps, scored = 32, 2
    tokens = write_peer_tokens(model, steps, warm_repetitions + scored)
    ours = ["--token-file", tokens, "--warmup", warm_repetitions * steps, "-n", scored * steps, "--prefill", 0, *flags]

    def theirs(peer: Peer) -> float:
        samples = peer.samples(model, setup.sluice.threads, "-p", 0, "-n", steps, "-r", warm_repetitions + scored)
        return statistics.harmonic_mean(samples[-scored:])

    compare(title, setup, "decode_tok_s", lambda: setup.sluice.report("bench", model, *ours), theirs)


def in_ram(setup: Setup, model: Model) -> None:
    compare_decode("Decode, all in RAM", setup, model, 1, "--cache", "100%")
    compare(
        "Prefill of 512 tokens, all in RAM",
        setup,
        "prefill_tok_s",
        lambda: setup.sluice.report("bench", model, "--cache", "100%", "--warmup", 0, "-n", 0, "--prefill", 512),
        lambda peer: peer.samples(model, setup.sluice.threads, "-p", 512, "-n", 0, "-r", 2)[-1],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=["standard", "streaming", "pager"])
    parser.add_argument("--trace", type=Path, help="routing of Qwen3-30B-A3B, for the pager suite")
    parser.add_argument("--only", choices=pager.SUITES, action="append", help="a part of the pager suite")
    parser.add_argument("--sluice", type=Path, required=True)
    parser.add_argument("--folder", type=Path, required=True, help="where the model is written: the drive to measure")
    parser.add_argument(
        "--peer",
        type=Peer.parse,
        action="append",
        default=[],
        metavar="NAME=COMMAND",
        help="a native llama-bench with its best flags, and those that turn its warm-up off",
    )
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--ram", help="sluice's --ram in the streaming comparison")
    options = parser.parse_args()
    if options.suite == "pager" and not options.trace:
        parser.error("the pager suite needs --trace")

    sluice = Sluice(options.sluice, options.threads)
    setup = Setup(sluice, options.peer, options.rounds, ["--ram", options.ram] if options.ram else [])
    ram_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    model_bytes = 1.7 * ram_bytes if options.suite == "streaming" else 5.6e9
    with sluice.model(options.folder, round(model_bytes / LAYER_BYTES)) as model:
        print(f"{output_of([sluice.program, '--version']).strip()}; {sluice.report('plan', model)['backend']}; {model}")
        if options.suite == "pager":
            for name in options.only or pager.SUITES:
                pager.SUITES[name](pager.Rig(setup, model, options.trace))
            return
        if not setup.peers:
            print("No peer is compared: see --peer.")
        if options.suite == "streaming":
            compare_decode("Decode, streaming", setup, model, 3, *setup.ram_flags)
        else:
            against_the_bounds(setup, model)
            in_ram(setup, model)
        first_token(setup, model)


if __name__ == "__main__":
    main()
