"""A recorded camera's processes are killed, and its disk fills up."""

import resource
from tempfile import TemporaryDirectory

import psutil
import pytest

from contourflow.client import Client
from contourflow.io.live.sender import FrameSender
from contourflow.io.recording.clip import Clip
from contourflow.io.recording.segments import recorded
from contourflow.transports.keys import create_keys
from tests.pipeline.conftest import Toys
from tests.support import feed_kills
from tests.support.cameras import RtspFeed, free_port
from tests.support.footage import Pusher, scene
from tests.support.processes import records_in, until
from tests.support.recordings import write_camera_video

EVERYWHERE = {"name": "all", "polygon": [[0, 0], [128, 0], [128, 96], [0, 96]], "stay_seconds": 10}


def test_only_a_killed_capture_costs_a_clip_frames_and_it_may_be_on_another_host(tmp_path):
    video = write_camera_video(tmp_path / "camera.mp4", "h264", [(192, 108)], frames=40, fps=20)
    for host in ("main", "pole"):
        create_keys(tmp_path / "keys", host)
    capture = {"host": "pole", "address": f"tcp://127.0.0.1:{free_port()}"}
    names, safe = ["coordinator", "wander", "coordinator", "capture"], []

    def pause(run):
        run.wait_for_records(3)
        safe.append(records_in(run.out)[-1]["time"])
        until(lambda: recorded(run.out, safe[-1] + 0.3, 1e10))  # With the B-frames before it.

    with RtspFeed(tmp_path, video) as feed:
        top = {"keys": "keys", "placement": {"capture": capture}}
        launch = Toys(tmp_path, feed.address).write(top=top)
        feed_kills.run_with_kills(launch, out := tmp_path / "out", names, pause)

    gaps, frames = feed_kills.gaps_in_clips(out, video, tmp_path)
    assert not feed_kills.ids_without_summary(out) and frames > 20
    assert all(start >= safe[-2] for start, _ in gaps)
    assert not any(start < safe[-1] < end for start, end in gaps)


def test_a_full_disk_stops_the_recording_and_leaves_tracking_and_alerts_running(tmp_path):
    def track_until(state, has_problem, step_s=0.04):
        """Gives the status then. Each frame is tracked before the next is sent."""
        while True:
            frames = client.status()["frames"]
            clock.append(clock[-1] + step_s)
            sender.send(scene(), clock[-1])
            until(lambda frames=frames: client.status()["frames"] > frames)
            found = client.status()
            if (found["recording"]["state"], bool(found["disk_problem"])) == (state, has_problem):
                return found

    with TemporaryDirectory() as short_path:
        toys = Toys(tmp_path, source := f"zmq+ipc://{short_path}/frames")
        with toys.start(toys.write(zones=[EVERYWHERE])) as run, FrameSender(source) as sender:
            Pusher(run, sender)([scene()])
            client, clock = Client(run.out), [records_in(run.out)[0]["time"]]
            track_until("recording", False, step_s=0.001)
            coordinator = psutil.Process(run.nodes()["coordinator"]["pid"])
            coordinator.rlimit(resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
            track_until("stopped", True, step_s=0.001)
            written = len(records_in(run.out))

            for _ in range(12):
                status = track_until("stopped", True, step_s=1)
            events = client.events(reader="test", timeout=60)
            assert "stay" in (each["type"] for each in events)
            assert len(records_in(run.out)) == written
            assert status["recording"]["problem"].startswith("cannot write")

            coordinator.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
            track_until("recording", False)
            run.popen.terminate()
            run.finish()
            said = run.stderr

    assert said.count(f"the recording has stopped: cannot write {run.out}/recordings") == 1
    assert said.count("tracking and alerts go on") == said.count("results are written again") == 1
    assert [record["time"] for record in records_in(run.out)] == pytest.approx(clock, abs=1e-5)
    assert b'"stay"' in (run.out / "events.jsonl").read_bytes()
    assert Clip(run.out, 0, 1e10).times[-1] == pytest.approx(clock[-1], abs=1e-4)
