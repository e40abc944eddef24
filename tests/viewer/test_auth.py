"""Who gets in. The view node runs alone here, since it needs no graph to turn somebody away."""

import os
import re
import signal
import socket
import subprocess
import sys
import threading
from functools import partial
from http.client import HTTPConnection
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import psutil
import pytest
from playwright.sync_api import expect

from contourflow.errors import InputError
from contourflow.viewer.service import TOKEN_VARIABLE, ViewerOptions, check
from tests.support.browser import page_address
from tests.support.hosts import two_hosts
from tests.support.launch import CONTOURFLOW, refusal, running, write_launch
from tests.support.processes import Running, until

TOKEN = "correct horse+battery"
FILES = ["/download?kind=masks", "/snapshot?path=snapshots/00001-1.jpg"]
UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
}
TRY_SOCKET = """(url) => new Promise((tell) => {
  const socket = new WebSocket(url);
  socket.onopen = () => socket.send(JSON.stringify({ ask: "status" }));
  [socket.onmessage, socket.onclose] = [() => tell("heard"), () => tell("shut")];
})"""
STATUS_OF = """import http.client, sys
connection = http.client.HTTPConnection(sys.argv[1], timeout=30)
connection.request("GET", sys.argv[2])
print(connection.getresponse().status)"""


def view_node(folder, env=None, **view):
    launch = write_launch(folder, {"main": {"source": f"zmq+ipc://{folder}/f"}}, view=view)
    return Running(folder / "out", "node", "view", launch, env=env)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    with view_node(tmp_path_factory.mktemp("plain"), port=0) as run:
        yield run


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    environment = os.environ | {TOKEN_VARIABLE: TOKEN}
    with view_node(tmp_path_factory.mktemp("guarded"), environment, port=0) as run:
        yield run


def status_of(run, path, **headers):
    connection = HTTPConnection(urlsplit(page_address(run)).netloc)
    connection.request("GET", path, headers=headers | (UPGRADE if "socket" in path else {}))
    with connection.getresponse() as response:
        return response.status


def test_it_listens_on_loopback_alone(plain):
    assert status_of(plain, "/") == 200
    sockets = psutil.Process(plain.popen.pid).net_connections()
    assert [each.laddr.ip for each in sockets if each.status == "LISTEN"] == ["127.0.0.1"]


@pytest.mark.parametrize("host", ["localhost:9000", "127.0.0.1", "[::1]:9000"])
def test_its_own_names_get_in_through_a_tunnel_too(plain, host):
    assert status_of(plain, "/socket", Host=host, Origin=f"http://{host}") == 101


@pytest.mark.parametrize("path", ["/", "/socket", "/main.js", *FILES])
@pytest.mark.parametrize("host", ["site.example", "127.0.0.1.site.example:80", "[", ""])
def test_another_host_is_refused(plain, path, host):
    assert status_of(plain, path, Host=host, Origin=f"http://{host}") in (400, 403)


@pytest.mark.parametrize("origin", ["http://site.example", "null", "http://127.0.0.1:1", ""])
def test_another_origin_is_refused_even_with_the_token(plain, guarded, origin):
    for path in ["/socket?stream=main", *FILES]:
        assert status_of(plain, path, Origin=origin) == 403
        assert status_of(guarded, f"{path}&token=correct+horse%2Bbattery", Origin=origin) == 403


def test_only_the_pages_files_are_served(plain):
    assert status_of(plain, "/../service.py") in (403, 404)


@pytest.mark.parametrize(
    "path", ["/", "/main.js", "/streams", "/socket", "/socket?token=", "/?token=%C3%A9", *FILES]
)
def test_a_token_guards_everything(guarded, path):
    assert status_of(guarded, path) == 401


def test_the_token_is_asked_for_once_and_never_printed(guarded, visit):
    page = visit(page_address(guarded))
    expect(page.get_by_role("alert")).to_be_hidden()
    page.get_by_label("token").fill("a wrong token")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("That token is wrong")
    expect(page).to_have_url(page_address(guarded))

    page.get_by_label("token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.locator("#state")).to_have_text("Connecting")
    assert page.url == page_address(guarded)

    page.reload()

    expect(page.locator("#state")).to_have_text("Connecting")
    assert "horse" not in guarded.stdout + guarded.stderr


def test_ctrl_c_ends_the_node_while_a_page_waits_for_a_picture(tmp_path, visit):
    with view_node(tmp_path, port=0) as run:
        expect(visit(page_address(run)).locator("#state")).to_have_text("Connecting")
        run.send_all(signal.SIGINT)
        assert (run.popen.wait(30), run.stderr) == (0, "")


def test_another_sites_page_can_neither_connect_nor_frame_it(plain, visit, tmp_path):
    url = page_address(plain)
    channel = url.replace("http", "ws") + "socket"
    (tmp_path / "index.html").write_text(f'<iframe src="{url}"></iframe>')
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, args=[0.02], daemon=True).start()
        page = visit(f"http://127.0.0.1:{site.server_port}/")
        site.shutdown()

    assert page.evaluate(TRY_SOCKET, channel) == "shut"
    assert page.frames[1].locator("#stage").count() == 0
    assert visit(url).evaluate(TRY_SOCKET, channel) == "heard"


def test_beyond_loopback_a_token_is_made_and_outlives_the_node(tmp_path):
    log = tmp_path / "log"
    with two_hosts() as (server, visitor):
        options = ["--view-host", "0.0.0.0", "--in-process", "--out", tmp_path / "out"]
        command = server.command(*CONTOURFLOW, "track", f"zmq+ipc://{tmp_path}/f", *options)
        with running(command, log) as process:

            def addresses():
                return re.findall(r"http://(\S+?)(/\S*)", log.read_text())

            def status_from_afar(place, path):
                asking = visitor.command(sys.executable, "-c", STATUS_OF, place, path)
                return int(subprocess.check_output(asking))

            ((place, path),) = until(addresses)
            assert place == f"{server.address}:8765"
            assert status_from_afar(place, "/") == 401
            children = psutil.Process(process.pid).children()
            (node,) = [child for child in children if child.cmdline()[-1] == "view"]
            node.send_signal(signal.SIGKILL)
            until(lambda: len(addresses()) == 2)
            assert status_from_afar(place, path) == 200


def test_a_taken_port_and_a_missing_extra_name_their_remedies(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        line = refusal(tmp_path, "clip.mp4", "--view-port", port)
    assert f"port {port} is taken" in line and "--view-port" in line
    assert 'pip install ".[view]"' in refusal(tmp_path, "clip.mp4", "--view", without="aiohttp")


@pytest.mark.parametrize("token", ["", "1234"])
def test_a_weak_token_is_refused(token):
    with pytest.raises(InputError, match="12 characters"):
        check(ViewerOptions(port=0, token=token))
