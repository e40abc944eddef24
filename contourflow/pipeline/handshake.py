"""How a process says who it is, so that a coordinator never mixes launches or releases."""

import hashlib
import json
import os
import secrets
from importlib.metadata import version
from pathlib import Path
from typing import Any

from contourflow.pipeline.graph import NodeSpec
from contourflow.pipeline.launch.model import PATH_SETTINGS, Launch, Process
from contourflow.settings import dotted

RELEASE = version("contourflow")


def hello_reply(launch: Launch, process: Process) -> dict[str, Any]:
    """Made once. Its `instance` tells a process from the next, as ids repeat in containers."""
    return {
        "release": RELEASE,
        "pid": os.getpid(),
        "instance": secrets.token_hex(8),
        "recipe": config_hash(launch, process),
    }


def config_hash(launch: Launch, process: Process) -> str:
    """A digest of what decides the process's answers."""
    facts = [process.node, process.stream]
    if process.role == "worker":
        facts += [spec_of(launch, process.node).stage, json.dumps(portable_settings(launch))]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]


def portable_settings(launch: Launch) -> dict[str, Any]:
    """The settings without folders, which differ between machines."""
    settings = dict(dotted(launch.full_settings.model_dump(mode="json")))
    return settings | {key: settings[key] and Path(settings[key]).name for key in PATH_SETTINGS}


def spec_of(launch: Launch, node: str) -> NodeSpec:
    graphs = map(launch.graph_of, launch.streams)
    return next(graph.nodes[node] for graph in graphs if node in graph.nodes)
