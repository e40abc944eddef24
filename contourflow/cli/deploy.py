"""`contourflow deploy`."""

import re
import sys
from pathlib import Path

import click

from contourflow.cli.options import PATH
from contourflow.errors import InputError


@click.command("deploy")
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
def command(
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
    from contourflow.deployment.render import SCHEDULERS, Site
    from contourflow.io.live.credentials import redact
    from contourflow.pipeline.launch.model import load_launch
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
    plan = plan_of(launch, name, root)
    deployment = SCHEDULERS[scheduler](plan, Site(python=python, user=user))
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
