"""The clients of load.py: what they ask in each API, and the ways in which they send it, read it or leave."""

import gzip
import json
import random
import socket
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from http.client import HTTPResponse
from typing import Any

from engines import Report

CONTEXT_TOKENS = 1024
KEY = "load"
PATIENCE_S = 120
CHAT, COMPLETIONS, RESPONSES, MESSAGES = ROUTES = [
    f"/v1/{name}" for name in ("chat/completions", "completions", "responses", "messages")
]
PAGES = ["/", "/health", "/status", "/metrics", "/pager", "/slots", "/props", "/v1/models"]
TEXT_FIELDS = {"text", "content", "reasoning_content", "thinking", "delta"}
SCHEMA = {"type": "object", "properties": {"river": {"type": "string"}}, "required": ["river"]}
CHAT_EXTRAS: list[Report] = [
    {},
    {"logprobs": True, "top_logprobs": 3},
    {"response_format": {"type": "json_schema", "json_schema": {"name": "answer", "schema": SCHEMA}}},
]


class Fault(Exception):
    """The server did something wrong."""


def words(chance: random.Random, count: int) -> str:
    return " ".join(chance.choices(["the", "river", "weir", "café", "flows", "42", "past", "a", "mill"], k=count))


SYSTEM_PROMPTS = [words(random.Random(seed), 40) for seed in range(4)]


@dataclass(frozen=True)
class Question:
    """All that a greedy answer depends on."""

    route: str
    system: str
    user: str
    token_count: int
    extra: int

    @staticmethod
    def draw(chance: random.Random) -> "Question":
        """A third are asked again and again, a third share only their start, and a third share nothing."""
        kind = chance.choice(["repeated", "shared", "fresh"])
        if kind == "repeated":
            chance = random.Random(chance.randrange(40))
        system = words(chance, chance.randrange(1, 30)) if kind == "fresh" else chance.choice(SYSTEM_PROMPTS)
        extra = chance.randrange(len(CHAT_EXTRAS))
        return Question(chance.choice(ROUTES), system, words(chance, 6), chance.randrange(6, 14), extra)

    def body(self, **fields: object) -> bytes:
        system, user = {"role": "system", "content": self.system}, {"role": "user", "content": self.user}
        own: dict[str, Report] = {
            CHAT: {"messages": [system, user], **CHAT_EXTRAS[self.extra]},
            COMPLETIONS: {"prompt": f"{self.system}\n{self.user}"},
            RESPONSES: {"instructions": self.system, "input": self.user},
            MESSAGES: {"system": self.system, "messages": [user]},
        }
        limit = {"max_output_tokens" if self.route == RESPONSES else "max_tokens": self.token_count}
        return json.dumps({**own[self.route], **limit, "temperature": 0, "ignore_eos": True, **fields}).encode()


def texts_in(value: Any, name: str = "") -> Iterator[str]:
    if isinstance(value, str) and name in TEXT_FIELDS:
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from texts_in(item, name)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from texts_in(item, key)


def text_of(reply: bytes, streams: bool) -> str:
    """What the model said, in any of the APIs."""
    if not streams:
        parts = [json.loads(reply)]
    else:
        data = [line.removeprefix(b"data: ") for line in reply.splitlines() if line.startswith(b"data: ")]
        if not any(end in data[-1] for end in (b"[DONE]", b'"message_stop"', b'"response.incomplete"')):
            raise Fault(f"A stream ends with {data[-1]!r}")
        parts = [json.loads(datum) for datum in data if datum != b"[DONE]"]
    if any(part.get("error") for part in parts):
        raise Fault(f"An answer failed: {reply[-500:]!r}")
    return "".join(texts_in([part for part in parts if not streams or part.get("type", "delta").endswith("delta")]))


def message(target: str, body: bytes = b"", **headers: object) -> bytes:
    """A header that is None is left out."""
    headers = {"Host": "localhost", "x_api_key": KEY, "Content_Length": len(body), **headers}
    lines = [f"{name.replace('_', '-')}: {value}" for name, value in headers.items() if value is not None]
    return "\r\n".join([f"{target} HTTP/1.1", *lines, "", ""]).encode() + body


BAD_REQUESTS = [
    (HTTPStatus.BAD_REQUEST, message(f"POST {CHAT}", b'{"messages": [')),
    (HTTPStatus.BAD_REQUEST, message(f"POST {MESSAGES}", b'{"max_tokens": 1, "messages": [{"role": 5}]}')),
    (HTTPStatus.BAD_REQUEST, message(f"POST {RESPONSES}", b"[" * 1000)),
    (HTTPStatus.BAD_REQUEST, message(f"POST {CHAT}", Question(CHAT, "", "7" * CONTEXT_TOKENS, 1, 0).body())),
    (HTTPStatus.BAD_REQUEST, message(f"POST {CHAT}", b"plain", Content_Encoding="gzip")),
    (HTTPStatus.BAD_REQUEST, message(f"POST {CHAT}", b"x\r\n", Content_Length=None, Transfer_Encoding="chunked")),
    (HTTPStatus.UNAUTHORIZED, message(f"POST {CHAT}", b"{}", x_api_key="wrong")),
    (HTTPStatus.FORBIDDEN, message("GET /status", Origin="null")),
    (HTTPStatus.NOT_FOUND, message("POST /v1/embeddings", b"{}")),
    (HTTPStatus.METHOD_NOT_ALLOWED, message(f"GET {CHAT}")),
    (HTTPStatus.REQUEST_ENTITY_TOO_LARGE, message(f"POST {CHAT}", Content_Length=1 << 30)),
    (HTTPStatus.UNSUPPORTED_MEDIA_TYPE, message(f"POST {CHAT}", b"{}", Content_Encoding="zstd")),
]


@dataclass
class Client:
    """It keeps its connection between requests, as the SDKs do."""

    port: int
    chance: random.Random
    answers: list[tuple[Question, str]] = field(default_factory=list)
    turned_away_count: int = 0
    wire: socket.socket | None = None

    def connect(self, buffer_bytes: int = 0) -> socket.socket:
        if not self.wire:
            self.wire = socket.socket()
            self.wire.settimeout(PATIENCE_S)
            self.wire.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if buffer_bytes:
                self.wire.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, buffer_bytes)
            self.wire.connect(("127.0.0.1", self.port))
        return self.wire

    def close(self) -> None:
        if self.wire:
            self.wire.close()
        self.wire = None

    def send(self, request: bytes) -> None:
        self.connect().sendall(request)

    def receive(self, pause_s: float = 0) -> tuple[int, bytes]:
        with HTTPResponse(self.connect()) as response:
            response.begin()
            reply = b""
            for _ in range(4 if pause_s else 0):
                time.sleep(pause_s)
                reply += response.read(100)
            reply += response.read()
            if response.will_close:
                self.close()
            return response.status, reply

    def expect(self, request: bytes, expected: HTTPStatus = HTTPStatus.OK) -> bytes:
        self.send(request)
        status, reply = self.receive()
        if status != expected:
            raise Fault(f"{request[:200]!r} got {status} in place of {expected}: {reply[:500]!r}")
        return reply

    def ask(self, send: Callable[[str, bytes], None], pause_s: float = 0, **fields: object) -> None:
        question, streams = Question.draw(self.chance), self.chance.random() < 0.5
        send(f"POST {question.route}", question.body(stream=streams, **fields))
        status, reply = self.receive(pause_s)
        if status == HTTPStatus.SERVICE_UNAVAILABLE and b"queue is full" in reply:
            self.turned_away_count += 1
        elif status == HTTPStatus.OK:
            self.answers.append((question, text_of(reply, streams)))
        else:
            raise Fault(f"{question} got {status}: {reply[:500]!r}")

    def send_whole(self, target: str, body: bytes) -> None:
        self.send(message(target, body))

    def ask_plainly(self) -> None:
        self.ask(self.send_whole)

    def send_slowly(self) -> None:
        def trickle(target: str, body: bytes) -> None:
            request = message(target, body)
            cuts = [0, *sorted(self.chance.sample(range(len(request)), 8)), len(request)]
            for start, end in zip(cuts, cuts[1:], strict=False):
                time.sleep(self.chance.uniform(0, 0.6))
                self.send(request[start:end])

        self.ask(trickle)

    def send_a_large_packed_body(self) -> None:
        def pack(target: str, body: bytes) -> None:
            packed = gzip.compress(body, 1)
            chunks = b"%x\r\n%s\r\n0\r\n\r\n" % (len(packed), packed)
            self.send(
                message(target, chunks, Content_Length=None, Transfer_Encoding="chunked", Content_Encoding="gzip")
            )

        self.ask(pack, padding="x" * self.chance.randrange(100_000))

    def read_slowly(self) -> None:
        """Chunks repeat the model's name, so a long one fills the buffers."""
        self.close()
        self.connect(buffer_bytes=2048)
        self.ask(self.send_whole, pause_s=1, model="m" * 16_000)
        self.close()

    def close_the_sending_side(self) -> None:
        def send_last(target: str, body: bytes) -> None:
            self.send_whole(target, body)
            self.connect().shutdown(socket.SHUT_WR)

        self.ask(send_last)
        self.close()

    def hang_up(self) -> None:
        """With a reset half of the time, as when a process is killed."""
        if self.chance.random() < 0.5:
            self.connect().setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()

    def long_request(self, streams: bool) -> bytes:
        question = Question.draw(self.chance)
        return message(f"POST {question.route}", question.body(stream=streams, max_tokens=40, max_output_tokens=40))

    def leave_while_sending(self) -> None:
        request = self.long_request(streams=True)
        self.send(request[: self.chance.choice([0, request.index(b"{"), self.chance.randrange(len(request))])])
        self.hang_up()

    def leave_while_waiting(self) -> None:
        self.send(self.long_request(streams=self.chance.random() < 0.5))
        time.sleep(self.chance.choice([0, self.chance.expovariate(20)]))
        self.hang_up()

    def leave_while_reading(self) -> None:
        self.send(self.long_request(streams=True))
        with HTTPResponse(self.connect()) as response:
            response.begin()
            response.read(self.chance.randrange(2000))
        self.hang_up()

    def send_a_bad_request(self) -> None:
        status, request = self.chance.choice(BAD_REQUESTS)
        self.expect(request, status)
        self.close()

    def send_what_is_not_http(self) -> None:
        with suppress(ConnectionError):
            self.send(self.chance.choice([self.chance.randbytes(500), message("GET /", Cookie="c" * 40_000)]))
            time.sleep(0.1)
        self.hang_up()

    def look_around(self) -> None:
        self.expect(message(f"GET {self.chance.choice(PAGES)}"))
        body = Question(MESSAGES, "a", words(self.chance, 50), 1, 0).body(content=words(self.chance, 50))
        self.expect(message(f"POST {self.chance.choice(['/tokenize', f'{MESSAGES}/count_tokens'])}", body))


# Each with its weight.
MANNERS: dict[Callable[[Client], None], int] = {
    Client.ask_plainly: 8,
    Client.send_slowly: 2,
    Client.send_a_large_packed_body: 1,
    Client.read_slowly: 2,
    Client.close_the_sending_side: 1,
    Client.leave_while_sending: 2,
    Client.leave_while_waiting: 2,
    Client.leave_while_reading: 2,
    Client.send_a_bad_request: 3,
    Client.send_what_is_not_http: 1,
    Client.look_around: 4,
}
