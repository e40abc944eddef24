"""The files for each scheduler, and the commands that put them to work."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import jinja2

from contourflow.deployment import quoting
from contourflow.deployment.image import image_files
from contourflow.deployment.plan import Plan
from contourflow.errors import InputError


@dataclass(frozen=True, slots=True, kw_only=True)
class Site:
    """How the machines are set up."""

    python: Path  # Has contourflow installed.
    user: str | None


@dataclass(frozen=True, slots=True)
class Deployment:
    files: dict[str, bytes]  # By path inside the folder that they are written to.
    steps: list[str]  # Shell commands, run in that folder.

    def write(self, folder: Path, overwrite: bool) -> None:
        # People edit these files, so changed ones are not replaced unasked.
        for name, content in self.files.items():
            if (
                not overwrite
                and (folder / name).exists()
                and (folder / name).read_bytes() != content
            ):
                raise InputError(f"{folder / name} exists and differs: pass --overwrite")
        for name, content in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)


def nomad(plan: Plan, site: Site) -> Deployment:
    job = f"{plan.name}.nomad.hcl"
    files = {job: _render("job.nomad.hcl", plan=plan, site=site)}
    steps = []
    for host in plan.hosts:
        files[f"client-{host}.hcl"] = _render("client.hcl", host=host)
        steps.append(f"sudo cp client-{host}.hcl /etc/nomad.d/  # on {host}; then restart Nomad")
    return Deployment(files, [*steps, f"nomad job run {job}"])


def systemd(plan: Plan, site: Site) -> Deployment:
    user = site.user or "contourflow"
    if user.isdigit() or ":" in user:
        raise InputError(f"--user {user}: systemd units take a user's name")
    files = {}
    steps = [] if site.user else [f"sudo useradd --system {user}"]
    steps += _make_folders(plan, f"-o {user}")
    for host, tasks in plan.hosts.items():
        target = f"{plan.name}-{host}.target"
        files[f"{host}/{target}"] = _render("host.target", plan=plan, host=host, tasks=tasks)
        for task in tasks:
            files[f"{host}/{plan.name}-{task.name}.service"] = _render(
                "node.service", plan=plan, site=site, task=task, user=user
            )
        steps.append(
            f"sudo cp {host}/* /etc/systemd/system/ && sudo systemctl daemon-reload "
            f"&& sudo systemctl enable --now {target}  # on {host}"
        )
    return Deployment(files, steps)


def compose(plan: Plan, site: Site) -> Deployment:
    uid, _, gid = (site.user or "1000").partition(":")
    if not (uid.isdigit() and (gid := gid or uid).isdigit()):
        raise InputError(f"--user {site.user}: containers take numbers, as in 1000:1000")
    files = image_files(plan.extras) | {
        "image/Dockerfile": _render("Dockerfile"),
        "compose.yaml": _render("compose.yaml", plan=plan, user=f"{uid}:{gid}"),
    }
    steps = _make_folders(plan, f"-o {uid} -g {gid}")
    if len(plan.hosts) == 1:
        return Deployment(files, [*steps, "docker compose up --build -d"])
    steps += [f"docker compose --profile host-{h} up --build -d  # on {h}" for h in plan.hosts]
    return Deployment(files, steps)


SCHEDULERS: dict[str, Callable[[Plan, Site], Deployment]] = {
    "nomad": nomad,
    "systemd": systemd,
    "compose": compose,
}


def _make_folders(plan: Plan, owner: str) -> list[str]:
    paths = [shlex.quote(str(folder)) for folder in plan.written_folders]
    return [f"[ -d {path} ] || sudo install -d -m 700 {owner} {path}" for path in paths]


def _render(template: str, **facts: object) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        hcl=quoting.hcl,
        compose=quoting.compose,
        unit_word=quoting.unit_word,
        unit_argument=quoting.unit_argument,
    )
    return environment.get_template(f"{template}.j2").render(facts).encode()
