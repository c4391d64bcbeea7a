"""A stand-in for Hugging Face on two loopback ports: a hub, and the file server that it redirects to.

Usage: mock_hub.py FOLDER. It prints the hub's port, and exits when its input closes. In FOLDER:

    files/      the repository acme/model
    listing     if there, served in place of the list of those files
    gated       if there, the token that files need
    mishaps     words, one of which is used up by each request for a file's bytes (see serve_bytes)
    refusals    HTTP codes, one of which is used up by each request for a page of the listing
    no-ranges   if there, every range is ignored
    crowd       if there, a number: requests for bytes are answered only once that many have waited together
    requests    written here: a line for each request
    sent        written here: a line with the size of each piece of a file that is about to be sent
"""

import hashlib
import json
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

FOLDER = Path(sys.argv[1])
FILES = FOLDER / "files"
TREE = "/api/models/acme/model/tree/main"
RESOLVE = "/acme/model/resolve/main/"
PAGE_ENTRIES = 3
CUT_BYTES = 1000
PIECE_BYTES = 65536
LOCK = threading.Condition()
waiters = []


def describe(path):
    entry = {"type": "directory", "path": str(path.relative_to(FILES)), "size": 0}
    if path.is_file():
        data = path.read_bytes()
        entry.update(type="file", size=len(data), oid=hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest())
        if path.suffix in (".gguf", ".safetensors"):
            entry.update(oid="0" * 40, lfs={"oid": hashlib.sha256(data).hexdigest(), "size": len(data)})
    return entry


def setting(name):
    return (FOLDER / name).read_text() if (FOLDER / name).exists() else ""


def next_word(name):
    with LOCK:
        first, _, rest = setting(name).partition(" ")
        (FOLDER / name).write_text(rest)
    return first


def join_crowd(waiter):
    with LOCK:
        waiters.append(waiter)
        LOCK.notify_all()
        return LOCK.wait_for(lambda: len(waiters) >= int(setting("crowd") or 0), timeout=30)


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, code, body=b"", headers=None):
        self.send_response(code)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def send_file(self, body):
        # With a small buffer, little is counted that the client never takes.
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2 * PIECE_BYTES)
        with (FOLDER / "sent").open("a", buffering=1) as log:
            for start in range(0, len(body), PIECE_BYTES):
                piece = body[start : start + PIECE_BYTES]
                log.write(f"{len(piece)}\n")
                self.wfile.write(piece)

    def do_GET(self):
        url = urlsplit(self.path)
        token = self.headers.get("Authorization", "none").removeprefix("Bearer ")
        role = "proxy" if url.netloc else "hub" if self.server is hub else "store"
        with (FOLDER / "requests").open("a") as log:
            print(role, f"token={token}", unquote(url.path), self.headers.get("Range", "all"), file=log)
        if url.path == TREE:
            self.serve_listing(int(parse_qs(url.query).get("cursor", ["0"])[0]))
        elif url.path.startswith("/bytes/"):
            self.serve_bytes((FILES / unquote(url.path.removeprefix("/bytes/"))).read_bytes())
        elif not url.path.startswith(RESOLVE):
            self.answer(404)
        elif setting("gated") not in ("", token):
            self.answer(401 if token == "none" else 403)
        else:
            self.answer(302, b"Found", {"Location": f"{address(store)}/bytes/{url.path.removeprefix(RESOLVE)}"})

    def serve_listing(self, start):
        if refusal := next_word("refusals"):
            return self.answer(int(refusal))
        if setting("listing"):
            return self.answer(200, setting("listing").encode())
        paths = sorted(FILES.rglob("*"))
        end = start + PAGE_ENTRIES
        # Like some mirrors, it sends the third page to another host.
        link = f'<{address(store if end == 2 * PAGE_ENTRIES else hub)}{TREE}?cursor={end}>; rel="next"'
        body = json.dumps([describe(path) for path in paths[start:end]]).encode()
        self.answer(200, body, {"Link": link} if end < len(paths) else {})

    def serve_bytes(self, data):
        mishap = next_word("mishaps") if join_crowd(self) else "400"
        if mishap.isdigit():
            return self.answer(int(mishap), b"<html>Trouble</html>")
        if mishap == "login-page":
            return self.answer(200, b"<html>Log in</html>")
        heeded = "Range" in self.headers and mishap != "ignore-range" and not setting("no-ranges")
        first, last = self.headers["Range"].removeprefix("bytes=").split("-") if heeded else (0, "")
        start = int(first)
        body = data[start : int(last) + 1 if last else None]
        headers = {"Content-Length": len(body)}
        if heeded:
            headers["Content-Range"] = f"bytes {start}-{start + len(body) - 1}/{len(data)}"
        if mishap == "corrupt":
            body = body[:-1] + bytes([body[-1] ^ 1])
        self.answer(206 if heeded else 200, b"", headers)
        self.send_file(body[:CUT_BYTES] if mishap in ("cut", "stall") else body)
        if mishap == "stall":
            self.rfile.read()


class Server(ThreadingHTTPServer):
    request_queue_size = 64

    def handle_error(self, request, client_address):
        if not isinstance(sys.exc_info()[1], ConnectionError):
            super().handle_error(request, client_address)


def address(server):
    return f"http://127.0.0.1:{server.server_port}"


hub, store = (Server(("127.0.0.1", 0), Handler) for _ in range(2))
for each in (hub, store):
    threading.Thread(target=each.serve_forever, daemon=True).start()
print(hub.server_port, flush=True)
sys.stdin.read()
