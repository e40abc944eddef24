import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from contourflow.cli.deploy import deploy as command
from contourflow.errors import InputError
from contourflow.pipeline.launch import load_launch
from tests.support.hosts import NOBODY, two_hosts
from tests.support.requirements import require_program

SHIPPED = sorted((Path(__file__).parents[2] / "launch").glob("*.toml"))
SCHEDULERS = ["nomad", "systemd", "compose"]
AWKWARD = "my \"cams\" $HOME %h %{x} \\n; #é 😀 'a': b"
WITH_SECRETS = """
version = 1
out = "results"
[streams.door]
source = "rtsp://viewer:hunter2@door.example/1?token=s3same"
[streams.yard]
source = "rtsp://viewer:${YARD}@yard.example/1"
[streams.clip]
source = "../clips/a.mp4"
mask = "first.png"
[mqtt]
url = "mqtts://tracker@broker.example"
ca_file = "../ca.pem"
"""


def deploy(scheduler, launch_file, out, *options):
    words = [scheduler, str(launch_file), "--out", str(out), "--name", "cf", *options]
    return CliRunner().invoke(command, words, catch_exceptions=False).output


@pytest.fixture
def awkward(tmp_path):
    (tmp_path / AWKWARD).mkdir()
    path = tmp_path / AWKWARD / "launch.toml"
    path.write_text(WITH_SECRETS)
    return path


@pytest.fixture(scope="module")
def nomad():
    """Runs Nomad's command line on a job, unprivileged and with no network."""
    with two_hosts() as (host, _), Path(require_program("nomad")).open("rb") as program:

        def run(words, job):
            # By descriptor, as that user may not be able to enter the program's folder.
            line = host.command(f"/proc/self/fd/{program.fileno()}", *words.split(), user=NOBODY)
            done = subprocess.run(
                [*line, "-"],
                input=job.read_bytes(),
                capture_output=True,
                pass_fds=[program.fileno()],
                env={},
                cwd="/",
            )
            assert done.returncode == 0, done.stderr.decode()
            return done.stdout.decode()

        yield run


def composed(folder):
    words = [require_program("docker-compose"), "--profile", "*", "config", "--format", "json"]
    alone = {"HOME": str(folder), "DOCKER_HOST": f"unix://{folder}/none"}
    done = subprocess.run(words, cwd=folder, env=alone, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    # Its output is a Compose file again, in which $$ stands for $.
    return json.loads(done.stdout.replace("$$", "$"))["services"]


def verify_units(units, **environment):
    words = [require_program("systemd-analyze"), "verify", "--man=no", *units]
    return subprocess.run(words, env=environment, capture_output=True, text=True, check=True)


def test_the_promised_launch_files_are_shipped():
    promised = {"file", "webcam", "rtsp", "two-machines", "many-cameras"}
    assert promised <= {path.stem for path in SHIPPED}


@pytest.mark.parametrize("launch_file", SHIPPED, ids=lambda path: path.stem)
def test_each_scheduler_accepts_each_shipped_launch_file(launch_file, tmp_path, nomad):
    for scheduler in SCHEDULERS:
        deploy(scheduler, launch_file, tmp_path)
    processes = load_launch(launch_file).processes.values()

    assert "successful" in nomad("job validate", tmp_path / "cf.nomad.hcl")
    assert {tuple(each["command"]) for each in composed(tmp_path).values()} == {
        ("node", process.name, str(launch_file)) for process in processes
    }
    units = {tmp_path / process.host / f"cf-{process.name}.service" for process in processes}
    assert units == set(tmp_path.glob("*/*.service"))
    complaints = verify_units([*units, *tmp_path.glob("*/*.target")]).stderr.splitlines()
    newer_keys = ("'RestartSteps'", "'RestartMaxDelaySec'")
    assert [line for line in complaints if not any(key in line for key in newer_keys)] == []


def test_nomad_reads_an_awkward_path_back(awkward, tmp_path, nomad):
    deploy("nomad", awkward, tmp_path)
    job = json.loads(nomad("job run -output", tmp_path / "cf.nomad.hcl"))["Job"]
    tasks = {task["Name"]: task for task in job["TaskGroups"][0]["Tasks"]}

    assert tasks["levelset"]["Config"]["args"][-1] == str(awkward)
    assert tasks["capture-yard"]["Env"]["YARD_FILE"] == str(awkward.parent / "secrets/YARD")
    assert tasks["coordinator-clip"]["Lifecycle"]["Hook"] == "poststart"
    assert tasks["coordinator-door"]["Lifecycle"] is None


def test_systemd_reads_an_awkward_path_back(awkward, tmp_path):
    deploy("systemd", awkward, tmp_path)
    dump = verify_units([tmp_path / "main/cf-capture-yard.service"], SYSTEMD_LOG_LEVEL="debug")

    assert f"Environment: YARD_FILE={awkward.parent}/secrets/YARD\n" in dump.stdout
    # The dump quotes as for a shell, and $$ becomes $ only when the command runs.
    shown = str(awkward).replace("\\", "\\\\").replace('"', '\\"').replace("$", "\\$\\$")
    assert f'node capture-yard "{shown}"\n' in dump.stdout


def test_compose_mounts_what_each_node_needs(awkward, tmp_path):
    deploy("compose", awkward, tmp_path)
    services = composed(tmp_path)

    def mounts(name):
        return {v["target"]: v.get("read_only", False) for v in services[name]["volumes"]}

    assert services["levelset"]["command"][-1] == str(awkward)
    common = {"/var/cache/contourflow": False, "/tmp": False, str(awkward.parent): True}
    assert mounts("levelset") == common
    assert mounts("capture-clip") == common | {str(tmp_path / "clips/a.mp4"): True}
    assert mounts("mqtt") == common | {str(tmp_path / "ca.pem"): True}
    assert list(services["mqtt"]["environment"]) == ["CONTOURFLOW_MQTT_PASSWORD_FILE"]
    assert mounts("coordinator-door") == common | {str(awkward.parent / "results"): False}


def test_the_image_holds_a_package_that_runs(tmp_path):
    deploy("compose", SHIPPED[-1].with_name("webcam.toml"), tmp_path)
    program = "import contourflow.pipeline.launch.model as m; print(m.__file__)"
    found = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path / "image")
    assert Path(os.fsdecode(found.strip())).is_relative_to(tmp_path)
    listed = (tmp_path / "image/requirements.txt").read_text()
    assert "numba" in listed and "aiohttp" in listed and "paho" not in listed


@pytest.mark.parametrize("scheduler", SCHEDULERS)
def test_no_secret_is_written_or_printed(scheduler, awkward, tmp_path, monkeypatch):
    monkeypatch.setenv("YARD", "opensesame")
    printed = deploy(scheduler, awkward, tmp_path / "out")
    written = b"".join(p.read_bytes() for p in (tmp_path / "out").rglob("*") if p.is_file())

    assert "streams.door.source holds a secret" in printed
    assert not any(s in written + printed.encode() for s in [b"hunter2", b"s3same", b"opensesame"])


def test_root_moves_the_paths_and_edits_are_kept(awkward, tmp_path):
    deploy("systemd", awkward, tmp_path, "--root", "/srv/cams")
    unit = tmp_path / "main/cf-coordinator-door.service"
    assert '"/srv/cams/launch.toml"' in unit.read_text()
    assert str(tmp_path) not in unit.read_text()

    unit.write_text("edited")
    with pytest.raises(InputError, match="--overwrite"):
        deploy("systemd", awkward, tmp_path, "--root", "/srv/cams")
    assert unit.read_text() == "edited"


@pytest.mark.parametrize(
    ("scheduler", "folder", "options", "cause"),
    [
        ("systemd", "a\nExecStart=x", [], "control character"),
        ("nomad", "${node.id}", [], "cannot pass on"),
        ("nomad", "a", ["--name", "a b"], "only letters"),
        ("systemd", "a", ["--user", "a\nb"], "neither"),
        ("compose", "a", ["--user", "anna"], "take numbers"),
        ("nomad", "a", ["--root", "srv"], "whole path"),
    ],
)
def test_what_cannot_be_written_safely_is_refused(scheduler, folder, options, cause, tmp_path):
    (tmp_path / folder).mkdir()
    launch_file = shutil.copy(SHIPPED[0], tmp_path / folder)
    with pytest.raises(InputError, match=cause):
        deploy(scheduler, launch_file, tmp_path / "out", *options)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("source", ["drive.mcap#/camera/image", "drive#/camera/image", "drive"])
def test_compose_mounts_a_bag_and_installs_its_reader(tmp_path, source):
    (tmp_path / "site").mkdir()
    launch_file = tmp_path / "site/launch.toml"
    launch_file.write_text(f'version = 1\nout = "r"\n[streams.a]\nsource = "../{source}"')

    deploy("compose", launch_file, tmp_path / "out")

    written = (tmp_path / "out/compose.yaml").read_text()
    assert f'source: "{tmp_path / source.partition("#")[0]}"' in written
    assert "camera" not in written
    assert "rosbags" in (tmp_path / "out/image/requirements.txt").read_text()
