"""Service nodes: integrations that use only the client, and so cannot hold up tracking.

A service's module offers a pydantic `Options`, `check(options)` and
`serve(options, clients, announce)`.
"""

from importlib import import_module
from pathlib import Path

from pydantic import BaseModel

from contourflow.errors import blaming
from contourflow.io.table import located
from contourflow.pipeline.launch import SERVICES, Launch
from contourflow.pipeline.tables import check_table


def service_options(launch: Launch, name: str) -> BaseModel:
    model = import_module(SERVICES[name]).Options
    with blaming(launch.file):
        options: BaseModel = check_table(model, launch.services[name], launch.folder, name)
        paths = {key: located(v, launch.folder) for key, v in options if isinstance(v, Path)}
    return options.model_copy(update=paths)


def check_service(launch: Launch, name: str) -> None:
    import_module(SERVICES[name]).check(service_options(launch, name))
