"""`contourflow status`."""

import json
from pathlib import Path
from typing import Any

import click

from contourflow.cli.options import client_options

_TIMEOUT_S = 3
_ROW = "  {:<22} {:<6} {:>8} {:>9} {:>8} {:>11}  {}"


@click.command("status")
@click.argument("graph", default=".")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, by stream.")
@client_options
def command(graph: str, as_json: bool, stream: str | None, keys: Path | None, host: str) -> int:
    """Show each node of a running graph: alive, restarts, rate and latency.

    GRAPH is its results folder, its launch file or its coordinator's address. The exit status is
    1 if a node is down.
    """
    from concurrent.futures import ThreadPoolExecutor

    from contourflow.client import Client, Unavailable, find_streams

    def ask(name: str) -> dict[str, Any]:
        try:
            return Client(graph, name or None, keys=keys, host=host, timeout=_TIMEOUT_S).status()
        except Unavailable as error:
            return {"stream": name or graph, "state": "down", "problem": str(error)}

    names = [stream] if stream else list(find_streams(graph, keys=keys, host=host))
    with ThreadPoolExecutor(16) as threads:
        statuses = list(threads.map(ask, names))
    if as_json:
        click.echo(json.dumps({status["stream"]: status for status in statuses}, indent=2))
    else:
        click.echo("\n\n".join(map(_table, statuses)))
    nodes = [node for status in statuses for node in status.get("nodes", {"": {}}).values()]
    return 0 if all(node.get("alive") for node in nodes) else 1


def _table(status: dict[str, Any]) -> str:
    if status["state"] == "down":
        return f"{status['stream']}: the coordinator is down ({status['problem']})"
    source = status["source"]
    silence = "" if source["state"] == "ok" else f" for {source['silent_s']:.0f} s"
    lines = [
        f"{status['stream']}: {status['state']}, {status['frames']} frames, {status['fps']} fps, "
        f"{status['dropped']} dropped, {status['skipped']} skipped, objects {status['objects']}",
        f"  source {source['name']}: {source['state']}{silence}",
        _ROW.format("node", "alive", "pid", "restarts", "rate/s", "latency ms", ""),
    ]
    for name, node in status["nodes"].items():
        figures = [node[key] for key in ("pid", "restarts", "rate", "latency_ms")]
        cells = ["-" if figure is None else figure for figure in figures]
        lines.append(
            _ROW.format(name, "yes" if node["alive"] else "NO", *cells, node["problem"] or "")
        )
    return "\n".join(line.rstrip() for line in lines)
