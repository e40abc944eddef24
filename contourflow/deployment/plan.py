"""What a scheduler must know of a launch: commands, paths and variables, as on the machines."""

import os
from dataclasses import dataclass
from pathlib import Path

from contourflow.integrations.mqtt.options import PASSWORD_VARIABLE as MQTT_PASSWORD
from contourflow.io.live import DEVICE, PUSH_PREFIX
from contourflow.io.live.credentials import variables_of
from contourflow.io.sources.rosbag import bag_named
from contourflow.pipeline.launch.model import PATH_SETTINGS, Launch, Process
from contourflow.pipeline.launch.services import service_options
from contourflow.settings import dotted

_PUSHED_OVER_IPC = f"{PUSH_PREFIX}ipc://"


@dataclass(frozen=True, slots=True, kw_only=True)
class DeployedNode:
    name: str
    host: str
    ends: bool  # Its stream has a last frame, so a clean exit is no reason to start it again.
    secrets: dict[str, str]  # For each `NAME_FILE`, the file. Never a secret itself.
    reads: list[Path]
    writes: list[Path]
    device: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class DeploymentPlan:
    name: str
    launch_file: Path
    tasks: list[DeployedNode]
    extras: list[str]
    python: Path  # On the machines, with contourflow installed.
    user: str | None

    @property
    def hosts(self) -> dict[str, list[DeployedNode]]:
        names = dict.fromkeys(task.host for task in self.tasks)
        return {host: [task for task in self.tasks if task.host == host] for host in names}

    @property
    def secret_files(self) -> list[str]:
        return sorted({file for task in self.tasks for file in task.secrets.values()})

    @property
    def written_folders(self) -> list[Path]:
        return sorted({folder for task in self.tasks for folder in task.writes})


def plan_of(
    launch: Launch, name: str, root: Path | None, python: Path, user: str | None
) -> DeploymentPlan:
    """`root` is where the launch file's folder lies on the machines, if not where it is here."""
    root = Path(os.path.normpath(root or launch.folder))
    extras = [service for service in launch.services if service != "metrics"]
    if any(not each.endless and bag_named(Path(each.source)) for each in launch.streams.values()):
        extras.append("bags")
    if any(each.classes for each in launch.streams.values()):
        extras.append("detect")
    return DeploymentPlan(
        name=name,
        launch_file=root / Path(launch.file).name,
        tasks=[_task(launch, process, root) for process in launch.processes.values()],
        extras=extras + ["accurate"] * launch.full_settings.uses_sam,
        python=python,
        user=user,
    )


def _task(launch: Launch, process: Process, root: Path) -> DeployedNode:
    def moved(paths: list[Path | None]) -> list[Path]:
        there = [
            root / path.relative_to(launch.folder) if path.is_relative_to(launch.folder) else path
            for path in paths
            if path is not None
        ]
        return [Path(os.path.normpath(path)) for path in there]

    settings = dict(dotted(launch.full_settings.model_dump()))
    reads = [launch.keys, *(Path(settings[key]) for key in PATH_SETTINGS if settings.get(key))]
    writes = [launch.sockets]
    variables = []
    stream = launch.streams[process.stream] if process.stream else None
    device = None
    if stream and process.role == "capture":
        if stream.endless:
            variables, device = variables_of(stream.source), _device(stream.source)
            reads.append(stream.ca_file)
        else:
            reads.append(bag_named(Path(stream.source)) or Path(stream.source))
        if stream.source.startswith(_PUSHED_OVER_IPC):
            writes.append(Path(stream.source.removeprefix(_PUSHED_OVER_IPC)).parent)
    elif stream:
        reads += [*stream.input_files, stream.detector]
        writes.append(launch.out)
    elif process.node == "detector":
        reads += [each.detector for each in launch.streams.values()]
    elif process.role == "service":
        for _, value in service_options(launch, process.name):
            if isinstance(value, Path):
                reads.append(value)
            elif isinstance(value, str):
                variables += variables_of(value, MQTT_PASSWORD)
            elif isinstance(value, dict):
                variables += [name for text in value.values() for name in variables_of(text)]
    return DeployedNode(
        name=process.name,
        host=process.host,
        ends=stream is not None and (not stream.endless or stream.frames is not None),
        secrets={f"{variable}_FILE": str(root / "secrets" / variable) for variable in variables},
        reads=[root, *(path for path in dict.fromkeys(moved(reads)) if root not in path.parents)],
        writes=moved(writes),
        device=device,
    )


def _device(source: str) -> str | None:
    if not DEVICE.fullmatch(source):
        return None
    return f"/dev/video{source}" if source.isdigit() else source
