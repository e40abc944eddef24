"""`contourflow doctor`."""

import sys
from functools import partial
from pathlib import Path

import click

from contourflow.cli.options import PATH
from contourflow.errors import InputError, nearest_name


@click.command("doctor")
@click.argument("target", metavar="[LAUNCH.toml | SOURCE]", required=False)
@click.option("--host", default="main", help="Which host of the launch file this machine is.")
@click.option("--ca-file", type=PATH, help="Trust this PEM certificate for a TLS source.")
@click.option("--insecure", is_flag=True, help="Accept any certificate from a TLS source.")
def command(target: str | None, host: str, ca_file: Path | None, insecure: bool) -> None:
    """Check this installation, and perhaps a source or all that a launch file needs.

    The status is 1 if a check failed.
    """
    from contourflow.deployment.doctor import Advice, check_source, launch_checks, machine_checks
    from contourflow.io.live.credentials import redact
    from contourflow.pipeline.launch.model import load_launch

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

    verdicts = set()
    for subject, check in checks:
        try:
            verdict, finding = "ok", check()
        except Advice as advice:
            verdict, finding = "note", str(advice)
        except Exception as error:  # A broken installation can fail in any way.
            verdict, finding = "FAIL", str(error) or type(error).__name__
        verdicts.add(verdict)
        click.echo(f"{verdict:5} {subject:15} {redact(finding)}")
    if "FAIL" in verdicts:
        sys.exit(1)
