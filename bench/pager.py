"""The pager's figures, on replayed real routing: cache sizes, prefetch, several drives, prefill, census and sweep."""

import json
import os
import shutil
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import traces
from engines import Model, Report, Setup, column, fio, output_of, ratios, spread, traffic

Flags = Sequence[object]

PREDICTOR: Flags = ["--precision", 0.89]
HISTORY_REQUESTS = 14
STEADY_RATE = "1500M"  # a cap for margins that the real drive's noise would hide


@dataclass(frozen=True)
class Rig:
    setup: Setup
    model: Model
    trace: Path | None  # without one, the model routes and guesses for itself

    def decode(self, steps: int, *flags: object, warm: bool = True, prefill: int = 0) -> Report:
        routing = ["--routing", self.trace] if self.trace else []
        workload = [*routing, "--warmup", steps if warm else 0, "-n", steps, "--prefill", prefill]
        return self.setup.sluice.report("bench", self.model, *workload, *flags)

    def alternate(self, steps: int, *sides: Flags) -> list[list[Report]]:
        rounds = [[self.decode(steps, *side) for side in sides] for _ in range(self.setup.rounds)]
        return [list(side) for side in zip(*rounds, strict=True)]

    def folders(self, name: str, count: int) -> list[Path]:
        """Empty ones, each to stand in for a further drive."""
        top = self.model.path.parent / name
        shutil.rmtree(top, ignore_errors=True)
        folders = [top / str(number) for number in range(count)]
        for folder in folders:
            folder.mkdir(parents=True)
        return folders

    def copies(self, *rates: str) -> list[object]:
        """The model's folder and hard-linked copies, at those caps."""
        folders = self.folders("-".join(rates), len(rates) - 1)
        for folder in folders:
            os.link(self.model.path, folder / self.model.path.name)
        return caps([self.model.path.parent, *folders], rates)


def caps(folders: Sequence[Path], rates: Sequence[str]) -> list[object]:
    return [word for folder, rate in zip(folders, rates, strict=True) for word in ("--drive", f"{folder}@{rate}")]


def speeds(reports: Sequence[Report]) -> list[float]:
    return column(reports, "decode_tok_s")


def gain(reports: Sequence[Report], base: Sequence[Report]) -> str:
    return spread(ratios(speeds(reports), speeds(base)))


def shares(reports: Sequence[Report]) -> str:
    unaided, ceiling = (ratios(speeds(reports), column(reports, f"{b}_tok_s")) for b in ("unaided", "ceiling"))
    return f"{spread(speeds(reports))} tok/s, {spread(unaided)} of the unaided bound, {spread(ceiling)} of the ceiling"


def cache_sizes(rig: Rig) -> None:
    steps = 40
    sluice = rig.setup.sluice
    locked = replace(rig, setup=replace(rig.setup, sluice=sluice.with_memlock(8 << 20)))
    recording = rig.model.path.with_name("recorded.trace")
    for size in ("2%", "5%", "10%", "20%", "40%"):
        guessing, limited, unaided = [], [], []
        for _ in range(rig.setup.rounds):
            guessing.append(rig.decode(steps, "--cache", size, *PREDICTOR))
            limited.append(locked.decode(steps, "--cache", size, *PREDICTOR))
            unaided.append(rig.decode(steps, "--cache", size, "--record", recording))
        replayed = traces.replayed_hit_rate(sluice, recording, steps, size)
        print(f"Cache {size}: {traffic(unaided)}; replay's hit rate {100 * replayed:.1f}%")
        print(f"  no prefetch: {shares(unaided)}")
        print(f"  simulated predictor: {shares(guessing)}; {gain(guessing, unaided)} times no prefetch")
        print(f"  the same under an 8 MiB memlock limit: {shares(limited)}")
        print(f"  drive at best: {spread(column(guessing + limited + unaided, 'drive_bytes_s', 1e-9))} GB/s")


def prefetch(rig: Rig) -> None:
    precisions = [0.89, 0.59, 0.2]
    sides: list[Flags] = [["--prefetch", "off"], *(["--precision", p] for p in precisions)]
    drive = rig.copies(STEADY_RATE)
    for size, steps in (("2%", 12), ("10%", 24), ("40%", 48)):
        off, *guessing = rig.alternate(steps, *(["--cache", size, *drive, *side] for side in sides))
        print(f"Prefetch at a {size} cache, drive at {STEADY_RATE} (emulated); off: {shares(off)}")
        for precision, reports in zip(precisions, guessing, strict=True):
            print(f"  simulated precision {precision}: {gain(reports, off)} times off; {traffic(reports)}")


def several_drives(rig: Rig) -> None:
    steps, four, flags = 3, ["250M"] * 4, ["--cache", "2%", *PREDICTOR]
    sets = [["250M"], four, ["700M"], ["400M", "200M", "100M"]]
    one, copied, summed, unequal = rig.alternate(steps, *([*flags, *rig.copies(*rates)] for rates in sets))
    print(f"One drive at 250M (emulated): {spread(speeds(one))} tok/s; {traffic(one)}")
    print(f"  four copies: {gain(copied, one)} times that")
    print(f"  copies at 400M, 200M and 100M: {gain(unequal, summed)} of one drive at 700M")

    folders = rig.folders("placed", 3)
    drives = [*caps([rig.model.path.parent, *folders], four), "--state-dir", rig.model.path.with_name("placing")]
    targets = [word for folder in folders for word in ("--to", f"{folder}:{rig.model.path.stat().st_size >> 22}M")]
    output_of([rig.setup.sluice.program, "place", rig.model.path, *targets, *drives])
    (placed,) = rig.alternate(steps, [*flags, *drives[:-2]])
    print(f"  a quarter placed on each of three more: {gain(placed, one)} times")
    shutil.rmtree(folders[0].parent)

    with rig.setup.sluice.model(rig.model.path.parent, rig.model.layers, shard_count=4) as split:
        sharded = replace(rig, model=split)
        folders = sharded.folders("shards", 3)
        for shard, folder in zip(sorted(split.path.parent.glob("*.gguf"))[1:], folders, strict=True):
            shard.rename(folder / shard.name)
        (apart,) = sharded.alternate(steps, [*flags, *caps([split.path.parent, *folders], four)])
    print(f"  a shard on each of four: {gain(apart, one)} times")


def prefill(rig: Rig) -> None:
    def run(*flags: object) -> Report:
        return rig.decode(0, *flags, prefill=2048)

    needed_bytes = run("--cache", "10%", "--prefetch", "off")["prefill_read_bytes"]
    predictor = PREDICTOR if rig.trace else []
    speed, share, read = [], [], []
    for _ in range(rig.setup.rounds):
        alone = run("--cache", "100%")["prefill_tok_s"]
        both = run("--cache", "10%", *predictor, *rig.copies(f"{needed_bytes * alone / 2048 / 2**20:.0f}M"))
        speed.append(alone)
        share.append(both["prefill_tok_s"] / alone)
        read.append(both["prefill_read_bytes"] / needed_bytes)
    print(f"Prefill of 2,048 tokens, reading as slow as computing (emulated): {spread(share)} of either alone")
    print(f"  alone {spread(speed, 0)} tok/s; it read {statistics.median(read):.2f} times what it needed")


def census(rig: Rig) -> None:
    """A benchmark starts once the cache is stocked, as a program does that has been idle for a while."""
    assert rig.trace
    heading, requests = traces.requests_of(rig.trace)
    history, later = requests[:HISTORY_REQUESTS], requests[HISTORY_REQUESTS:]
    request_trace = rig.model.path.with_name("request.trace")
    one = replace(rig, trace=request_trace)

    def topic(request: list[str]) -> str:
        return request[0].rpartition("-")[0]

    def misses(size: str, use: str) -> float:
        return float(100 * (1 - one.decode(16, "--cache", size, "--census", use, warm=False)["hit_rate"]))

    for size in ("10%", "40%"):
        found: dict[str, list[float]] = {"no census": [], "a census of mixed topics": [], "one of the same topic": []}
        cold, mixed, alike = found.values()
        for request in later[:6]:
            request_trace.write_text(heading + "".join(request))
            cold.append(misses(size, "cold"))
            for past, results in ((history, mixed), ([r for r in history if topic(r) == topic(request)], alike)):
                traces.import_census(rig.setup.sluice, rig.model, past, expert_count=128, top_k=8)
                results.append(misses(size, "warm"))
        for name, results in found.items():
            print(f"Misses of a request's first 16 tokens at a {size} cache, with {name}: {spread(results, 1)}%")


def sweep(rig: Rig) -> None:
    def series(sizes: str, *flags: object) -> Report:
        workload = ["--routing", rig.trace, *PREDICTOR, "--warmup", 32, "-n", 32, "--cache", "40%", "--time", 600]
        out = ["--sizes", sizes, "--out", rig.model.path.with_name("sweep")]
        found: Report = rig.setup.sluice.report("sweep", rig.model, *workload, *out, *flags)["series"][0]
        return found

    def predicted(curve: Sequence[Report], share: float) -> float:
        low, high = next((a, b) for a, b in zip(curve, curve[1:], strict=False) if b["cache_share"] >= share)
        part = (share - low["cache_share"]) / (high["cache_share"] - low["cache_share"])
        return float(low["decode_tok_s"] + part * (high["decode_tok_s"] - low["decode_tok_s"]))

    for name, flags in ((f"drive at {STEADY_RATE} (emulated)", rig.copies(STEADY_RATE)), ("real drive", [])):
        errors: dict[float, list[float]] = {}
        for _ in range(rig.setup.rounds):
            curve = series("2%,10%,40%", *flags)["predicted"]
            for point in series("5%,20%", *flags)["measured"]:
                share = point["cache_share"]
                errors.setdefault(share, []).append(predicted(curve, share) / point["decode_tok_s"])
        for share, values in errors.items():
            print(f"Sweep's prediction for {share:.0%} from 2, 10 and 40%, {name}: {spread(values)} of the measured")


def ways_to_read(rig: Rig) -> None:
    ways: dict[str, list[Report]] = {}
    state = ["--state-dir", rig.model.path.with_name("probing")]
    for _ in range(rig.setup.rounds):
        survey = json.loads(output_of([rig.setup.sluice.program, "drives", rig.model.path, "--json", *state]))
        for way in [*survey["drives"][0]["ways"], *fio(rig.model)]:
            ways.setdefault(way["io"], []).append(way)
    for name, runs in ways.items():
        rate, cost = spread(column(runs, "bytes_s", 1e-9)), spread(column(runs, "cpu_s_per_gb"), 3)
        print(f"Reading with {name}: {rate} GB/s, {cost} CPU seconds per GB")


SUITES = {s.__name__: s for s in (cache_sizes, prefetch, several_drives, prefill, sweep, ways_to_read, census)}
