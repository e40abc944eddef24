import shutil
import tempfile
import threading
from contextlib import closing

import cv2
import numpy as np
import pytest

from contourflow.errors import InputError
from contourflow.io.live import open_live
from contourflow.io.live.sender import FrameSender
from contourflow.transports.client import RpcClient
from contourflow.transports.endpoint import Endpoint
from contourflow.transports.keys import Keyring, create_keys
from tests.support.cameras import free_port, picture
from tests.support.processes import until

STAMP = 1_798_700_000.123456789


@pytest.fixture
def address():
    with tempfile.TemporaryDirectory() as short:
        yield f"zmq+ipc://{short}/frames"


def test_a_sender_that_starts_first_keeps_its_first_and_newest_frame(address):
    buffer = picture(0)
    with FrameSender(address) as sender, open_live(address, warn=print) as source:
        for number in range(10):
            buffer[:] = picture(number)
            sender.send(buffer, STAMP + number / 30)
        threading.Thread(target=sender.close, kwargs={"end": True, "timeout_s": 60}).start()
        frames = list(source.frames())

    assert [(frame.index, frame.time) for frame in frames] == [(0, STAMP), (9, STAMP + 9 / 30)]
    assert all(np.array_equal(frame.image, picture(frame.index)) for frame in frames)
    assert source.dropped == 8


def test_every_form_of_picture_arrives_as_bgr(address):
    bgr = picture(0)
    grey = np.repeat(np.arange(256, dtype=np.uint8), 4)[None].repeat(16, axis=0)
    colour = np.dstack([grey, grey // 2, 255 - grey])
    deep = colour.astype(np.uint16) * 4 + 7000
    forms = [
        (cv2.cvtColor(bgr, cv2.COLOR_BGR2BGRA), bgr),
        (cv2.imencode(".png", bgr)[1].tobytes(), bgr),
        (bgr[::2, ::-1], bgr[::2, ::-1]),
        (grey, np.dstack([grey] * 3)),
        (grey.astype(np.uint16) * 4 + 7000, np.dstack([grey] * 3)),
        (deep, colour),
        (cv2.imencode(".png", deep)[1].tobytes(), colour),
    ]
    with open_live(address, warn=print) as source, FrameSender(address) as sender:
        frames = source.frames()
        for sent, expected in forms:
            sender.send(sent)
            assert np.array_equal(next(frames).image, expected)
        with pytest.raises(InputError, match="not float64"):
            sender.send(np.zeros((32, 32)))


def test_a_sender_outlives_a_restart_of_the_source(address):
    with FrameSender(address) as sender:
        for after, expected in [(None, 0), (41, 42)]:
            with open_live(address, warn=print) as source:
                sender.send(picture(1), STAMP + expected)
                frame = next(source.frames(after))
            assert frame.index >= expected
            assert frame.time == STAMP + expected


def test_bad_frames_are_refused_with_a_cause_and_stop_nothing(address):
    bad = [
        ("frame", {}, "lacks its field 'image'"),
        ("frame", {"image": np.zeros((4, 4), np.uint8)}, "under 16 pixels"),
        ("frame", {"image": picture(0), "time": float("nan")}, "finite"),
        ("frame", {"image": picture(0), "missed": -3}, "count"),
        ("frame", {"encoded": np.zeros(900, np.uint8)}, "not an image"),
        ("stop", {}, "not 'stop'"),
    ]
    endpoint, frames = Endpoint(address.removeprefix("zmq+")), []
    with open_live(address, warn=print) as source, closing(RpcClient(endpoint)) as link:
        threading.Thread(target=lambda: frames.extend(source.frames())).start()
        for kind, body, cause in bad:
            assert cause in link.ask(kind, body, 30).body["text"]
        link.ask("frame", {"image": picture(0), "time": 7}, 30)
        assert until(lambda: frames, 60)[0].time == 7.0


def test_a_file_or_a_busy_socket_at_the_path_is_left_alone(address, tmp_path):
    (tmp_path / "v").write_text("precious")
    with pytest.raises(InputError, match="not a socket"):
        open_live(f"zmq+ipc://{tmp_path}/v", warn=print)
    assert (tmp_path / "v").read_text() == "precious"
    with open_live(address, warn=print), pytest.raises(InputError, match="another program"):
        open_live(address, warn=print)


def test_beyond_loopback_needs_keys():
    with pytest.raises(InputError, match="needs keys"):
        open_live(f"zmq+tcp://0.0.0.0:{free_port()}", warn=print)


def test_only_a_sender_with_an_allowed_key_gets_frames_in(tmp_path, caplog):
    tracker, stranger = tmp_path / "tracker", tmp_path / "stranger"
    for folder, name in [(tracker, "main"), (tracker, "sender"), (stranger, "sender")]:
        create_keys(folder, name)
    shutil.copy(tracker / "main.key", stranger)
    address, frames = f"zmq+tcp://127.0.0.1:{free_port()}", []

    with open_live(address, warn=print, keys=Keyring(tracker, "main")) as source:
        threading.Thread(target=lambda: frames.extend(source.frames())).start()
        with FrameSender(address, keys=stranger) as sender:
            sender.send(picture(0), 1.0)
            until(lambda: "refuses this key" in caplog.text, 60)
            assert not sender.close(timeout_s=0)
        with FrameSender(address, keys=tracker) as sender:
            sender.send(picture(0), 2.0)
            assert [frame.time for frame in until(lambda: frames, 60)] == [2.0]
