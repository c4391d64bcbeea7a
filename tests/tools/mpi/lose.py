"""Usage: lose.py SIGNAL RANK COMMAND... Asks the cluster that writes ./log, signals a rank, and asks again. Once the
job has ended, the command's server must give the first answer from the saved prefix."""

import json
import os
import re
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def await_true(condition):
    deadline = time.monotonic() + 100
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


def address_in(log):
    await_true(lambda: log.exists() and "Ready after" in log.read_text())
    return re.search(r"Listening on (http://[0-9.:]+)", log.read_text())[1]


def ask(address, prompt):
    body = json.dumps({"prompt": prompt, "max_tokens": 8, "temperature": 0}).encode()
    request = urllib.request.Request(f"{address}/v1/completions", body, {"Content-Type": "application/json"})
    return json.load(OPENER.open(request, timeout=100))


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0] == "Z"
    except OSError:
        return True


name, rank, *command = sys.argv[1:]
address = address_in(Path("log"))
prompt = " ".join(map(str, range(70)))
first = ask(address, prompt)
ranks = json.load(OPENER.open(f"{address}/status"))["ranks"]
assert [each["rank"] for each in ranks] == [0, 1] and all(each["read_bytes"] > 0 for each in ranks), ranks
await_true(lambda: len(list(Path("state/prefixes").glob("*.prefix"))) >= 2)

pids = [int(Path(f"pid.{number}").read_text()) for number in range(2)]
os.kill(pids[int(rank)], signal.Signals[f"SIG{name}"])
try:
    sys.exit(f"There was an answer without rank {rank}: {ask(address, 'Something else')}")
except urllib.error.HTTPError as error:
    assert error.code >= 500
except OSError:
    pass
await_true(lambda: all(map(has_ended, pids)))

with open("again", "w") as log, subprocess.Popen(command, stderr=log) as server:
    try:
        again = ask(address_in(Path("again")), prompt)
    finally:
        server.terminate()
assert again["choices"] == first["choices"] and again["usage"]["prompt_tokens_details"]["cached_tokens"] >= 128, again
