"""Seeks the objects that are not where they were expected."""

from typing import Any

from contourflow.nodes.stage import Ports, Stage


class SearchStage(Stage[None]):
    inputs = ("motions", "searches")
    outputs = ("motions",)

    def step(self, state: None, inputs: Ports) -> tuple[None, dict[str, Any]]:
        return None, {"motions": inputs["motions"]}
