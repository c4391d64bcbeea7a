"""Measures a server from outside: concurrent requests, a saved prefix after a restart, and /health throughout."""

import argparse
import http.client
import json
import os
import random
import re
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from engines import LAYER_BYTES, Model, Report, Sluice, output_of, ratios, spread

REQUEST_COUNT = 4
HEALTH_PERIOD_S = 0.1


@dataclass
class Server:
    host: str
    port: int

    def call(self, path: str, body: Report | None = None) -> tuple[int, Report]:
        connection = http.client.HTTPConnection(self.host, self.port)
        try:
            text = json.dumps(body) if body else None
            connection.request("POST" if body else "GET", path, text, {"Content-Type": "application/json"})
            response = connection.getresponse()
            return response.status, json.load(response)
        finally:
            connection.close()

    def complete(self, prompt: Sequence[int], token_count: int) -> Report:
        """A random model's greedy output may loop, and would then need few experts: so it samples, and hot."""
        sampling = {"temperature": 2, "top_k": 0, "top_p": 1, "min_p": 0, "seed": prompt[0]}
        body = {"prompt": prompt, "max_tokens": token_count, "ignore_eos": True, **sampling}
        status, reply = self.call("/v1/completions", body)
        if status != http.HTTPStatus.OK or reply["usage"]["completion_tokens"] != token_count:
            sys.exit(f"The server did not give {token_count} tokens: {status} {reply}")
        return reply

    def await_cache(self) -> None:
        """Until idle time has stocked it."""
        before = None
        while before != (now := self.call("/status")[1]["tiers"]):
            before = now
            time.sleep(2)


@dataclass
class Bench:
    sluice: Sluice
    model: Model
    rounds: int
    flags: Sequence[str]
    health_ms: list[float] = field(default_factory=list)
    texts: random.Random = field(default_factory=lambda: random.Random(1))

    def prompt(self, token_count: int) -> list[int]:
        return [self.texts.randrange(self.model.vocabulary) for _ in range(token_count)]

    def watch_health(self, server: Server, ready: threading.Event, done: threading.Event) -> None:
        try:
            while not done.is_set():
                start = time.monotonic()
                status, _ = server.call("/health")
                self.health_ms.append((time.monotonic() - start) * 1e3)
                if status == http.HTTPStatus.OK:
                    ready.set()
                done.wait(HEALTH_PERIOD_S if ready.is_set() else HEALTH_PERIOD_S / 10)
        finally:
            ready.set()

    @contextmanager
    def serve(self, state: str, *flags: object) -> Iterator[Server]:
        """Yields as soon as the server is ready, and ends it with SIGTERM."""
        words = [self.sluice.program, "serve", self.model.path, "--port", 0, "--gpu", "off", "-t", self.sluice.threads]
        words += ["--state-dir", state, "--parallel", REQUEST_COUNT, *self.flags, *flags]
        log = Path(state) / "log"
        ready, done = threading.Event(), threading.Event()
        with log.open("w") as sink, subprocess.Popen([*map(str, words)], stdout=sink, stderr=sink) as process:
            try:
                while not (found := re.search(r"Listening on http://(\S+):(\d+)\D", log.read_text(errors="replace"))):
                    if process.poll() is not None:
                        sys.exit(f"The server ended with status {process.returncode}:\n{log.read_text()}")
                    time.sleep(0.005)
                server = Server(found[1], int(found[2]))
                with ThreadPoolExecutor(1) as pool:
                    watching = pool.submit(self.watch_health, server, ready, done)
                    try:
                        ready.wait()
                        yield server
                    finally:
                        done.set()
                    watching.result()
            finally:
                process.terminate()

    def state_folder(self) -> TemporaryDirectory[str]:
        return TemporaryDirectory(dir=self.model.path.parent)


def answer_all(server: Server, prompts: Sequence[Sequence[int]], tokens: int, at_once: int) -> tuple[float, list[str]]:
    """The tokens a second in all, and the texts."""
    start = time.monotonic()
    with ThreadPoolExecutor(at_once) as pool:
        replies = list(pool.map(lambda prompt: server.complete(prompt, tokens), prompts))
    return len(prompts) * tokens / (time.monotonic() - start), [reply["choices"][0]["text"] for reply in replies]


def concurrency(bench: Bench, cache: str, token_count: int) -> None:
    """The same requests one after another and at once, with either first in turn. A prompt is one token, so that
    neither side finds anything computed."""
    speeds: dict[int, list[float]] = {1: [], REQUEST_COUNT: []}
    with bench.state_folder() as state, bench.serve(state, "--cache", cache, "--prefix-disk", 0) as server:
        server.complete(bench.prompt(1), token_count)
        server.await_cache()
        for round_number in range(bench.rounds):
            prompts = [bench.prompt(1) for _ in range(REQUEST_COUNT)]
            texts = {}
            for at_once in sorted(speeds, reverse=round_number % 2 == 1):
                speed, texts[at_once] = answer_all(server, prompts, token_count, at_once)
                speeds[at_once].append(speed)
            if texts[1] != texts[REQUEST_COUNT]:
                sys.exit(f"At --cache {cache}, requests got other text together than alone.")
    alone, together = speeds.values()
    print(f"At --cache {cache}: one request {spread(alone)} tok/s; {REQUEST_COUNT} at once {spread(together)} tok/s")
    print(f"  {spread(ratios(together, alone))} times one, each with the text that it gets alone")


def saved_prefix(bench: Bench, token_count: int) -> None:
    prompt = bench.prompt(token_count)
    waits = []
    with bench.state_folder() as state:
        with bench.serve(state) as server:
            start = time.monotonic()
            expected = server.complete(prompt, 1)["choices"][0]["text"]
            print(f"Prefill of {token_count} tokens: {time.monotonic() - start:.1f} s")
        for _ in range(bench.rounds):
            forget_cached_files(Path(state))
            with bench.serve(state) as server:
                start = time.monotonic()
                reply = server.complete(prompt, 1)
                waits.append(time.monotonic() - start)
            if reply["choices"][0]["text"] != expected:
                sys.exit("The saved prefix gave another token.")
    cached = reply["usage"]["prompt_tokens_details"]["cached_tokens"]
    print(f"  after a restart, from ready to the first token: {spread(waits)} s, with {cached} tokens cached")


def forget_cached_files(folder: Path) -> None:
    """So that they come from the drive, as after a reboot."""
    for path in folder.rglob("*"):
        if path.is_file():
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sluice", type=Path, required=True)
    parser.add_argument("--folder", type=Path, required=True, help="where the model is written: the drive to measure")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--layers", type=int, default=round(5.6e9 / LAYER_BYTES))
    parser.add_argument("--tokens", type=int, default=128, help="in each answer")
    parser.add_argument("--prefix", type=int, default=8000, help="tokens in the saved prefix")
    parser.add_argument("--ram", help="sluice's --ram")
    options = parser.parse_args()

    sluice = Sluice(options.sluice, options.threads)
    with sluice.model(options.folder, options.layers) as model:
        print(f"{output_of([sluice.program, '--version']).strip()}; {sluice.report('plan', model)['backend']}; {model}")
        bench = Bench(sluice, model, options.rounds, ["--ram", options.ram] if options.ram else [])
        for cache in ("100%", "10%"):
            concurrency(bench, cache, options.tokens)
        saved_prefix(bench, options.prefix)
        print(f"/health, {len(bench.health_ms)} times from each start on: {spread(bench.health_ms, 1)} ms")


if __name__ == "__main__":
    main()
