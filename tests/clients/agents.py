"""Usage: agents.py PROGRAM SECONDS

Claude Code and Codex, set up as `serve --print-agents` says, each wait out a prefill of SECONDS, read a file with a
tool and answer a second prompt. `make test-agents` runs this in a network namespace that has only loopback."""

import concurrent.futures
import fcntl
import pathlib
import re
import shlex
import socket
import struct
import subprocess
import sys
import tempfile

import claude_agent_sdk
import codex_cli_bin
import rig
from rig import call, script, think

NOTE = "The heron stands still."
ANSWERS = think("Read it.") + "First answer.", think("Again.") + "Second answer."
LEAST_REUSE = 0.95
LOG_LINE = r" in ([\d.]+) s; prompt (\d+) tokens, (\d+) cached"


def raise_loopback():
    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == [], "use make"
    set_flags, up = 0x8914, 1
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up))


def claude_code(setup, home, environment):
    environment |= (word.split("=", 1) for word in shlex.split(setup.replace("$SLUICE_API_KEY", rig.KEY))[1::2])
    environment |= {"DISABLE_TELEMETRY": "1", "DISABLE_AUTOUPDATER": "1", "DISABLE_ERROR_REPORTING": "1"}
    program = [pathlib.Path(claude_agent_sdk.__file__).parent / "_bundled/claude", "-p"]
    reading = think("I need the note.") + call("Read", file_path=str(home / "project/note.txt"))
    return [*program, script(reading, *ANSWERS)], [*program, "--continue", "And again."]


def codex(setup, home, environment):
    quiet = "check_for_update_on_startup = false\nanalytics.enabled = false\nfeedback.enabled = false\n"
    (home / ".codex").mkdir()
    (home / ".codex/config.toml").write_text(quiet + setup)
    program = [codex_cli_bin.bundled_codex_path(), "exec", "--skip-git-repo-check"]
    reading = think("I need the note.") + call("exec_command", cmd="cat note.txt")
    return [*program, script(reading, *ANSWERS)], [*program, "resume", "--last", "And again."]


AGENTS = {"Claude Code": claude_code, "Codex": codex}


def converse(name, program, model, folder, prefill_s):
    """Returns each request's prompt tokens, cached tokens and seconds."""
    home, log = folder / "home", folder / "log"
    (home / "project").mkdir(parents=True)
    (home / "project/note.txt").write_text(NOTE)
    flags = "--print-agents", "--log-requests", folder / "requests", "--ram", "1G"
    with rig.serve(program, model, folder, *flags, prefill_s=prefill_s):
        setup = re.search(rf"^# {name}: .*?\n(.*?\n)\n", log.read_text(), re.S | re.M)[1]
        environment = {"HOME": str(home), "TMPDIR": str(folder), "PATH": "/usr/bin:/bin", "SLUICE_API_KEY": rig.KEY}
        for command, answer in zip(AGENTS[name](setup, home, environment), ("First", "Second"), strict=True):
            done = subprocess.run(
                command, cwd=home / "project", env=environment, input="", capture_output=True, text=True, timeout=3600
            )
            assert done.returncode == 0 and f"{answer} answer." in done.stdout, (done, log.read_text()[-3000:])
    assert any(NOTE.encode() in kept.read_bytes() for kept in (folder / "requests").rglob("*") if kept.is_file())
    requests = [(int(p), int(c), float(s)) for s, p, c in re.findall(LOG_LINE, log.read_text())]
    assert len(requests) == 3, f"{name} was to send three requests, and none twice:\n{log.read_text()[-3000:]}"
    assert all(cached > LEAST_REUSE * prompt for prompt, cached, _ in requests[1:]), requests
    return requests


def check(name, program, model, folder, seconds):
    requests = converse(name, program, model, folder, seconds)
    assert requests[0][2] >= seconds, requests
    lines = [f"  {p} tokens, {c / p:.2%} reused, {s:.0f} s" for p, c, s in requests]
    print(f"{name} finished two turns:", *lines, sep="\n", flush=True)


def main():
    program, seconds = sys.argv[1], int(sys.argv[2])
    raise_loopback()
    builds = pathlib.Path(program).resolve().parent
    with tempfile.TemporaryDirectory(dir=builds) as name, concurrent.futures.ThreadPoolExecutor() as pool:
        top = pathlib.Path(name)
        model = rig.synth(program, top, "--layers", "1", "--vocab", "20000", "--ctx", "131072")
        runs = [pool.submit(check, agent, program, model, top / way.__name__, seconds) for agent, way in AGENTS.items()]
        for run in runs:
            run.result()


if __name__ == "__main__":
    main()
