"""The graph without `Tracker`, and a detector whose results come late."""

from contourflow.frames import Frame
from contourflow.pipeline.engine import Engine, LateResult, LoopState
from contourflow.pipeline.executors.local import LocalStages
from contourflow.pipeline.graph import standard_graph
from contourflow.settings import Settings
from contourflow.tracking.commands import make_detections


def ids(objects):
    return [each.id for each in objects]


class Run:
    """The graph without `Tracker`, for a stream's options."""

    def __init__(self, options=None, graph=None):
        self.engine = Engine(graph or standard_graph(), Settings(), options=options)
        self.stages, self.loop, self.index = LocalStages(self.engine.stages), LoopState(), 0

    def step(self, image, rows=None, **more):
        frame = Frame(self.index, self.index / 25, image)
        found = None if rows is None else make_detections(frame, rows)
        result = self.engine.step(self.loop, frame, self.stages, detections=found, **more)
        self.loop, self.index = result.loop, self.index + 1
        return result.tracks


class LateDetector:
    """Gives each result four frames after its call."""

    def __init__(self, rows_on):
        self._rows_on, self._call = rows_on, None

    @property
    def is_free(self):
        return False

    def poll(self, index, image):
        late = None
        if index % 4 == 0:
            if (frame := self._call) is not None:
                outputs = {"detections": make_detections(frame, self._rows_on(frame.index))}
                late = LateResult(outputs, 0.0, {frame.index: frame.image})
            self._call = Frame(index, index / 25, image)
        return late
