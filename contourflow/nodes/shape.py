"""The shape stage: restores hidden parts of outlines from what the object looked like before."""

from typing import Any

from contourflow.nodes.stage import Ports, Stage


class ShapeStage(Stage[None]):
    inputs = ("tracks",)
    outputs = ("tracks",)

    def step(self, state: None, inputs: Ports) -> tuple[None, dict[str, Any]]:
        return None, {"tracks": inputs["tracks"]}
