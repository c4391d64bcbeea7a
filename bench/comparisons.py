"""sluice against its peers, on the same model and the same tokens."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from engines import QWEN3, Model, Peer, Report, Setup, column, ratios, spread, traffic, write_peer_tokens

# Of one layer of Qwen3-30B-A3B, with its trunk in Q4_K.
EXPERT_TYPE_LAYER_BYTES = {"Q4_K": 351.5e6, "Q2_K": 210e6, "IQ2_XXS": 167.5e6, "MXFP4": 332.6e6}
PARTS = ["short", "long", "deep"]  # decode and 512 tokens; 4,096 tokens; decode at 16,000
LONG_CONTEXT_LAYERS = 2
IN_RAM = ["--cache", "100%"]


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


def compare_prefill(setup: Setup, model: Model, token_count: int) -> None:
    """A peer's first test warms it up, as filling the cache does for sluice."""
    ours = [*IN_RAM, "--warmup", 0, "-n", 0, "--prefill", token_count]
    compare(
        f"Prefill of {token_count} tokens, all in RAM, {model.layers} layers",
        setup,
        "prefill_tok_s",
        lambda: setup.sluice.report("bench", model, *ours),
        lambda peer: peer.samples(model, setup.sluice.threads, "-p", f"128,{token_count}", "-n", 0, "-r", 1)[0],
    )


def compare_deep_decode(setup: Setup, model: Model, depth: int) -> None:
    steps = 64
    ours = [*IN_RAM, "--depth", depth, "--warmup", 8, "-n", steps, "--prefill", 0]
    compare(
        f"Decode at {depth} tokens of context, {model.layers} layers",
        setup,
        "decode_tok_s",
        lambda: setup.sluice.report("bench", model, *ours),
        lambda peer: peer.samples(model, setup.sluice.threads, *peer.depth_flags(depth, steps), "-r", 1)[0],
    )


def in_ram(setup: Setup, model: Model) -> None:
    compare_decode("Decode, all in RAM", setup, model, 1, *IN_RAM)
    compare_prefill(setup, model, 512)


def by_expert_type(setup: Setup, folder: Path, types: Sequence[str], parts: Sequence[str], layers: int | None) -> None:
    for expert_type in types:
        shape = replace(QWEN3, expert_type=expert_type)
        if "short" in parts:
            fitting = round(5.6e9 / EXPERT_TYPE_LAYER_BYTES[expert_type])
            with setup.sluice.model(folder, layers or fitting, shape=shape) as model:
                print(setup.sluice.describe(model))
                in_ram(setup, model)
        if "long" in parts or "deep" in parts:
            with setup.sluice.model(folder, LONG_CONTEXT_LAYERS, shape=shape) as model:
                print(setup.sluice.describe(model))
                if "long" in parts:
                    compare_prefill(setup, model, 4096)
                if "deep" in parts and expert_type == "Q4_K":
                    compare_deep_decode(setup, model, 16000)
