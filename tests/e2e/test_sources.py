"""The readers and writers together, as `contourflow run` uses them."""

import json

import cv2
import numpy as np
from PIL import Image

from contourflow.client import Client
from contourflow.evaluation.metrics import region_overlap
from contourflow.io.live.sender import FrameSender
from contourflow.pipeline.launch import load_launch
from contourflow.pipeline.supervision.run import run_launch
from tests.support.cameras import BOX, free_port, picture
from tests.support.launch import CONTOURFLOW, START_S, count_records, running
from tests.support.media import HEIGHT, WIDTH, ffmpeg, frame_times
from tests.support.processes import records_in, until
from tests.support.results import disc

LAUNCH = """
version = 1
out = "out"

[streams.main]
source = "phone.mov"
mask = "first.jpg"
detections = "det.txt"
start = 2
zones = [{ name = "far", polygon = [75, 0, 160, 0, 160, 45, 75, 45] }]
later = [{ frame = 10, mask = "later.png" }, { frame = 16, remove = [2] }]
"""


def truth(index):
    """A ball that rolls, and two that lie still."""
    return disc(20 + 4 * index, 25, 13) + 2 * disc(40, 72, 12) + 3 * disc(120, 72, 12)


def test_a_phone_video_with_later_marks_detections_and_a_zone(tmp_path):
    colours = np.array([(70, 110, 70), (40, 40, 220), (220, 120, 30), (40, 220, 230)])
    grain = np.random.default_rng(0).integers(-15, 15, (HEIGHT, WIDTH, 1))
    frames = np.uint8([colours[truth(index)] + grain for index in range(20)])
    raw = f"-f rawvideo -pix_fmt bgr24 -s {WIDTH}x{HEIGHT} -i - -pix_fmt yuv420p10le -crf 10"
    uneven = "-vf setpts=PTS+floor(N/4)*0.1/TB -fps_mode vfr"
    ffmpeg(*f"{raw} {uneven}".split(), tmp_path / "phone.mov", data=frames.tobytes())
    Image.fromarray(np.uint8(255 * (truth(2) == 1))).save(tmp_path / "first.jpg")
    Image.fromarray(np.uint8(2 * (truth(10) == 2))).save(tmp_path / "later.png")
    (tmp_path / "det.txt").write_text("".join(f"{n},-1,109,61,24,24,0.9\r\n" for n in range(7, 21)))
    (tmp_path / "site.toml").write_text(LAUNCH)

    run_launch(load_launch(tmp_path / "site.toml"), in_process=True)

    records = list(map(json.loads, (tmp_path / "out/tracks.jsonl").read_text().splitlines()))
    ids = [sorted(each["id"] for each in record["objects"]) for record in records]
    # Hindsight has tracked the detected ball back to the start.
    assert ids == [[1, 3]] * 8 + [[1, 2, 3]] * 6 + [[1, 3]] * 4
    assert [record["time"] for record in records] == frame_times(tmp_path / "phone.mov")[2:]
    events = [event for record in records for event in record["events"]]
    assert [(e["type"], e["zone"], e["id"]) for e in events] == [("enter", "far", 1)]
    found = np.asarray(Image.open(tmp_path / "out/masks/00015.png"))
    assert min(region_overlap(truth(15) == at, found == at) for at in (1, 2, 3)) > 0.8


def test_a_client_reads_and_sends_zones_at_the_feeds_current_size(tmp_path):
    out, address = tmp_path / "out", f"zmq+tcp://127.0.0.1:{free_port()}"
    box = ",".join(map(str, BOX))
    track = [*CONTOURFLOW, "track", address, "--box", box, "--out", out, "--in-process"]
    with running(track, tmp_path / "log") as run, FrameSender(address) as sender:

        def push(zoom):
            count = count_records(out)
            sender.send(cv2.resize(picture(0), None, fx=zoom, fy=zoom), count / 2)
            until(lambda: count_records(out) > count, START_S)

        push(1)
        with Client(out) as client:
            client.set_zones([{"name": "bay", "polygon": [120, 80, 210, 80, 210, 160, 120, 160]}])
            for zoom in (1, 2, 2):
                push(zoom)
            (zone,) = client.zones()["zones"]
            assert zone["polygon"] == [[240, 160], [420, 160], [420, 320], [240, 320]]
            client.set_zones([zone])  # As the page does when another zone is added.
            for zoom in (2, 1):
                push(zoom)
        assert sender.close(end=True, timeout_s=30) and run.wait(30) == 0

    events = [event for record in records_in(out) for event in record.get("events", [])]
    assert [(e["type"], e["zone"], e["id"]) for e in events] == [("enter", "bay", 1)]
