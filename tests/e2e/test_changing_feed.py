"""A feed whose frame size changes, or whose clock is set back."""

import csv
import json

import numpy as np
import pytest
from pycocotools.coco import COCO

from contourflow.cli.export import export
from contourflow.frames import Frame
from contourflow.io.output.layout import OutputSpec
from contourflow.io.output.reader import ResultFolder
from contourflow.io.output.writer import ResultWriter
from contourflow.io.prompts.command_log import NO_PLACES
from contourflow.io.report.timeline import Timeline
from contourflow.pipeline.capture.base import CapturedFrame
from contourflow.pipeline.coordinator.output_thread import OutputJob, OutputThread
from contourflow.pipeline.coordinator.result_buffer import ResultBuffer
from contourflow.pipeline.coordinator.status import Meter
from contourflow.results import FrameResult
from contourflow.zones import Line, Zone, ZoneSet
from tests.support.media import read
from tests.support.results import SIZE, call, disc, frame, track

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")
LARGE = (320, 288)  # Twice as wide, and three times as high.
REGIONS = ZoneSet(
    zones=[Zone(name="bay", polygon=[80, 40, 120, 40, 120, 80, 80, 80])],
    lines=[Line(name="gate", points=[140, 96, 140, 0])],
)
PLACES = NO_PLACES.with_regions(REGIONS, SIZE)


def publish(folder, shots, state=None, first=0):
    """Each shot is a frame size, a disc's x at the small size, and the places."""
    with ResultWriter(OutputSpec(folder=folder, endless=True)) as writer:
        options = {"whole": False, "zone_state": state, "depth": 1, "holds": False}
        publisher = OutputThread(writer, ResultBuffer(), Meter(), **options)
        for index, (size, x, places) in enumerate(shots, first):
            blank = Frame(index, index / 25, np.zeros((*size[::-1], 3), np.uint8))
            shot = CapturedFrame(blank, decoded=0, dropped=0, cpu_s=0)
            publisher.deliver(OutputJob(shot, [track(1, disc(x, 60, 7))], SIZE, places))
        publisher.drain()
        publisher.close()
    return json.loads(json.dumps(publisher.zone_state))


def events(folder):
    records = ResultFolder(folder).records()
    return [(event.frame, event.action, event.place) for each in records for event in each.events]


@pytest.mark.parametrize("resumed", [False, True])
def test_zones_and_lines_stay_on_their_part_of_the_scene(tmp_path, resumed):
    shots = [(SIZE, 100, PLACES), (LARGE, 100, PLACES), (LARGE, 100, PLACES), (LARGE, 151, PLACES)]
    state = publish(tmp_path, shots[:1] if resumed else shots)
    if resumed:
        publish(tmp_path, shots[1:], state, first=1)

    expected = [(0, "enter", "bay"), (3, "leave", "bay"), (3, "cross to right", "gate")]
    assert events(tmp_path) == expected
    # The film keeps the first size, so the large frame is a third as large, between black bars.
    film = read(tmp_path / "overlay.mp4")[0][2].image
    assert film[70:90, 118:123].max(axis=(1, 2)).min() > 80


def test_a_zone_drawn_after_the_change_is_in_the_new_pixels(tmp_path):
    late = Zone(name="late", polygon=[180, 150, 220, 150, 220, 210, 180, 210])
    both = PLACES.with_regions(ZoneSet(zones=[*REGIONS.zones, late], lines=REGIONS.lines), LARGE)
    state = publish(tmp_path, [(SIZE, 100, PLACES), (LARGE, 100, PLACES), (LARGE, 100, both)])
    publish(tmp_path, [(SIZE, 100, both)], state, first=3)  # Its second frame confirms the visit.

    assert events(tmp_path) == [(0, "enter", "bay"), (2, "enter", "late")]


def test_passing_a_lines_end_as_the_size_changes_is_no_crossing(tmp_path):
    # The disc passes below the line. The path from its unscaled centre would meet it.
    short = ZoneSet(lines=[Line(name="gate", points=[120, 50, 120, 0])])
    short = NO_PLACES.with_regions(short, SIZE)
    publish(tmp_path, [(SIZE, 100, short), (LARGE, 150, short)])

    assert events(tmp_path) == []


@pytest.mark.parametrize("states_size", [True, False])
def test_exports_follow_the_frames_size(tmp_path, states_size):
    publish(tmp_path, [(SIZE, 100, PLACES), (LARGE, 100, PLACES)])
    if not states_size:
        log = tmp_path / "tracks.jsonl"
        log.write_text(log.read_text().replace('"size":[320,288],', ""))

    data = COCO(call(export, tmp_path, "--format", "coco").strip())
    assert data.annToMask(data.anns[2]).sum() == pytest.approx(6 * np.pi * 7**2, rel=0.05)
    if states_size:
        assert (data.imgs[1]["width"], data.imgs[1]["height"]) == LARGE
        row = [*csv.DictReader(call(export, tmp_path, "--format", "csv", "--out", "-").split("\n"))]
        assert (float(row[1]["speed"]), row[1]["frame_width"]) == (0, "320")
        timeline = Timeline(ResultFolder(tmp_path), 1)
        track = timeline.tracks[1]
        assert timeline.summaries[1]["px"]["distance"] == 0
        assert track.samples[1].area == pytest.approx(track.samples[0].area, rel=0.05)


def test_time_goes_on_where_the_clock_was_set_back(tmp_path):
    with ResultWriter(OutputSpec(folder=tmp_path, overlay=False)) as writer:
        for index, seconds in enumerate([5000, 5000.5, 1401, 1401.5]):
            made = FrameResult(Frame(index, seconds, frame(index).image), [])
            writer.write(made, made.record())

    results = ResultFolder(tmp_path)
    assert [record.elapsed for record in results.records()] == [0, 0.5, 1, 1.5]
    assert Timeline(results, 1).seconds == 1.5
