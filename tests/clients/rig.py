"""A server on a loopback port with a random model, and the scripts that scripted.c has it follow."""

import contextlib
import json
import os
import re
import subprocess
import time
import urllib.request

KEY = "made-up-key"
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def script(*replies):
    """Text for a user's message that makes the model give these replies, one in each turn."""
    return "script:" + ",".join((r if isinstance(r, bytes) else r.encode()).hex() for r in replies) + ";"


def think(text):
    return f"<think>\n{text}\n</think>\n\n"


def call(name, /, **arguments):
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments}, ensure_ascii=False)}\n</tool_call>"


def synth(program, folder, *flags):
    model = folder / "model.gguf"
    subprocess.run([program, "synth", "qwen3moe", "--out", model, *flags], check=True, capture_output=True)
    return model


def wait_for(condition, process, log):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert process.poll() is None and time.monotonic() < deadline, log.read_text(errors="replace")
        time.sleep(0.05)
    return result


def is_healthy(url):
    with contextlib.suppress(OSError), DIRECT.open(url + "/health"):
        return True
    return False


@contextlib.contextmanager
def serve(program, model, folder, *flags, prefill_s=None, awaits_loading=True):
    """Yields the server's address. What it prints goes to `folder`/log. It must exit cleanly, so without leaks."""
    log = folder / "log"
    environment = {name: value for name, value in os.environ.items() if not name.startswith("LLAMA_")}
    if prefill_s:
        environment["SCRIPTED_PREFILL_S"] = str(prefill_s)
    command = [
        program,
        "serve",
        model,
        *([] if "--port" in flags else ["--port", "0"]),
        "--api-key",
        KEY,
        "--gpu",
        "off",
        "--threads",
        "1",
    ]
    with log.open("w") as output:
        process = subprocess.Popen(
            [*command, "--state-dir", folder / "state", *flags], stdout=output, stderr=output, env=environment
        )
    try:
        url = wait_for(lambda: re.search(r"Listening on (http://[\d.]+:\d+)", log.read_text()), process, log)[1]
        wait_for(lambda: not awaits_loading or is_healthy(url), process, log)
        yield url
    finally:
        process.terminate()
        try:
            process.wait(60)
        finally:
            process.kill()
    assert process.returncode == 0, log.read_text(errors="replace")[-8000:]
