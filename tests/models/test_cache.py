"""The cache, with real processes and the real download client against a server on loopback."""

import hashlib
import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from safetensors.numpy import save

from contourflow.errors import InputError
from contourflow.models import cache

WEIGHTS = save({"gain": np.arange(500, dtype=np.float32)})
MODEL = cache.Pretrained(
    repository="maker/tiny",
    revision="a" * 40,
    sha256=hashlib.sha256(WEIGHTS).hexdigest(),
    extra="detect",
    folder_setting="detect.weights",
)
USER = f"""
import sys
from contourflow.errors import InputError
from contourflow.models.cache import Pretrained, cached_graphs

def build(weights, directory):
    print("built")
    (directory / "graph").write_text(str(weights["gain"].sum()))

try:
    print((cached_graphs({MODEL!r}, "tiny", build) / "graph").read_text())
except InputError as error:
    sys.exit(str(error))
"""


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append((self.command, self.path))
        self.server.logins.add(self.headers["Authorization"])
        self.send_response(200)
        self.send_header("X-Repo-Commit", MODEL.revision)
        self.send_header("ETag", MODEL.sha256)
        self.send_header("Content-Length", len(self.server.content))
        self.end_headers()

    def do_GET(self):
        if self.server.goes_down and ("GET", self.path) in self.server.requests:
            self.send_error(403)
            return
        self.do_HEAD()
        self.wfile.write(self.server.content[: 100 if self.server.goes_down else None])

    def log_message(self, *_):
        pass


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.content, server.requests, server.goes_down = WEIGHTS, [], False
        server.logins = set()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "model.safetensors").write_bytes(WEIGHTS)
    return tmp_path


def start_user(port, folder):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    environment |= {
        "HF_ENDPOINT": f"http://127.0.0.1:{port}",
        "HF_HOME": str(folder / "hub"),
        "HF_TOKEN": "hf_made_up",
        "NO_PROXY": "127.0.0.1",
    }
    pipe = subprocess.PIPE
    return subprocess.Popen(
        [sys.executable, "-c", USER], env=environment, stdout=pipe, stderr=pipe, text=True
    )


def write_sum(weights, directory):
    (directory / "graph").write_text(str(weights["gain"].sum()))


def test_processes_that_start_together_download_and_build_once(hub, folder):
    users = [start_user(hub.server_port, folder) for _ in range(3)]

    printed = sorted(user.communicate()[0] for user in users)

    assert printed == ["124750.0\n", "124750.0\n", "built\n124750.0\n"]
    assert [method for method, _ in hub.requests].count("GET") == 1
    assert hub.logins == {None}
    # Nothing is asked for but the pinned file.
    assert {path for _, path in hub.requests} == {MODEL.url.removeprefix("https://huggingface.co")}


@pytest.mark.parametrize("content", [WEIGHTS[:-9], WEIGHTS[:-1] + b"x"], ids=["short", "altered"])
def test_a_bad_download_gets_one_line_and_is_not_kept(content, hub, folder):
    hub.content = content
    printed, error = start_user(hub.server_port, folder).communicate()
    assert not printed
    assert error.count("\n") == 1
    assert "cut off or altered" in error

    hub.content = WEIGHTS
    assert start_user(hub.server_port, folder).communicate()[0] == "built\n124750.0\n"


def test_a_connection_that_breaks_gets_one_line(hub, folder):
    hub.goes_down = True

    _, error = start_user(hub.server_port, folder).communicate()

    assert error.startswith("cannot download maker/tiny")
    assert error.count("\n") == 1


def test_no_network_gets_one_line_that_says_what_to_do(folder):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        _, error = start_user(deaf.getsockname()[1], folder).communicate()

    assert error.count("\n") == 1
    assert MODEL.url in error
    assert "detect.weights=FOLDER" in error


def test_a_folder_must_hold_the_right_weights_even_when_graphs_are_cached(folder):
    cache.cached_graphs(MODEL, "tiny", write_sum, folder)

    with pytest.raises(InputError, match="cannot be read"):
        cache.cached_graphs(MODEL, "tiny", write_sum, folder / "elsewhere")
    (folder / "model.safetensors").write_bytes(WEIGHTS[:-1])
    with pytest.raises(InputError, match="is damaged, or is not maker/tiny"):
        cache.cached_graphs(MODEL, "tiny", write_sum, folder)


def test_interrupted_and_damaged_graphs_are_built_again(folder):
    def interrupted(weights, directory):
        (directory / "graph").write_text("12")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cache.cached_graphs(MODEL, "tiny", interrupted, folder)
    graph = cache.cached_graphs(MODEL, "tiny", write_sum, folder) / "graph"
    assert graph.read_text() == "124750.0"

    graph.write_text("12")
    cache.cached_graphs(MODEL, "tiny", write_sum, folder)
    assert graph.read_text() == "124750.0"


def test_a_missing_extra_is_named(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "safetensors", None)

    with pytest.raises(InputError, match=r"pip install '\.\[detect\]'"):
        cache.cached_graphs(MODEL, "tiny", write_sum, folder)


def test_a_cache_that_cannot_be_written_is_named(folder):
    (folder / "cache").write_text("a file in the way")

    with pytest.raises(InputError, match=r"cannot store maker/tiny in .*cache"):
        cache.cached_graphs(MODEL, "tiny", write_sum, folder)
