"""The server and the SDKs' clients, which check every reply against their own types; and a report in TAP."""

import contextlib
import os

import anthropic
import openai
import pytest
import rig


def pytest_addoption(parser):
    parser.addoption("--program", help="sluice, linked with scripted.c")
    parser.addoption("--tap", help="the file for a line on each test")


def pytest_terminal_summary(terminalreporter, config):
    with open(config.getoption("tap") or os.devnull, "w") as tap:
        for outcome, word in (("passed", "ok"), ("failed", "not ok"), ("error", "not ok")):
            tap.writelines(f"{word} - {report.nodeid}\n" for report in terminalreporter.stats.get(outcome, []))
        for report in terminalreporter.stats.get("skipped", []):
            tap.write(f"ok - {report.nodeid} # SKIP {report.longrepr[2].removeprefix('Skipped: ')}\n")


class Clients:
    def __init__(self, url, key=rig.KEY):
        self.url = url
        settings = {"api_key": key, "max_retries": 0, "timeout": 120, "_strict_response_validation": True}
        self.openai = openai.OpenAI(
            base_url=url + "/v1", http_client=openai.DefaultHttpxClient(trust_env=False), **settings
        )
        self.anthropic = anthropic.Anthropic(
            base_url=url, http_client=anthropic.DefaultHttpxClient(trust_env=False), **settings
        )


@pytest.fixture(scope="session")
def model(request, tmp_path_factory):
    program = request.config.getoption("program")
    return rig.synth(program, tmp_path_factory.mktemp("model"), "--layers", "2", "--ctx", "4096")


@pytest.fixture(scope="session")
def start(request, tmp_path_factory, model):
    """Starts a server with further flags, for a `with` block."""
    program = request.config.getoption("program")

    @contextlib.contextmanager
    def started(*flags, **settings):
        with rig.serve(program, model, tmp_path_factory.mktemp("server"), *flags, **settings) as url:
            yield Clients(url)

    return started


@pytest.fixture(scope="session")
def clients(start):
    with start() as started:
        yield started
