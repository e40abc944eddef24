"""`contourflow keys`."""

from pathlib import Path

import click

from contourflow.cli.options import PATH


@click.command("keys")
@click.argument("folder", type=PATH, default="keys")
@click.argument("names", nargs=-1)
def command(folder: Path, names: tuple[str, ...]) -> None:
    """Make a CURVE key pair in FOLDER for each host or client in NAMES; by default, for `main`.

    Give each one its own NAME.key_secret, and the .key files of all that it should trust.
    Keys that exist are kept.
    """
    from contourflow.transports.endpoint import DEFAULT_HOST
    from contourflow.transports.keys import create_keys

    for name in names or [DEFAULT_HOST]:
        verb = "made" if create_keys(folder, name) else "kept"
        click.echo(f"{verb} {folder / name}.key and {folder / name}.key_secret")
