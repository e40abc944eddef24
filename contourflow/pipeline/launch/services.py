"""Service nodes: integrations that use only the client, and so cannot hold up tracking.

A service's module offers a pydantic model as `OPTIONS`, `check(options)` and
`serve(options, clients, announce, launch)`.
"""

from importlib import import_module
from pathlib import Path

from pydantic import BaseModel

from contourflow.errors import error_context
from contourflow.pipeline.launch.model import SERVICES, Launch
from contourflow.settings.base import check_table, located


def service_options(launch: Launch, name: str) -> BaseModel:
    model = import_module(SERVICES[name]).OPTIONS
    with error_context(launch.file):
        options: BaseModel = check_table(model, launch.services[name], launch.folder, name)
        paths = {key: located(v, launch.folder) for key, v in options if isinstance(v, Path)}
    return options.model_copy(update=paths)


def check_service(launch: Launch, name: str) -> None:
    import_module(SERVICES[name]).check(service_options(launch, name))
