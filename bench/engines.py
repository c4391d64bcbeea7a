"""Runs sluice and its peers, one at a time, and reduces what they report."""

import ctypes
import json
import os
import shlex
import shutil
import statistics
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol

LAYER_BYTES = 351_500_000  # of Qwen3-30B-A3B in Q4_K

Report = dict[str, Any]


def output_of(command: Sequence[object]) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode != 0:
        sys.exit(f"{shlex.join(words)} ended with status {done.returncode}:\n{done.stderr[-2000:]}")
    return done.stdout


@dataclass(frozen=True)
class Shape:
    """A preset of `synth`, and its types."""

    family: str
    preset: str
    full_layers: int
    full_vocabulary: int
    trunk_type: str = "Q4_K"
    expert_type: str | None = "Q4_K"
    expert_count: int | None = None  # in place of the preset's


QWEN3 = Shape("qwen3moe", "qwen3-30b-a3b", 48, 151936)


class Subject(Protocol):
    """A model's files, and its state folder."""

    @property
    def path(self) -> Path: ...

    @property
    def state(self) -> Path: ...


@dataclass(frozen=True)
class Model:
    path: Path
    shape: Shape
    layers: int
    vocabulary: int

    @property
    def state(self) -> Path:
        return self.path.with_name("state")

    def __str__(self) -> str:
        size = self.path.stat().st_size / 1e9
        experts = f" with {self.shape.expert_type} experts" if self.shape.expert_type else ""
        experts += f", {self.shape.expert_count} in a layer" if self.shape.expert_count else ""
        sizes = f"{self.layers} layers, {self.vocabulary} tokens, {size:.1f} GB"
        return f"synthetic {self.shape.preset} in {self.shape.trunk_type}{experts}, {sizes}"


@dataclass(frozen=True)
class Sluice:
    program: Path
    threads: int
    isa: str = "auto"
    launcher: Sequence[str] = ()
    gpu: str = "off"

    def with_memlock(self, limit_bytes: int) -> "Sluice":
        """Root is not held to the limit unless it gives up a capability."""
        demotion = ["setpriv", "--bounding-set=-ipc_lock"] if os.geteuid() == 0 else []
        return replace(self, launcher=["prlimit", f"--memlock={limit_bytes}", *demotion])

    @contextmanager
    def model(self, folder: Path, layers: int, shard_count: int = 1, shape: Shape = QWEN3) -> Iterator[Model]:
        """Writes a model at the true width, with its vocabulary cut in proportion, and deletes it after."""
        vocabulary = shape.full_vocabulary * min(layers, shape.full_layers) // shape.full_layers // 32 * 32
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder) as scratch:
            path = Path(scratch) / "model.gguf"
            flags = ["--preset", shape.preset, "--layers", layers, "--vocab", vocabulary, "--type", shape.trunk_type]
            flags += ["--expert-type", shape.expert_type] if shape.expert_type else []
            flags += ["--experts", shape.expert_count] if shape.expert_count else []
            output_of([self.program, "synth", shape.family, *flags, "--shards", shard_count, "--out", path])
            yield Model(min(path.parent.glob("*.gguf")), shape, layers, vocabulary)

    def report(self, command: str, model: Subject, *flags: object) -> Report:
        words = [
            *self.launcher,
            self.program,
            command,
            model.path,
            "--json",
            "--gpu",
            self.gpu,
            "-t",
            self.threads,
            *flags,
        ]
        words += ["--isa", self.isa, "--state-dir", model.state]
        report: Report = json.loads(output_of(words))
        return report

    def describe(self, model: Model) -> str:
        return f"{output_of([self.program, '--version']).strip()}; {self.report('plan', model)['backend']}; {model}"


@dataclass(frozen=True)
class Peer:
    """A llama-bench, with any flags of its own."""

    name: str
    command: str

    @staticmethod
    def parse(text: str) -> "Peer":
        name, _, command = text.partition("=")
        if not command:
            raise ValueError(text)
        return Peer(name, command)

    def samples(self, model: Model, threads: int, *flags: object) -> list[float]:
        """Tokens a second in each repetition of the last test."""
        text = output_of([*shlex.split(self.command), "-m", model.path, "-t", threads, "-o", "json", *flags])
        start = text.index("[\n")  # some builds log to standard output
        results, _ = json.JSONDecoder().raw_decode(text[start:])
        return [float(sample) for sample in results[-1]["samples_ts"]]

    def depth_flags(self, depth: int, step_count: int) -> list[object]:
        """llama.cpp and ik_llama.cpp ask in different words for decoding after a prompt."""
        usage = subprocess.run([*shlex.split(self.command), "--help"], capture_output=True, text=True, check=False)
        if "--n-depth" in usage.stdout:
            return ["-p", 0, "-n", step_count, "-d", depth]
        return ["-p", 0, "-n", 0, "-gp", f"{depth},{step_count}"]


def fio(model: Model) -> list[Report]:
    """A second opinion on the drive, in the fields of `sluice drives`; none without fio. Huge pages come from glibc."""
    if not shutil.which("fio"):
        return []
    job = "--name=drive --readonly --direct=1 --ioengine=io_uring --rw=randread --bs=1M --iodepth=16 --runtime=3"
    command = ["env", "GLIBC_TUNABLES=glibc.malloc.hugetlb=1", "fio", *job.split(), "--time_based"]
    result = json.loads(output_of([*command, "--output-format=json", f"--filename={model.path}"]))["jobs"][0]
    rate, cores = result["read"]["bw_bytes"], (result["usr_cpu"] + result["sys_cpu"]) / 100
    return [{"io": "fio", "bytes_s": rate, "cpu_s_per_gb": cores / (rate * 1e-9)}]


def write_peer_tokens(model: Model, step_count: int, repetitions: int) -> Path:
    """Writes the tokens that llama-bench decodes: draws of rand(), one going unused after each repetition."""
    libc = ctypes.CDLL(None)
    libc.srand(1)
    draws = [[libc.rand() % model.vocabulary for _ in range(step_count + 1)] for _ in range(repetitions)]
    path = model.path.with_name("tokens.txt")
    path.write_text(" ".join(str(token) for repetition in draws for token in repetition[:-1]))
    return path


def spread(values: Sequence[float], digits: int = 2) -> str:
    """The median, then the least and the greatest."""
    return f"{statistics.median(values):.{digits}f} ({min(values):.{digits}f}-{max(values):.{digits}f})"


def ratios(ours: Sequence[float], theirs: Sequence[float]) -> list[float]:
    return [a / b for a, b in zip(ours, theirs, strict=True)]


@dataclass(frozen=True)
class Setup:
    sluice: Sluice
    peers: Sequence[Peer]
    rounds: int
    ram_flags: Sequence[str]


def column(reports: Sequence[Report], field: str, scale: float = 1) -> list[float]:
    return [report[field] * scale for report in reports]


def traffic(reports: Sequence[Report]) -> str:
    hit_rate = statistics.median(column(reports, "hit_rate", 100))
    read = statistics.median(column(reports, "read_bytes_per_token", 1e-6))
    return f"hit rate {hit_rate:.1f}%, {read:.0f} MB read per token"
