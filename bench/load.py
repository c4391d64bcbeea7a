"""Keeps a server under mixed load, and fails if it grows, or answers otherwise than an idle one."""

import argparse
import json
import os
import random
import re
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

from engines import Report, output_of
from load_clients import CONTEXT_TOKENS, KEY, MANNERS, PATIENCE_S, Client, Fault, Question, message, text_of

CLIENT_COUNT = 64
RUSH_PERIOD_S = 30
COMPARED_LIMIT = 500  # questions that the idle server is asked
MIB = 1 << 20
GROWTH_LIMIT_BYTES = 2 * MIB
# Small enough that experts, prefixes and requests all compete for room.
TIGHT = ["--cache", "25%", "--prefix-ram", "2M", "--prefix-disk", "8M", "--queue", "24", "--batch", "128"]


@dataclass(frozen=True)
class Usage:
    rss_bytes: int
    peak_rss_bytes: int
    descriptor_count: int
    thread_count: int


@dataclass(frozen=True)
class Server:
    pid: int
    port: int

    def usage(self) -> Usage:
        """The kernel's own workers for io_uring come and go, and are not counted."""
        folder = Path(f"/proc/{self.pid}")
        sizes = dict(re.findall(r"(Vm\w+):\s+(\d+) kB", (folder / "status").read_text()))
        thread_count = sum(not name_of(task).startswith("iou-") for task in (folder / "task").iterdir())
        return Usage(int(sizes["VmRSS"]) << 10, int(sizes["VmHWM"]) << 10, len(os.listdir(folder / "fd")), thread_count)

    def client(self) -> closing[Client]:
        return closing(Client(self.port, random.Random(0)))

    def status(self) -> Report:
        with self.client() as client:
            status: Report = json.loads(client.expect(message("GET /status")))
            return status

    def usage_at_rest(self) -> Usage:
        """Once no request is left, and the counts have stood still for a second."""
        before = None
        for _ in range(PATIENCE_S):
            status = self.status()
            time.sleep(1)
            usage = self.usage()
            held = (
                status["requests"] or status["body_bytes"] or status["queue"]["running"] or status["queue"]["waiting"]
            )
            if status["status"] == "ok" and not held and before == (usage.descriptor_count, usage.thread_count):
                return usage
            before = usage.descriptor_count, usage.thread_count
        raise Fault(f"The server does not come to rest: {status}")


def name_of(task: Path) -> str:
    try:
        return (task / "comm").read_text()
    except OSError:  # it has just ended
        return ""


@contextmanager
def serve(command: Sequence[object], state: Path) -> Iterator[Server]:
    """Under a sanitizer, a race or a leak shows in the exit status."""
    log = state.with_suffix(".log")
    words = [*map(str, command), "--state-dir", str(state)]
    with log.open("w") as sink, subprocess.Popen(words, stdout=sink, stderr=sink) as process:
        try:
            while not (found := re.search(r"Listening on http://\S+:(\d+)\n", log.read_text(errors="replace"))):
                if process.poll() is not None:
                    raise Fault("The server did not start.")
                time.sleep(0.05)
            yield Server(process.pid, int(found[1]))
            process.terminate()
            if process.wait(PATIENCE_S) != 0:
                raise Fault(f"The server ended with status {process.returncode}.")
        except BaseException:
            process.kill()
            lines = log.read_text(errors="replace").splitlines()
            print(*[line for line in lines[:-20] if not line.startswith("sluice: ")], *lines[-20:], sep="\n")
            raise


@dataclass
class Load:
    pause_s: float
    samples: list[Usage] = field(default_factory=list)
    manners: list[str] = field(default_factory=list)
    is_over: Event = field(default_factory=Event)

    def visit(self, client: Client) -> None:
        """All pauses end together now and then, which fills the queue."""
        with closing(client):
            while True:
                until_rush_s = RUSH_PERIOD_S - time.monotonic() % RUSH_PERIOD_S
                if self.is_over.wait(min(client.chance.expovariate(1 / self.pause_s), until_rush_s)):
                    return
                (manner,) = client.chance.choices(list(MANNERS), list(MANNERS.values()))
                manner(client)
                self.manners.append(manner.__name__.replace("_", " "))

    def run(self, server: Server, clients: Sequence[Client], seconds: float) -> None:
        end = time.monotonic() + seconds
        with ThreadPoolExecutor(len(clients)) as pool:
            visits = [pool.submit(self.visit, client) for client in clients]
            try:
                while time.monotonic() < end and not wait(visits, 1, FIRST_EXCEPTION).done:
                    self.samples.append(server.usage())
            finally:
                self.is_over.set()
        for visit in visits:
            visit.result()


def check(holds: bool, text: str) -> bool:
    print(f"{'ok    ' if holds else 'FAILED'} {text}")
    return holds


def check_counts(before: Usage, samples: Sequence[Usage], after: Usage) -> Iterator[bool]:
    """A connection may outlast its client for a moment, so there can be more of them than clients."""
    for name, count in (("descriptors", "descriptor_count"), ("threads", "thread_count")):
        first, *during, last = (getattr(usage, count) for usage in (before, *samples, after))
        holds = last == first and max(during) <= first + 2 * CLIENT_COUNT
        yield check(holds, f"{name}: {first} before, at most {max(during)}, {last} after")


def check_memory(samples: Sequence[Usage], after: Usage, ram_bytes: int) -> Iterator[bool]:
    """The first quarter fills the caches."""
    size = len(samples) // 4
    quarters = [statistics.median(usage.rss_bytes for usage in samples[i * size :][:size]) for i in range(4)]
    medians = ", ".join(f"{rss_bytes / MIB:.1f}" for rss_bytes in quarters)
    yield check(quarters[3] - quarters[1] <= GROWTH_LIMIT_BYTES, f"median RSS in each quarter: {medians} MiB")
    yield check(
        after.peak_rss_bytes <= ram_bytes, f"peak RSS: {after.peak_rss_bytes / MIB:.1f} of {ram_bytes // MIB} MiB"
    )


def check_answers(idle: Server, answers: Sequence[tuple[Question, str]]) -> Iterator[bool]:
    """The idle server gets the questions that were repeated, and a sample of the rest."""
    shuffled = random.Random(0).sample(answers, len(answers))
    questions = [question for question, _ in Counter(question for question, _ in shuffled).most_common(COMPARED_LIMIT)]
    with idle.client() as client:
        expected = {q: text_of(client.expect(message(f"POST {q.route}", q.body())), streams=False) for q in questions}
    compared = [(question, text) for question, text in answers if question in expected]
    wrong = [(question, text) for question, text in compared if text != expected[question]]
    for question, text in wrong[:3]:
        print(f"{question}\n  under load: {text!r}\n  when idle:  {expected[question]!r}")
    yield check(not wrong, f"{len(compared)} answers compared with an idle server's: {len(wrong)} differ")
    distinct_count = len(set(expected.values()))
    yield check(distinct_count > len(expected) / 4, f"their {len(expected)} questions have {distinct_count} answers")


def checks(options: argparse.Namespace, folder: Path) -> Iterator[bool]:
    model = folder / "model.gguf"
    output_of([options.sluice, "synth", "qwen3moe", "--type", "Q4_K", "--out", model])
    command = [options.sluice, "serve", model, "--port", 0, "--gpu", "off", "-t", options.threads, "--api-key", KEY]
    command += ["--ctx", CONTEXT_TOKENS, "--ram", f"{options.ram_mib}M"]
    load = Load(options.pause)
    with serve([*command, *TIGHT], folder / "loaded") as server:
        clients = [Client(server.port, random.Random(f"{options.seed} {i}")) for i in range(CLIENT_COUNT)]
        before = server.usage_at_rest()
        load.run(server, clients, 60 * options.minutes)
        after = server.usage_at_rest()

    answers = [answer for client in clients for answer in client.answers]
    print(
        f"{CLIENT_COUNT} clients for {options.minutes:g} min, {len(load.manners)} visits: {len(answers)} answered, ",
        end="",
    )
    print(f"{sum(client.turned_away_count for client in clients)} found the queue full")
    manners = Counter(load.manners)
    yield check(len(manners) == len(MANNERS), ", ".join(f"{name} {count}" for name, count in manners.most_common()))
    yield from check_counts(before, load.samples, after)
    if options.sanitized:
        print("skipped RSS, most of which is the sanitizer's")
    else:
        yield from check_memory(load.samples, after, options.ram_mib * MIB)
    with serve([*command, "--prefix-disk", 0, "--spec", "off"], folder / "idle") as idle:
        yield from check_answers(idle, answers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sluice", type=os.path.abspath, required=True)
    parser.add_argument("--folder", type=Path, required=True, help="where a tiny model and its state are written")
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--pause", type=float, default=4, help="a client's mean seconds between requests")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--ram-mib", type=int, default=128)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--sanitized", action="store_true", help="the program is built with a sanitizer")
    options = parser.parse_args()
    if options.minutes < 0.25:
        parser.error("--minutes must be 0.25 or more")

    options.folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=options.folder) as folder:
        results = list(checks(options, Path(folder)))
    print(f"Processor time: {sum(os.times()[2:4]):.0f} s for the servers, {sum(os.times()[:2]):.0f} s for the clients")
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
