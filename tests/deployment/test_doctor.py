import socket

import pytest
from click.testing import CliRunner

from contourflow.cli.deploy import doctor as command
from contourflow.errors import InputError
from contourflow.transports.keys import create_keys
from tests.support.cameras import MjpegFeed


def doctor(*words):
    done = CliRunner().invoke(command, list(map(str, words)), catch_exceptions=False)
    return done.exit_code, done.output


def test_this_installation_and_a_working_camera_pass():
    with MjpegFeed("hunter2", fps=100) as feed:
        status, report = doctor(feed.address.replace("://", "://user:hunter2@"))
    assert status == 0, report
    assert "320x240" in report and "CURVE" in report and "hunter2" not in report


def test_an_installation_that_cannot_open_video_fails(monkeypatch):
    monkeypatch.setattr("contourflow.io.sources.video.LENIENT_METADATA", {"removed_argument": 1})

    status, report = doctor()

    assert status == 1
    assert "FAIL  video" in report


def test_every_fault_of_a_launch_is_named_at_once(tmp_path):
    create_keys(tmp_path / "keys", "main")
    (tmp_path / "keys/main.key_secret").chmod(0o644)
    (tmp_path / "taken").touch()
    with socket.create_server(("127.0.0.1", 0)) as busy:
        (tmp_path / "launch.toml").write_text(f"""
            version = 1
            out = "taken/results"
            keys = "keys"
            streams.door = {{ source = "rtsp://u:${{NO_SUCH_SECRET}}@127.0.0.1/1", auto = true }}
            metrics.port = {busy.getsockname()[1]}
        """)
        status, report = doctor(tmp_path / "launch.toml")

    failures = {line.split()[1]: line for line in report.splitlines() if line.startswith("FAIL")}
    assert status == 1
    assert "chmod 600" in failures["keys"]
    assert "NO_SUCH_SECRET" in failures["capture"]
    assert "cannot write" in failures["coordinator"]
    assert "already in use; choose another port" in failures["metrics"]
    with pytest.raises(InputError, match="did you mean 'main'"):
        doctor(tmp_path / "launch.toml", "--host", "mian")
