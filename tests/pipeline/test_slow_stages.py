"""Slow stages run in the loop on files, and beside it on live sources."""

import signal

import numpy as np
import pytest

from contourflow.client import Client
from contourflow.frames import Frame
from contourflow.nodes.stage import Stage
from contourflow.pipeline.engine import Engine, LoopState
from contourflow.pipeline.executors.local import LocalStages
from contourflow.pipeline.graph import Graph, NodeSpec
from contourflow.settings import make_settings
from tests.pipeline.conftest import FRAMES, TOY_GRAPH
from tests.support.processes import differences, records_in, summary_of, until

RECEIVE = {"tracks": "draw.tracks", "sums": "checksum.sums"}
SLOW_GRAPH = {
    "graph": {"standard": False, "result": "receive.tracks"},
    "nodes": TOY_GRAPH["nodes"]
    | {
        "checksum": {"stage": "toy_stages:Checksum"},
        "receive": {"stage": "toy_stages:Receive", "inputs": RECEIVE},
    },
}


def received(out):
    """By the frame on which each result entered: the frame of its call, and the call's number."""
    found = {r["frame"]: r["objects"][0]["aided_by"] for r in records_in(out)}
    assert all(each[2] == "True" for each in found.values() if each)
    return {frame: (int(each[0]), int(each[1])) for frame, each in found.items() if each}


def test_on_a_file_the_schedule_is_fixed_and_a_kill_changes_nothing(toys):
    calm = toys.run(toys.write("calm", SLOW_GRAPH, frames=60), "--in-process")
    with toys.start(toys.write(top=SLOW_GRAPH, frames=60), slow_delay_s=0.1) as run:
        run.wait_for_records(12)
        assert run.send("checksum", signal.SIGKILL)
        run.finish()

    assert received(calm) == {index: (index, index // 5 + 1) for index in range(0, 60, 5)}
    assert differences(run.out, calm) == []


@pytest.mark.parametrize("options", [(), ("--in-process",)])
def test_on_a_live_source_each_result_enters_once_on_a_later_frame(toys, options):
    launch = toys.write(top=SLOW_GRAPH, live=True, start=FRAMES - 50)

    results = received(toys.run(launch, *options, slow_delay_s=0.25))

    assert len(results) >= 2
    assert all(entered > called for entered, (called, _) in results.items())
    assert [number for _, number in results.values()] == list(range(1, len(results) + 1))


def test_a_live_source_goes_on_while_a_slow_node_hangs_and_status_says_so(toys):
    launch = toys.write(top=SLOW_GRAPH, live=True)
    with toys.start(launch, slow_delay_s=25) as run:
        run.wait_for_records()
        with Client(run.out) as client:
            problem = until(lambda: client.status()["nodes"]["checksum"]["problem"])
        run.finish()

    assert "tracking goes on without it" in problem
    assert records_in(run.out)[-1]["frame"] == FRAMES - 1
    assert received(run.out) == {}


@pytest.mark.parametrize("live", [False, True])
def test_a_slow_stage_that_fails_skips_no_frame(toys, live):
    launch = toys.write(top=SLOW_GRAPH, live=live, start=FRAMES - 20)
    with toys.start(launch, "--in-process", slow_fault=1) as run:
        run.finish()
        assert run.stderr.count("tracking goes on without checksum") == 1

    assert summary_of(run.out)["skipped"] == 0


class Count(Stage):
    outputs = ("index", "odd")

    def step(self, state, inputs):
        return None, {"index": inputs["tick"].index, "odd": inputs["tick"].index % 2}


class Keep(Stage):
    inputs = outputs = ("value",)

    def step(self, state, inputs):
        return (*(state or ()), inputs["value"]), {"value": inputs["value"]}


def test_a_skipped_nodes_old_output_does_not_enter_again():
    keep = "tests.pipeline.test_slow_stages:Keep"
    nodes = {
        "count": NodeSpec("tests.pipeline.test_slow_stages:Count"),
        "odd": NodeSpec(keep, {"value": ("count.index",)}, when="count.odd"),
        "late": NodeSpec(keep, {"value": ("previous.odd.value",)}),
    }
    engine = Engine(Graph(nodes, result="capture.commands"), make_settings())
    stages, loop = LocalStages(engine.stages), LoopState()

    for index in range(5):
        loop = engine.step(loop, Frame(index, 0.0, np.zeros((16, 16, 3), np.uint8)), stages).loop

    assert stages.states["late"] == ((), (), 1, (), 3)
