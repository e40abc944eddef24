"""Two machines made of network namespaces. One cable joins them, and no route leads out."""

import os
import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from tests.support.requirements import require, require_program

NOBODY = 65534


@dataclass(frozen=True)
class Host:
    namespace: str
    address: str

    def command(self, *words, user=None):
        """`words` as a command that runs on this host. The program keeps the command's pid."""
        enter = [require_program("nsenter"), f"--net=/run/netns/{self.namespace}"]
        become = [] if user is None else [f"--setuid={user}", f"--setgid={user}"]
        return [*enter, *become, *map(str, words)]

    def ip(self, words):
        subprocess.run([require_program("ip"), "-n", self.namespace, *words.split()], check=True)

    def unplug(self):
        self.ip("link set cable down")

    def plug_in(self):
        self.ip("link set cable up")


@contextmanager
def two_hosts():
    ip = require_program("ip")
    hosts = [Host(f"contourflow-{os.getpid()}-{n}", f"192.0.2.{n}") for n in (1, 2)]
    with ExitStack() as cleanup:
        for host in hosts:
            made = subprocess.run([ip, "netns", "add", host.namespace], check=False)
            require(made.returncode == 0, "needs the right to make network namespaces")
            cleanup.callback(subprocess.run, [ip, "netns", "delete", host.namespace], check=True)
        hosts[0].ip(f"link add cable type veth peer name cable netns {hosts[1].namespace}")
        for host in hosts:
            host.ip(f"address add {host.address}/24 dev cable")
            host.ip("link set lo up")
            host.plug_in()
        yield hosts
