"""Edits a folder, exports it and kills its coordinator at random: python -m … FOLDER STAGES ROUNDS

It is a process of its own, so that it can fork coordinators that need no time to load.
Prints for each round the digests of the exports before, during and after the kill, and at the end.
"""

import hashlib
import json
import os
import random
import signal
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

from contourflow.cli.export import export
from contourflow.pipeline.context import RunContext
from contourflow.pipeline.coordinator.reopen import reopening_launch
from contourflow.transports.discovery import ENDPOINT_FILE
from tests.support.results import call
from tests.support.sessions import connect, opened, saved, serve_open

FORMATS = ("coco", "counts")  # One reads every mask, and the other every event.


def exported(out):
    texts = (call(export, out, "--format", each, "--out", "-") for each in FORMATS)
    return [hashlib.sha256(text.encode()).hexdigest()[:12] for text in texts]


@contextmanager
def coordinator(out, stages):
    launch = reopening_launch(out, None, stages=stages)
    (out / ENDPOINT_FILE).unlink(missing_ok=True)
    if not (pid := os.fork()):
        try:
            serve_open(launch, RunContext(run="test", resume=True))
        finally:
            os._exit(1)
    try:
        yield pid, connect(out)
    finally:
        os.kill(pid, signal.SIGKILL)
        assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -signal.SIGKILL


def edit(client, rng):
    status = client.status()
    frame, x = rng.randrange(1, status["frames"]), rng.randrange(20, 100)
    choice = rng.random()
    if status["history"]["undo"] > 3:
        client.undo()
    elif choice < 0.6:
        client.edit(frame, 1, point=(x, 30))
    elif choice < 0.8:
        client.erase(1, frame)
    else:
        client.set_zones([{"name": f"to {x}", "polygon": [0, 0, x, 0, x, 95, 0, 95]}])


def main(out, stages, rounds):
    rng, longest_s, rows = random.Random(0), 0.05, []
    with opened(out, stages=stages) as client:  # Loads all that the forks need.
        client.edit(3, 1, point=(60, 30))
        client.set_zones([{"name": "all", "polygon": [0, 0, 127, 0, 127, 95, 0, 95]}])
        saved(client)
    for number in range(rounds + 1):
        with coordinator(out, stages) as (pid, client):
            saved(client)
            before = exported(out)
            if rows:
                rows[-1]["new"] = before
            if number == rounds:
                break
            edit(client, rng)
            kill = threading.Timer(rng.uniform(0, longest_s), os.kill, (pid, signal.SIGKILL))
            kill.start()
            seen = [exported(out)]
            while kill.is_alive():
                seen.append(exported(out))
        rows.append({"old": before, "during": seen, "after": exported(out)})
        # Kills gather around the moment of the swap, however fast the machine is.
        longest_s = min(longest_s * (1.2 if rows[-1]["after"] == before else 1 / 1.2), 1)
    print(json.dumps(rows))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
