import json
import os
import re
import signal
import subprocess
from itertools import pairwise
from urllib.parse import quote
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from contourflow import Tracker
from contourflow.io.live.sender import FrameSender
from tests.support.cameras import BOX, MjpegFeed, RtspFeed, free_port, picture
from tests.support.launch import CONTOURFLOW, START_S, count_records, running, wait_for_records
from tests.support.processes import records_in, until

START = ["--box", ",".join(map(str, BOX))]
PASSWORD = "Zq7 p@ss+Xw9ö$'#Kv3"
TOKEN = "Tk5Jh2Lm"
PIECES = [b"Zq7", b"Xw9", b"Kv3", TOKEN.encode()]


def scrape(url):
    with build_opener(ProxyHandler({})).open(url, timeout=30) as page:
        families = text_string_to_metric_families(page.read().decode())
    return {(s.name, s.labels.get("node")): s.value for each in families for s in each.samples}


def test_a_run_outlives_its_camera_and_its_capture_and_shows_no_password(tmp_path, clip):
    out, log, port = tmp_path / "out", tmp_path / "log", free_port()
    metrics = f"http://127.0.0.1:{port}/metrics"
    with RtspFeed(tmp_path, clip, PASSWORD) as feed:
        address = feed.address.replace("://", f"://user:{PASSWORD}@") + f"?t={TOKEN}"
        track = [*CONTOURFLOW, "track", address, *START, "--out", out, "--metrics", port]
        with running(track, log) as run:
            wait_for_records(out, 10)
            until(lambda: metrics in log.read_text(), 60)
            children = psutil.Process(run.pid).children(recursive=True)
            seen = [" ".join(child.cmdline()).encode() for child in children]
            listening = [c.laddr for p in children for c in p.net_connections() if not c.raddr]
            before = scrape(metrics)

            feed.kill()
            until(lambda: "reconnecting" in log.read_text(), 60)
            os.kill(json.loads((out / "nodes.json").read_text())["capture"]["pid"], signal.SIGKILL)
            until(lambda: scrape(metrics).get(("contourflow_source_up", None)) == 0, 60)
            for flags in [[], ["--json"]]:
                status = subprocess.run([*CONTOURFLOW, "status", out, *flags], capture_output=True)
                assert b"capture" in status.stdout
                seen.append(status.stdout + status.stderr)
            seen += [path.read_bytes() for path in out.rglob("*.json")]
            feed.start()
            wait_for_records(out, 10)
            after = scrape(metrics)
            run.send_signal(signal.SIGINT)
            run.wait(30)

    texts = [path for path in out.rglob("*") if path.suffix in (".json", ".jsonl", ".log")]
    seen += [path.read_bytes() for path in [log, *texts]]
    assert not [piece for piece in PIECES for text in seen if piece in text]
    # Three bytes turn up in video by chance, so the other files are searched for more.
    whole = [PASSWORD.encode(), quote(PASSWORD, safe="").encode(), TOKEN.encode()]
    assert not [p for p in out.rglob("*") for w in whole if p.is_file() and w in p.read_bytes()]

    steps = [later["frame"] - earlier["frame"] for earlier, later in pairwise(records_in(out))]
    assert min(steps) >= 1 and max(steps) > 12
    (disc,) = records_in(out)[-1]["objects"]
    assert disc["centroid"] == pytest.approx((160, 120), abs=10)
    assert listening == [("127.0.0.1", port)]
    assert before["contourflow_source_up", None] == before["contourflow_node_up", "levelset"] == 1
    assert after["contourflow_frames_total", None] > before["contourflow_frames_total", None] >= 9
    assert after["contourflow_node_restarts_total", "capture"] == 1
    assert 0 < after["contourflow_latency_p50_seconds", None] < 30


def test_a_wrong_password_is_one_line_without_the_password(tmp_path):
    with MjpegFeed("another") as feed:
        address = feed.address.replace("://", f"://user:{PASSWORD}@") + f"?t={TOKEN}"
        track = [*CONTOURFLOW, "track", address, *START, "--out", tmp_path / "out"]
        done = subprocess.run(track, capture_output=True, text=True, check=False)

    assert done.returncode == 2
    assert re.fullmatch(r".*http://user:\*\*\*@\S+t=\*\*\*.* password was refused\n", done.stderr)


def test_pushed_frames_come_back_with_their_own_stamps(tmp_path):
    out, address = tmp_path / "out", f"zmq+tcp://127.0.0.1:{free_port()}"
    stamps = [1_798_700_000.123456 + number / 30 for number in range(12)]
    track = [*CONTOURFLOW, "track", address, *START, "--out", out]
    with running(track, tmp_path / "log") as run, FrameSender(address) as sender:
        for number, stamp in enumerate(stamps):
            sender.send(picture(number), stamp)
            until(lambda number=number: count_records(out) > number, START_S)
        assert sender.close(end=True, timeout_s=30)
        assert run.wait(30) == 0

    assert [record["time"] for record in records_in(out)] == [round(stamp, 6) for stamp in stamps]
    tracker = Tracker()
    tracker.add(picture(0), box=BOX)
    areas = [tracker.update(picture(number))[0].mask.sum() for number in range(1, len(stamps))]
    assert [record["objects"][0]["area"] for record in records_in(out)[1:]] == areas
