"""Service nodes: integrations that use only the client, and so cannot hold up tracking.

A service's module offers a pydantic `Options`, `check(options)` and
`serve(options, clients, announce)`.
"""

import signal
import sys
from importlib import import_module
from pathlib import Path

from pydantic import BaseModel

from contourflow.io.table import located
from contourflow.pipeline.duty import Duty
from contourflow.pipeline.launch import SERVICES, Launch, blaming
from contourflow.pipeline.placement import Process, endpoint_of, peers_of
from contourflow.pipeline.tables import check_table


def service_options(launch: Launch, name: str) -> BaseModel:
    model = import_module(SERVICES[name]).Options
    with blaming(launch.file):
        options: BaseModel = check_table(model, launch.services[name], launch.folder, name)
        paths = {key: located(v, launch.folder) for key, v in options if isinstance(v, Path)}
    return options.model_copy(update=paths)


def check_service(launch: Launch, name: str) -> None:
    import_module(SERVICES[name]).check(service_options(launch, name))


def serve_service(launch: Launch, process: Process, duty: Duty) -> None:
    from contourflow.client import Client

    # After a restart the backlog would repeat events that were already passed on.
    backlog = bool(duty.run) and duty.restarts == 0
    clients = {
        each.stream: Client(endpoint_of(launch, each, process.host), backlog=backlog)
        for each in peers_of(launch, process)
    }

    def leave(*_: object) -> None:
        for client in clients.values():
            client.close()
        sys.exit(0)

    signal.signal(signal.SIGTERM, leave)
    options = service_options(launch, process.name)
    duty.report("ready", {})
    import_module(SERVICES[process.name]).serve(
        options, clients, lambda text: duty.report("announce", {"text": text})
    )
