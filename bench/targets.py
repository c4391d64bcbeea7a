"""Measures the figures of docs/benchmarks.md. Sides alternate, and each figure is a median with its range."""

import argparse
import os
from pathlib import Path

import cards
import cluster
import families
import giants
import pager
import speculation
from comparisons import EXPERT_TYPE_LAYER_BYTES, PARTS, by_expert_type, compare_decode, in_ram
from engines import LAYER_BYTES, Model, Peer, Setup, Sluice, column, fio, ratios, spread, traffic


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    suites = ["standard", "streaming", "pager", "speculation", "types", "families", "giants", "gpu", "cluster"]
    parser.add_argument("suite", choices=suites)
    parser.add_argument("--trace", type=Path, help="routing of Qwen3-30B-A3B, for pager, speculation and cluster")
    parser.add_argument("--only", choices=pager.SUITES, action="append", help="a part of the pager suite")
    parser.add_argument("--type", choices=EXPERT_TYPE_LAYER_BYTES, action="append", help="for the types suite")
    parts = dict.fromkeys(PARTS + families.PARTS + giants.PARTS + cards.PARTS + speculation.PARTS)
    parser.add_argument("--part", choices=parts, action="append", help="of some suites")
    parser.add_argument("--preset", choices=families.SHAPES, action="append", help="for the families suite")
    parser.add_argument("--giant", choices=giants.GIANTS, action="append", help="for the giants suite")
    parser.add_argument("--model", type=Path, help="for speculation: a trained model with a chat template")
    parser.add_argument("--cache", choices=speculation.SIZES, action="append", metavar="SIZE", help="for speculation")
    parser.add_argument("--acceptance", type=float, action="append", help="for speculation, from 0 to 1")
    parser.add_argument("--tokens", type=int, help="for speculation, in each run; by default more for a larger cache")
    parser.add_argument("--layers", type=int, help="by default 6 GB for types, all for gpu, else 16")
    parser.add_argument("--isa", default="auto", help="sluice's instruction set; build the peers for the same")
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

    sluice = Sluice(options.sluice, options.threads, options.isa)
    setup = Setup(sluice, options.peer, options.rounds, ["--ram", options.ram] if options.ram else [])
    if options.suite == "types":
        types = options.type or list(EXPERT_TYPE_LAYER_BYTES)
        by_expert_type(setup, options.folder, types, options.part or PARTS, options.layers)
        return
    if options.suite == "families":
        presets = options.preset or list(families.SHAPES)
        families.by_family(setup, options.folder, presets, options.part or families.PARTS)
        return
    if options.suite == "giants":
        giants.by_giant(setup, options.folder, options.giant or list(giants.GIANTS), options.part or giants.PARTS)
        return
    if options.suite == "speculation":
        wishes = speculation.Wishes(
            options.part or speculation.PARTS,
            options.cache or list(speculation.SIZES),
            options.acceptance or speculation.ACCEPTANCES,
            options.tokens,
        )
        speculation.against_none(setup, options.folder, options.model, options.trace, options.layers, wishes)
        return
    if options.suite == "gpu":
        cards.on_a_card(setup, options.folder, options.part or cards.PARTS, options.layers)
        return
    if options.suite == "cluster":
        with sluice.model(options.folder, options.layers or 16) as model:
            print(sluice.describe(model))
            cluster.against_one(setup, model, options.trace)
        return
    ram_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    model_bytes = 1.7 * ram_bytes if options.suite == "streaming" else 5.6e9
    with sluice.model(options.folder, round(model_bytes / LAYER_BYTES)) as model:
        print(sluice.describe(model))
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
