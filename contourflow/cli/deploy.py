"""The commands that set machines up: `deploy`, `keys` and `doctor`."""

import re
import sys
from functools import partial
from pathlib import Path

import click

from contourflow.cli.options import PATH
from contourflow.errors import InputError, nearest_name


@click.command()
@click.argument("scheduler", type=click.Choice(["nomad", "systemd", "compose"]))
@click.argument("launch_file", metavar="LAUNCH.toml", type=PATH)
@click.option("--out", type=PATH, help="Default: deploy/SCHEDULER.")
@click.option("--name", help="Of the job, units or project. Default: from the launch file's name.")
@click.option(
    "--root",
    type=PATH,
    help="Where the launch file's folder lies on the machines. Default: where it is here.",
)
@click.option(
    "--python",
    type=PATH,
    default=sys.executable,
    help="The machines' Python that has contourflow. Default: this one.",
)
@click.option("--user", help="Who runs the nodes: a name, or UID:GID for Compose.")
@click.option("--overwrite", is_flag=True, help="Replace files that differ.")
def deploy(
    scheduler: str,
    launch_file: Path,
    out: Path | None,
    name: str | None,
    root: Path | None,
    python: Path,
    user: str | None,
    overwrite: bool,
) -> None:
    """Write a Nomad job, systemd units or a Compose file for a launch file.

    Each process becomes one `contourflow node`. The files refer to the launch file, its keys and
    its passwords by path, and hold none of them.
    """
    from contourflow.deployment.plan import plan_of
    from contourflow.deployment.render import SCHEDULERS
    from contourflow.io.live.credentials import redact
    from contourflow.pipeline.launch import load_launch
    from contourflow.transports.keys import NAME

    name = name or re.sub(r"[^a-z0-9]+", "-", f"contourflow-{launch_file.stem.lower()}")[:40]
    if not NAME.fullmatch(name):
        raise InputError(f"--name {name!r} may hold only letters, digits, - and _, 40 at most")
    if user is not None and not re.fullmatch(r"\w[\w.-]*|\d+:\d+", user, re.ASCII):
        raise InputError(f"--user {user!r} is neither a user's name nor UID:GID")
    for option, path in [("--root", root), ("--python", python)]:
        if path is not None and not path.is_absolute():
            raise InputError(f"{option} {path}: give the whole path, from /")

    launch = load_launch(launch_file)
    plan = plan_of(launch, name, root, python, user)
    deployment = SCHEDULERS[scheduler](plan)
    out = out or Path("deploy", scheduler)
    try:
        deployment.write(out, overwrite)
    except OSError as error:
        raise InputError(f"{error.filename or out}: cannot write there: {error.strerror}") from None

    click.echo(f"Wrote {len(plan.tasks)} nodes on {', '.join(plan.hosts)} to {out}.")
    click.echo(f"Each machine needs {plan.launch_file}{', and its keys' if launch.keys else ''}.")
    for file in plan.secret_files:
        click.echo(f"Put the secret in {file}, readable by the nodes' user alone.")
    for stream, table in launch.streams.items():
        if redact(table.source) != table.source:
            click.echo(f"streams.{stream}.source holds a secret: write ${{NAME}} in its place.")
    click.echo(f"Then, in {out}:")
    for step in deployment.steps:
        click.echo(f"  {step}")


@click.command()
@click.argument("folder", type=PATH, default="keys")
@click.argument("names", nargs=-1)
def keys(folder: Path, names: tuple[str, ...]) -> None:
    """Make a CURVE key pair in FOLDER for each host or client in NAMES; by default, for `main`.

    Give each one its own NAME.key_secret, and the .key files of all that it should trust.
    Keys that exist are kept.
    """
    from contourflow.transports.endpoint import DEFAULT_HOST
    from contourflow.transports.keys import create_keys

    for name in names or [DEFAULT_HOST]:
        verb = "made" if create_keys(folder, name) else "kept"
        click.echo(f"{verb} {folder / name}.key and {folder / name}.key_secret")


@click.command()
@click.argument("target", metavar="[LAUNCH.toml | SOURCE]", required=False)
@click.option("--host", default="main", help="Which host of the launch file this machine is.")
@click.option("--ca-file", type=PATH, help="Trust this PEM certificate for a TLS source.")
@click.option("--insecure", is_flag=True, help="Accept any certificate from a TLS source.")
def doctor(target: str | None, host: str, ca_file: Path | None, insecure: bool) -> None:
    """Check this installation, and perhaps a source or all that a launch file needs.

    The status is 1 if a check failed.
    """
    from contourflow.deployment.doctor import Advice, check_source, launch_checks, machine_checks
    from contourflow.io.live.credentials import redact
    from contourflow.pipeline.launch import load_launch

    checks = list(machine_checks())
    if target is not None and target.lower().endswith(".toml"):
        if ca_file or insecure:
            raise InputError(f"{target}: set `ca_file` or `insecure` in the file's stream instead")
        launch = load_launch(target)
        hosts = {process.host for process in launch.processes.values()}
        if host not in hosts:
            raise InputError(f"{target} has no host {host!r}: {nearest_name(host, hosts)}")
        checks += launch_checks(launch, host)
    elif target is not None:
        checks.append(("source", partial(check_source, target, ca_file, insecure)))

    results = set()
    for subject, check in checks:
        try:
            result, finding = "ok", check()
        except Advice as advice:
            result, finding = "note", str(advice)
        except Exception as error:  # A broken installation can fail in any way.
            result, finding = "FAIL", str(error) or type(error).__name__
        results.add(result)
        click.echo(f"{result:5} {subject:15} {redact(finding)}")
    if "FAIL" in results:
        sys.exit(1)
