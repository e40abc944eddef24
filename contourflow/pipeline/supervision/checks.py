"""What is checked before a launch's processes start."""

from pathlib import Path

from contourflow.errors import InputError, error_context
from contourflow.io.output.layout import check_output
from contourflow.pipeline.context import RunContext
from contourflow.pipeline.launch.model import Launch


def check_prompts(launch: Launch) -> None:
    for name, stream in launch.streams.items():
        # A live stream may begin empty, and get its objects through the control channel.
        controlled = launch.view is not None or (launch.file and stream.drops_frames)
        if not (stream.has_start or controlled):
            keys = "mask, box, polygon, point, auto or detect, or add a [view] table"
            options = (
                "--mask, --box, --polygon, --point, --auto or --detect, or pick one with --view"
            )
            with error_context(launch.file and f"{launch.file}: streams.{name}"):
                raise InputError(f"no object to track: give {keys if launch.file else options}")


def check_results(launch: Launch, name: str, run_context: RunContext) -> None:
    stream = launch.streams[name]
    inputs = stream.input_files + ([] if stream.endless else [Path(stream.source)])
    inputs += [stream.prompts] if stream.prompts and not run_context.resume else []
    check_output(launch.output_of(name), run_context.overwrite, run_context.resume, inputs)
