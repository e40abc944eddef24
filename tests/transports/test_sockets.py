import socket
import threading
import time
from contextlib import closing, contextmanager, suppress

import msgpack
import numpy as np
import pytest
import zmq

from contourflow.transports import sockets
from contourflow.transports.client import Disconnected, RpcClient
from contourflow.transports.endpoint import AddressError, Endpoint
from contourflow.transports.keys import Keyring, KeysError, create_keys
from contourflow.transports.server import Server
from tests.support.cameras import free_port
from tests.support.processes import until


@pytest.fixture
def address():
    return f"tcp://127.0.0.1:{free_port()}"


@contextmanager
def echoing(endpoint):
    """Gives the list of bodies that reached the server."""
    server, heard, done = Server(endpoint), [], threading.Event()

    def serve():
        while not done.is_set():
            if request := server.receive(0.02):
                heard.append(request.message.body)
                server.reply(request, request.message.body)
        server.close()

    thread = threading.Thread(target=serve)
    thread.start()
    try:
        yield heard
    finally:
        done.set()
        thread.join()


def ask(endpoint, body, timeout_s=10):
    with closing(RpcClient(endpoint)) as link:
        return link.ask("echo", body, timeout_s)


def test_a_request_waits_for_its_server_and_outlives_it(address):
    with closing(RpcClient(Endpoint(address))) as link:
        link.send("echo", {"image": np.arange(5000, dtype=np.float32)})
        with echoing(Endpoint(address)):
            assert link.wait(10).body["image"].sum() == 4999 * 2500
        with pytest.raises(Disconnected):
            link.wait(10)
        with echoing(Endpoint(address)):
            assert link.ask("echo", {"n": 2}, 10).body == {"n": 2}


@contextmanager
def slow_link(address, bytes_per_s):
    """Relays one connection. Gives its address, and an event that makes it pass nothing on."""
    cut = threading.Event()

    def relay(source, target):
        with suppress(OSError), source:
            while data := source.recv(16384):
                time.sleep(len(data) / bytes_per_s)
                target.sendall(b"" if cut.is_set() else data)

    def accept():
        near = entrance.accept()[0]
        far = socket.create_connection(("127.0.0.1", int(address.rpartition(":")[2])))
        threading.Thread(target=relay, args=(near, far), daemon=True).start()
        relay(far, near)

    with socket.create_server(("127.0.0.1", 0)) as entrance:
        threading.Thread(target=accept, daemon=True).start()
        yield f"tcp://127.0.0.1:{entrance.getsockname()[1]}", cut


def test_a_message_may_outlast_the_heartbeat_but_silence_may_not(address, tmp_path, monkeypatch):
    monkeypatch.setattr(sockets, "HEARTBEAT_MS", 50)
    monkeypatch.setattr(sockets, "SILENCE_MS", 800)
    create_keys(tmp_path, "main")
    keys = Keyring(tmp_path, "main")
    image = np.random.default_rng(0).integers(0, 256, (700, 700, 3), np.uint8)
    with (
        echoing(Endpoint(address, keys)),
        slow_link(address, 1e6) as (entrance, cut),
        closing(RpcClient(Endpoint(entrance, keys))) as link,
    ):
        link.send("echo", {"image": image})
        echoed = link.wait(60).body["image"]
        assert np.array_equal(echoed, image) and echoed.flags.writeable
        cut.set()
        with pytest.raises(Disconnected):
            link.wait(60)


def test_only_those_who_ask_get_a_reply_in_pieces(address):
    body = {"text": "a" * 100_000}
    with echoing(Endpoint(address)), zmq.Context.instance().socket(zmq.REQ) as plain:
        plain.rcvtimeo = 10_000
        plain.connect(address)
        replies = []
        for more in ({}, {"pieces": True}):
            plain.send(msgpack.packb({"v": 1, "kind": "echo", "id": 5, "body": body} | more))
            replies.append(plain.recv_multipart())
    (whole,), pieces = replies
    assert pieces == [b"", whole[: 2**16], whole[2**16 :]]


def test_a_plain_req_socket_is_served_and_told_why_it_is_refused(address, caplog):
    with echoing(Endpoint(address)), zmq.Context.instance().socket(zmq.REQ) as plain:
        plain.rcvtimeo = 10_000
        plain.connect(address)
        replies = []
        for version in (2, 1):
            plain.send(msgpack.packb({"v": version, "kind": "echo", "id": 5, "body": {"n": 1}}))
            replies.append(msgpack.unpackb(plain.recv()))
    assert replies[0]["kind"] == "refused" and "version 2" in replies[0]["body"]["text"]
    assert replies[1] == {"v": 1, "kind": "ok", "id": 5, "body": {"n": 1}}
    assert "version 2" in caplog.text


def test_only_allowed_keys_get_in(address, tmp_path, caplog):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    for folder, name in [(ours, "main"), (ours, "friend"), (theirs, "stranger")]:
        create_keys(folder, name)
    (theirs / "main.key").write_bytes((ours / "main.key").read_bytes())
    friend = Endpoint(address, Keyring(ours, "friend"))
    with echoing(Endpoint(address, Keyring(ours, "main"))) as heard:
        assert ask(friend, {"from": "friend"}).body == {"from": "friend"}
        assert (
            ask(Endpoint(address, Keyring(theirs, "stranger")), {"from": "stranger"}, 0.5) is None
        )
        assert ask(Endpoint(address), {"from": "keyless"}, 0.5) is None
        (ours / "friend.key").unlink()
        assert ask(friend, {"from": "former friend"}, 0.5) is None
    assert heard == [{"from": "friend"}]
    assert "its key is not in" in caplog.text


def test_a_refusal_that_comes_before_the_request_is_a_disconnection(address, tmp_path, monkeypatch):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    create_keys(ours, "main")
    create_keys(theirs, "stranger")
    (theirs / "main.key").write_bytes((ours / "main.key").read_bytes())
    opened = RpcClient._open

    def open_and_wait_for_the_refusal(link):
        opened(link)
        until(lambda: not link._socket.get(zmq.EVENTS) & zmq.POLLOUT)

    monkeypatch.setattr(RpcClient, "_open", open_and_wait_for_the_refusal)
    with (
        echoing(Endpoint(address, Keyring(ours, "main"))),
        closing(RpcClient(Endpoint(address, Keyring(theirs, "stranger")))) as stranger,
    ):
        stranger.send("echo", {})
        with pytest.raises(Disconnected):
            stranger.wait(10)


def test_secret_keys_are_private_and_never_replaced(tmp_path):
    assert create_keys(tmp_path, "main")
    secret = tmp_path / "main.key_secret"
    before = secret.read_bytes()
    assert secret.stat().st_mode & 0o777 == 0o600
    assert not create_keys(tmp_path, "main") and secret.read_bytes() == before
    secret.chmod(0o644)
    with pytest.raises(KeysError, match="chmod 600"):
        Keyring(tmp_path, "main").own()


@pytest.mark.parametrize("machine", ["0.0.0.0", "192.0.2.7", "tracker.example", "[::]"])
def test_an_address_beyond_loopback_needs_keys(machine):
    with pytest.raises(AddressError, match="needs keys"):
        Endpoint(f"tcp://{machine}:5600")


def test_a_taken_port_is_named(address):
    with echoing(Endpoint(address)), pytest.raises(AddressError, match="already in use"):
        Server(Endpoint(address))
