import json
import shutil
import subprocess
from contextlib import ExitStack

from contourflow.cli import main as cli
from contourflow.client import Client
from contourflow.pipeline.launch import load_launch
from contourflow.transports.keys import create_keys
from tests.support.cameras import BOX, write_clip
from tests.support.hosts import two_hosts
from tests.support.launch import CONTOURFLOW, START_S, running, wait_for_records
from tests.support.processes import records_in, until

FRAMES = 150
LAUNCH = """
version = 1
out = "results"
keys = "keys"

[streams.clip]
source = "../clip.mp4"
box = {box}
overlay = false

[placement]
levelset = {{ host = "helper", address = "tcp://{helper}:5601" }}
shape = {{ host = "helper", address = "tcp://{helper}:5602" }}
"""


def masks(out):
    return {path.name: path.read_bytes() for path in (out / "masks").iterdir()}


def test_a_cut_cable_and_a_stranger_change_no_mask(tmp_path):
    clip, out = write_clip(tmp_path / "clip.mp4", FRAMES), tmp_path / "main/results"
    box = ",".join(map(str, BOX))
    baseline = ["track", str(clip), "--box", box, "--in-process", "--no-overlay"]
    assert cli.main([*baseline, "--out", str(tmp_path / "baseline")]) == 0
    assert cli.main(["keys", str(tmp_path / "keys"), "main", "helper"]) == 0

    with two_hosts() as (main, helper), ExitStack() as nodes:
        files = {name: tmp_path / name / "launch.toml" for name in ["main", "helper", "stranger"]}
        for name, file in files.items():
            shutil.copytree(tmp_path / "keys", file.parent / "keys")
            for secret in file.parent.glob("keys/*.key_secret"):
                if secret.stem != name:
                    secret.unlink()
            file.write_text(LAUNCH.format(box=list(BOX), helper=helper.address))
        # The stranger knows the helper's public key, and calls itself main.
        (tmp_path / "stranger/keys/main.key").unlink()
        create_keys(tmp_path / "stranger/keys", "main")

        started = {}
        for name, process in load_launch(files["main"]).processes.items():
            host = {"main": main, "helper": helper}[process.host]
            node = host.command(*CONTOURFLOW, "node", name, files[process.host])
            started[name] = nodes.enter_context(running(node, tmp_path / f"{name}.log"))
        wait_for_records(out, 5)
        helper.unplug()
        with Client(files["main"]) as client:
            until(lambda: not client.status()["nodes"]["levelset"]["alive"], 60)
        assert len(records_in(out)) < FRAMES
        helper.plug_in()
        assert started["coordinator"].wait(START_S) == 0

        doctors = {
            name: subprocess.run(
                main.command(*CONTOURFLOW, "doctor", files[name]), capture_output=True, text=True
            )
            for name in ["main", "stranger"]
        }

    assert [record["frame"] for record in records_in(out)] == list(range(FRAMES))
    assert masks(out) == masks(tmp_path / "baseline")
    assert (
        json.loads((out / "summary.json").read_text())["stages"]["levelset"]["calls"] >= FRAMES - 1
    )
    assert (doctors["main"].returncode, doctors["main"].stdout.count("answers")) == (0, 2)
    assert doctors["stranger"].returncode == 1
    assert doctors["stranger"].stdout.count("refuses our key") == 2
    assert "refused a peer" in (tmp_path / "levelset.log").read_text()
