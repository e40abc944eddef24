"""The process of a service: gives it a client for each stream, and lets it serve."""

import signal
import sys
from importlib import import_module

from contourflow.client import Client
from contourflow.integrations.alerts import remember_page
from contourflow.pipeline.context import RunContext
from contourflow.pipeline.launch.model import SERVICES, Launch, Process
from contourflow.pipeline.launch.processes import endpoint_of, peers_of
from contourflow.pipeline.launch.services import service_options


def serve_service(launch: Launch, process: Process, run_context: RunContext) -> None:
    # After a restart the backlog would repeat events that were already passed on.
    backlog = bool(run_context.run) and run_context.restarts == 0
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
    run_context.report("ready", {})

    def announce(text: str) -> None:
        if process.name == "view":
            remember_page(launch, text)
        run_context.report("announce", {"text": text})

    import_module(SERVICES[process.name]).serve(options, clients, announce, launch)
