"""Searches for the objects that are not where they were expected."""

from typing import Any

import numpy as np

from contourflow.algorithms.motion.appearance import Appearance
from contourflow.algorithms.motion.methods import SEARCHES
from contourflow.algorithms.motion.pose import pose_matrix
from contourflow.algorithms.motion.search import GlobalSearch, SearchRequest
from contourflow.algorithms.window import View
from contourflow.nodes.stage import Cut, Ports, Stage
from contourflow.tracking.types import Motion


class SearchStage(Stage[None]):
    inputs = ("motions", "searches")
    outputs = ("motions",)

    def prepare(self) -> None:
        if self.settings.motion.search in SEARCHES:
            blank = Appearance.blank()
            still, no_boxes = np.zeros(2), np.zeros((0, 4))
            search = SearchRequest(0, blank.template, blank.subspace, still, (8, 8), True, no_boxes)
            view = View(
                blank.template.window, np.zeros((*blank.template.window.shape, 3), np.uint8)
            )
            self._search_method().find(search, view, None, np.random.default_rng(0))

    def cuts(self, inputs: Ports) -> dict[str, Cut]:
        tick, cuts = inputs["tick"], {}
        for search in inputs["searches"]:
            window = search.window(tick.index)
            cuts[f"{search.id}/now"] = Cut(window)
            if not search.lost:
                cuts[f"{search.id}/before"] = Cut(window, "previous")
        return cuts

    def step(self, state: None, inputs: Ports) -> tuple[None, dict[str, Any]]:
        motions, views = dict(inputs["motions"]), inputs["views"]
        for search in inputs["searches"]:
            now, before = views[f"{search.id}/now"], views.get(f"{search.id}/before")
            found = self._search_method().find(
                search, now, before, inputs["tick"].rng("pso", search.id)
            )
            if found.accepted or search.lost:
                matrix = pose_matrix(found.pose, search.template.centre)
                motions[search.id] = Motion(matrix, found.match, bool(found.accepted))
        return None, {"motions": motions}

    def _search_method(self) -> GlobalSearch:
        return SEARCHES[self.settings.motion.search](self.settings.motion.particles)
