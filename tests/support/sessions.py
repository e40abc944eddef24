"""A file's coordinator with no other process, which opens a folder in a fraction of a second."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from contourflow import InputError
from contourflow.client import Client, Unavailable
from contourflow.pipeline.context import RunContext
from contourflow.pipeline.coordinator.reopen import reopening_launch
from contourflow.pipeline.launch import load_launch
from contourflow.pipeline.supervision.entry import serve
from contourflow.transports.discovery import ENDPOINT_FILE
from tests.support.processes import until


def serve_open(launch, context):
    """As with a page open: it waits for edits."""
    (launch.out / ".state").mkdir(parents=True, exist_ok=True)
    (launch.out / ".state/.page").write_text(context.run)
    serve(launch, launch.processes["coordinator"], context, in_process=True)


def connect(out, has_ended=lambda: False):
    until(lambda: (out / ENDPOINT_FILE).exists() or has_ended(), step_s=0.002)
    client = Client(out, timeout=1)

    def is_up():
        with suppress(Unavailable):
            return client.status()["file"]

    until(lambda: has_ended() or is_up(), step_s=0.01)
    client.timeout = 60
    return client


def saved(client):
    until(lambda: client.status()["state"] == "finished", step_s=0.02)


@contextmanager
def opened(target, **options):
    """Gives a client of a result folder, as under `edit`, or of a launch file, as when resumed."""
    launch = load_launch(target) if target.is_file() else reopening_launch(target, None, **options)
    context = RunContext(run="test", resume=True)
    (launch.out / ENDPOINT_FILE).unlink(missing_ok=True)
    with ThreadPoolExecutor(1) as thread:
        serving = thread.submit(serve_open, launch, context)
        try:
            yield connect(launch.out, serving.done)
        finally:
            context.stop.requested = True
            with suppress(InputError, Unavailable):  # Any command wakes it.
                Client(launch.out, timeout=0.1).play()
            serving.result()
