"""Runs the job that `deploy` writes under real Nomad, on two hosts made of network namespaces.

    sudo python -m benchmarks.nomad [--python PYTHON]

It tracks an RTSP feed, kills workers and cuts the cable. Root is needed for the namespaces alone:
Nomad and the nodes run as `nobody`, who must be able to run PYTHON and the `nomad` program.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import psutil

from contourflow.client import Client
from tests.support.cameras import BOX, RtspFeed, write_clip
from tests.support.hosts import NOBODY, Host, two_hosts
from tests.support.launch import CONTOURFLOW, START_S, running, wait_for_records
from tests.support.processes import records_in, until
from tests.support.requirements import require_program

PASSWORD = "p@ss word"
# Left alone, Nomad asks clouds' metadata addresses, Consul and an update server.
AGENT = """
name = "{name}"
data_dir = "{folder}/nomad-{name}"
bind_addr = "{address}"
disable_update_check = true
disable_anonymous_signature = true
consul {{
  auto_advertise = false
  server_auto_join = false
  client_auto_join = false
}}
server {{
  enabled = {is_server}
  bootstrap_expect = 1
}}
client {{
  enabled = true
  servers = ["{server}"]
  network_interface = "cable"
  cpu_total_compute = 4000
  options = {{
    "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault"
    "driver.allowlist" = "raw_exec"
  }}
}}
"""
LAUNCH = """
version = 1
out = "results"
keys = "keys"
streams.camera = {{ source = "{source}", box = {box}, overlay = false }}
nodes.levelset.replicas = 2
placement.levelset = {{ host = "helper", address = "tcp://{helper}:5601" }}
"""


class Cluster:
    def __init__(self, folder: Path, hosts: dict[str, Host]) -> None:
        self.folder, self.hosts = folder, hosts
        self.client = Client(folder / "launch.toml")
        self._environment = {
            "HOME": str(folder),
            "PATH": os.defpath,
            "NOMAD_ADDR": f"http://{hosts['main'].address}:4646",
        }

    def start_agents(self, cleanup: ExitStack) -> None:
        for name, host in self.hosts.items():
            settings = self.folder / f"agent-{name}.hcl"
            details = {"address": host.address, "server": self.hosts["main"].address}
            is_server = json.dumps(name == "main")
            settings.write_text(
                AGENT.format(name=name, folder=self.folder, is_server=is_server, **details)
            )
            words = ["agent", "-config", settings, "-config", self.folder / f"client-{name}.hcl"]
            agent = host.command(require_program("nomad"), *words, user=NOBODY)
            log = self.folder / f"agent-{name}.log"
            cleanup.enter_context(running(agent, log, env=self._environment, cwd=self.folder))
        until(lambda: list(self.states().values()) == ["ready", "ready"], 60)

    def nomad(self, *words: object) -> str:
        command = self.hosts["main"].command(require_program("nomad"), *words, user=NOBODY)
        options: dict[str, Any] = {"env": self._environment, "cwd": self.folder, "text": True}
        return subprocess.check_output(command, stderr=subprocess.STDOUT, **options)

    def states(self) -> dict[str, str]:
        time.sleep(0.5)
        with suppress(subprocess.CalledProcessError):
            nodes = json.loads(self.nomad("node", "status", "-json"))
            return {node["Name"]: node["Status"] for node in nodes}
        return {}

    def node(self, name: str) -> dict[str, Any]:
        return self.client.status()["nodes"][name]

    def end_leftovers(self) -> None:
        """Tasks outlive their agent by design. All that runs on these hosts was started here."""
        for host in self.hosts.values():
            listed = subprocess.check_output(
                [require_program("ip"), "netns", "pids", host.namespace]
            )
            for pid in set(map(int, listed.split())) - {os.getpid()}:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)


def timed(what: str, condition: Callable[[], object], since: float) -> None:
    until(condition, 120)
    print(f"{what}: {time.monotonic() - since:.2f} s", flush=True)


def upset(cluster: Cluster, out: Path) -> None:
    def tracking() -> bool:
        wait_for_records(out, 3, 120)
        return True

    def is_back(name: str, old_pid: int | None) -> bool:
        node = cluster.node(name)
        return node["alive"] and node["pid"] != old_pid

    for name in ["shape", "levelset"]:
        pid, began = cluster.node(name)["pid"], time.monotonic()
        psutil.Process(pid).kill()
        timed(f"{name} killed, three more frames", tracking, began)
        timed(f"{name} killed, back", lambda name=name, pid=pid: is_back(name, pid), began)

    pid, began = cluster.node("levelset")["pid"], time.monotonic()
    cluster.hosts["helper"].unplug()
    timed("cable cut, noticed", lambda: not cluster.node("levelset")["alive"], began)
    timed("cable cut, three more frames", tracking, began)
    timed("cable cut, Nomad knows", lambda: cluster.states()["helper"] != "ready", began)
    began = time.monotonic()
    cluster.hosts["helper"].plug_in()
    timed("cable reconnected, levelset back", lambda: is_back("levelset", None), began)
    timed("cable reconnected, Nomad knows", lambda: cluster.states()["helper"] == "ready", began)
    wait_for_records(out, 100)
    print("the helper kept its worker:", cluster.node("levelset")["pid"] == pid)


def experiment(folder: Path, hosts: dict[str, Host], python: str) -> None:
    """Runs on the host `main`."""
    launch_file, out = folder / "launch.toml", folder / "results"
    feed = RtspFeed(folder, write_clip(folder / "clip.mp4"), PASSWORD)
    source = feed.address.replace("://", "://user:${CAMERA}@")
    launch_file.write_text(
        LAUNCH.format(source=source, box=list(BOX), helper=hosts["helper"].address)
    )
    (folder / "secrets").mkdir()
    (folder / "secrets/CAMERA").write_text(PASSWORD)
    subprocess.run(
        [*CONTOURFLOW, "keys", folder / "keys", *hosts], check=True, stdout=subprocess.DEVNULL
    )
    deploy = ["deploy", "nomad", launch_file, "--out", folder, "--name", "job", "--python", python]
    subprocess.run([*CONTOURFLOW, *deploy], check=True, stdout=subprocess.DEVNULL)
    for path in [folder, *folder.rglob("*")]:
        os.chown(path, NOBODY, NOBODY)

    cluster = Cluster(folder, hosts)
    with ExitStack() as cleanup:
        cleanup.callback(cluster.end_leftovers)
        cleanup.enter_context(feed)
        cluster.start_agents(cleanup)
        cluster.nomad("job", "run", "-detach", "job.nomad.hcl")
        cleanup.callback(cluster.nomad, "job", "stop", "job")
        wait_for_records(out, 48, START_S)
        until(lambda: all(cluster.node(name)["alive"] for name in ["levelset", "levelset-2"]), 60)
        upset(cluster, out)

    indices = [record["frame"] for record in records_in(out)]
    tracked = sum(record["objects"][0]["status"] == "tracked" for record in records_in(out))
    print(f"{len(indices)} records, {tracked} tracked; load average {os.getloadavg()[0]:.1f}")
    if indices != sorted(set(indices)) or records_in(out)[-1]["objects"][0]["status"] != "tracked":
        sys.exit("frames were repeated, or the object was lost")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--hosts", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.hosts:
        hosts = {name: Host(*details) for name, details in json.loads(options.hosts).items()}
        folder = Path(tempfile.mkdtemp(prefix="contourflow-nomad-"))
        print(f"Logs and results: {folder}", flush=True)
        experiment(folder, hosts, options.python)
        return
    with two_hosts() as pair:
        details = {
            n: (h.namespace, h.address) for n, h in zip(["main", "helper"], pair, strict=True)
        }
        again = [sys.executable, "-m", "benchmarks.nomad", "--python", options.python]
        status = subprocess.call(pair[0].command(*again, "--hosts", json.dumps(details)))
    sys.exit(status)


if __name__ == "__main__":
    main()
