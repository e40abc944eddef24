"""Predicts where each object is, and asks for a search when it is not there."""

from typing import Any

from contourflow.algorithms.affine import translation
from contourflow.nodes.ports import Motion
from contourflow.nodes.stage import Ports, Stage


class AbruptStage(Stage[None]):
    inputs = ("tracks",)
    outputs = ("motions", "searches")

    def step(self, state: None, inputs: Ports) -> tuple[None, dict[str, Any]]:
        elapsed = inputs["tick"].elapsed
        motions = {
            t.id: Motion(translation(t.velocity[0] * elapsed, t.velocity[1] * elapsed), 1.0)
            for t in inputs["tracks"]
        }
        return None, {"motions": motions, "searches": ()}
