"""Merge, split, swap and label on a finished file: all results follow, and nothing is tracked."""

import json

import numpy as np
import pytest
from PIL import Image

from contourflow import InputError
from contourflow.cli.main import main
from tests.support.footage import GATE, PARKED_BOX, write_frames
from tests.support.processes import records_in, summary_of
from tests.support.sessions import opened, saved

FRAMES = 36
SCALE = {"pixels": [[0, 0], [100, 0]], "metres": 2}


def owners(out):
    """By frame, the ids of the walker and of the parked disc. The masks must agree."""
    found = []
    for record in records_in(out):
        mask = np.array(Image.open(out / f"masks/{record['frame']:05}.png"))
        seen = {each["centroid"][1] > 48: each["id"] for each in record["objects"] if each["bbox"]}
        found.append((seen.get(False, 0), seen.get(True, 0)))
        assert found[-1] == (mask[24, 20 + 2 * record["frame"]], mask[72, 100])
    return found


def rows(out, name, *keys):
    lines = map(json.loads, (out / name).read_text().splitlines())
    return sorted(tuple(each[key] for key in keys) for each in lines)


def test_edits_of_identity_change_every_result_and_can_be_undone(tmp_path, capsys):
    out, frames = tmp_path / "out", write_frames(tmp_path / "frames", range(FRAMES))
    options = ["--box", "6,10,28,28", "--box", PARKED_BOX, "--in-process", "--no-overlay"]
    assert main(["track", str(frames), "--out", str(out), *options]) == 0

    def control(action, *arguments):
        assert main(["control", action, str(out), *map(str, arguments)]) == 0
        saved(client)
        return owners(out)

    with opened(out) as client:
        client.set_zones(lines=[GATE])
        saved(client)
        before, calls = records_in(out), summary_of(out)["stages"]["levelset"]["calls"]
        assert owners(out) == [(1, 2)] * FRAMES

        assert control("split", 1, "--at", 10) == [(1, 2)] * 10 + [(3, 2)] * 26
        assert capsys.readouterr().out.endswith("3\n")
        assert rows(out, "events.jsonl", "type", "id") == [("cross", 3)]
        spans = rows(out, "objects.jsonl", "id", "first_frame", "last_frame")
        assert spans == [(1, 0, 9), (2, 0, 35), (3, 10, 35)]

        assert control("swap", 3, 2, "--at", 20) == [(1, 2)] * 10 + [(3, 2)] * 10 + [(2, 3)] * 16
        assert client.status()["history"]["next_undo"] == {"kind": "swap", "object": 3, "frame": 20}
        assert control("merge", 1, 3) == [(1, 2)] * 20 + [(2, 1)] * 16
        assert client.status()["objects"] == [1, 2]
        control("label", 2, "ball")
        assert rows(out, "objects.jsonl", "id", "label") == [(1, None), (2, "ball")]
        assert control("remove", 2, "--at", 4, "--up-to")[4:6] == [(1, 0), (1, 2)]
        assert summary_of(out)["stages"]["levelset"]["calls"] == calls

        for wrong, message in [
            (lambda: client.merge(1, 2), "both in view, apart, from frame 5"),
            (lambda: client.merge(1, 3), "no object has id 3"),
            (lambda: client.swap(1, 1, 5), "two different ids"),
            (lambda: client.split(2, 5), "not in view before frame 5"),
            (lambda: client.split(1, 99), "99"),
            (lambda: client.label(1, "x" * 999), "a label must be"),
        ]:
            with pytest.raises(InputError, match=message):
                wrong()

        # A correction stays within the part that its id has there.
        client.edit(15, 1, box=(36, 10, 28, 28))
        saved(client)
        assert owners(out)[5:] == [(1, 2)] * 15 + [(2, 1)] * 16
        assert client.frame(15).record["fixed"] == [1]

        client.set_ground(scale=SCALE)
        saved(client)
        assert client.ground() == {"scale": SCALE, "size": [128, 96]}
        assert records_in(out)[0]["objects"][0]["ground"] == pytest.approx([0.41, 0.49], abs=0.02)

    with opened(out) as client:
        assert client.ground()["scale"] == SCALE
        assert [client.undo() for _ in range(7)] == [None, 15, 4, None, 10, 20, 10]
        saved(client)
        assert records_in(out) == before
