"""The files for each scheduler, and the commands that install them."""

import json
import shlex
from dataclasses import dataclass
from pathlib import Path

import jinja2

from contourflow.deployment.doctor import requirements
from contourflow.deployment.plan import DeploymentPlan
from contourflow.errors import InputError


@dataclass(frozen=True, slots=True)
class Deployment:
    files: dict[str, bytes]  # By path inside the folder that they are written to.
    steps: list[str]  # Shell commands, run in that folder.

    def write(self, folder: Path, overwrite: bool) -> None:
        # People edit these files, so changed ones are not replaced unasked.
        for name, content in self.files.items():
            path = folder / name
            if not overwrite and path.exists() and path.read_bytes() != content:
                raise InputError(f"{path} exists and differs: pass --overwrite")
        for name, content in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)


def nomad(plan: DeploymentPlan) -> Deployment:
    job = f"{plan.name}.nomad.hcl"
    files = {job: _render("job.nomad.hcl", plan=plan)}
    steps = []
    for host in plan.hosts:
        files[f"client-{host}.hcl"] = _render("client.hcl", host=host)
        steps.append(f"sudo cp client-{host}.hcl /etc/nomad.d/  # on {host}; then restart Nomad")
    return Deployment(files, [*steps, f"nomad job run {job}"])


def systemd(plan: DeploymentPlan) -> Deployment:
    user = plan.user or "contourflow"
    if user.isdigit() or ":" in user:
        raise InputError(f"--user {user}: systemd units take a user's name")
    files = {}
    steps = [] if plan.user else [f"sudo useradd --system {user}"]
    steps += _make_folders(plan, f"-o {user}")
    for host, tasks in plan.hosts.items():
        target = f"{plan.name}-{host}.target"
        files[f"{host}/{target}"] = _render("host.target", plan=plan, host=host, tasks=tasks)
        for task in tasks:
            files[f"{host}/{plan.name}-{task.name}.service"] = _render(
                "node.service", plan=plan, task=task, user=user
            )
        steps.append(
            f"sudo cp {host}/* /etc/systemd/system/ && sudo systemctl daemon-reload "
            f"&& sudo systemctl enable --now {target}  # on {host}"
        )
    return Deployment(files, steps)


def compose(plan: DeploymentPlan) -> Deployment:
    uid, _, gid = (plan.user or "1000").partition(":")
    if not (uid.isdigit() and (gid := gid or uid).isdigit()):
        raise InputError(f"--user {plan.user}: containers take numbers, as in 1000:1000")
    files = _image_files(plan.extras) | {
        "image/Dockerfile": _render("Dockerfile"),
        "compose.yaml": _render("compose.yaml", plan=plan, user=f"{uid}:{gid}"),
    }
    steps = _make_folders(plan, f"-o {uid} -g {gid}")
    if len(plan.hosts) == 1:
        return Deployment(files, [*steps, "docker compose up --build -d"])
    steps += [f"docker compose --profile host-{h} up --build -d  # on {h}" for h in plan.hosts]
    return Deployment(files, steps)


SCHEDULERS = {"nomad": nomad, "systemd": systemd, "compose": compose}


def _image_files(extras: list[str]) -> dict[str, bytes]:
    """Copying the package makes the image match the release that wrote its Compose file."""
    package = Path(__file__).parents[1]
    files = {
        f"image/{path.relative_to(package.parent).as_posix()}": path.read_bytes()
        for path in package.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    listed = "".join(f"{requirement}\n" for requirement in requirements(None, *extras))
    return files | {"image/requirements.txt": listed.encode()}


def _make_folders(plan: DeploymentPlan, owner: str) -> list[str]:
    paths = [shlex.quote(str(folder)) for folder in plan.written_folders]
    return [f"[ -d {path} ] || sudo install -d -m 700 {owner} {path}" for path in paths]


def _render(template: str, **variables: object) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    # Each quotes a path or name so that the scheduler reads it back as the same text.
    environment.filters.update(
        hcl=_quote_hcl,
        compose=lambda value: _quote(value).replace("$", "$$"),
        unit_word=lambda value: _quote(value).replace("%", "%%"),
        # systemd expands variables only in a command's arguments.
        unit_argument=lambda value: _quote(value).replace("%", "%%").replace("$", "$$"),
    )
    return environment.get_template(f"{template}.j2").render(variables).encode()


def _quote(value: object) -> str:
    if not (text := str(value)).isprintable():
        raise InputError(f"{text!r} holds a control character: rename it")
    return json.dumps(text, ensure_ascii=False)


def _quote_hcl(value: object) -> str:
    quoted = _quote(value)
    # Nomad expands ${…} again when the task starts, and has no escape for that.
    if "${" in quoted:
        raise InputError(f"{value}: Nomad cannot pass on a path that holds '${{': rename it")
    return quoted.replace("%{", "%%{")
