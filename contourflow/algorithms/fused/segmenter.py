"""The level set under the fused force."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from contourflow.algorithms.arrays import Field, Mask
from contourflow.algorithms.fused.anchor import expected_area_px2, soft_overlap
from contourflow.algorithms.fused.cues import Memory, Reading, first_memory, read_cues, remember
from contourflow.algorithms.fused.net import WEIGHTS, Fusion, FusionNet
from contourflow.algorithms.fused.pieces import without_strays
from contourflow.algorithms.fused.restraint import restrain, without_scenery
from contourflow.algorithms.levelset import evolve, redistance
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.segmenter import Evidence, Model, Segmenter, Sight

# Real objects change more than generated ones, so the net left alone lets them waste away.
BOLDNESS = 0.7
# Where it is sure they do not, and boldness would only feed leaks.
SURE_QUALITY = 0.95
INERTIA = 0.2
EVOLUTION_STEPS = 1


@dataclass(frozen=True, slots=True, eq=False)
class Working:
    reading: Reading
    quality: float
    more: Any = None  # Whatever further cues were made from.


def probability_of(log_odds: Field) -> Field:
    # Sharpened, or doubt would spread a little further on every frame.
    return 1 / (1 + np.exp(np.clip(log_odds * np.float32(-2), -20, 20)))


class LearnedSegmenter(Segmenter[Model]):
    """What the forces share whose cues a net fuses."""

    judges_placements = True
    boldness = BOLDNESS

    def __init__(self, fusion: Fusion) -> None:
        self._fusion = fusion

    def fuse(self, memory: Memory, sight: Sight, reading: Reading, more: Any = None) -> Evidence:
        log_odds, quality = self._fusion(reading.cues)
        log_odds += self.boldness * min(max((SURE_QUALITY - quality) / 0.2, 0), 1.3)
        log_odds = without_scenery(log_odds, reading.stirring, memory.doubt)
        expected_cells = expected_area_px2(reading.anchor.anchor) / sight.window.cell_px**2
        log_odds = restrain(log_odds, expected_cells)
        log_odds = without_strays(log_odds, sight.in_frame, reading, sight.window.cell_px)
        return Evidence(log_odds, reading.advected, Working(reading, quality, more))

    def evolve(self, sight: Sight, evidence: Evidence) -> Outline:
        """Evolve from the predicted contour, seeded wherever the force is decisive.

        Seeding lets the front jump to a limb that swung far, which would take a dozen steps.
        """
        seeded = np.float32(INERTIA) * np.clip(evidence.initial, -1, 1) - evidence.log_odds
        phi = evolve(redistance(seeded), evidence.log_odds * np.float32(0.25), EVOLUTION_STEPS)
        return Outline(sight.window, phi)

    def confidence(self, model: Model, sight: Sight, evidence: Evidence, inside: Mask) -> float:
        """The net's estimate, unless the object still looks as it did at its start.

        The net doubts an outline that follows no visible edge, but the user may have drawn that.
        """
        working: Working = evidence.working
        match = working.reading.anchor
        if match.anchor.original is not None:
            return working.quality
        likeness = float(np.interp(match.fit, (0.65, 0.92), (0, 0.9)))
        return max(working.quality, likeness * soft_overlap(match.probability, inside) ** 0.5)


class FusedSegmenter(LearnedSegmenter[Memory]):
    cells = 112 * 112
    finest_px = 0.5

    def __init__(self, fusion: Fusion | None = None) -> None:
        super().__init__(fusion or FusionNet(WEIGHTS / "default.onnx"))

    def start(self, sight: Sight) -> Memory:
        return first_memory(sight)

    def assess(self, model: Memory, sight: Sight) -> Evidence:
        return self.fuse(model, sight, read_cues(model, sight))

    def learn(
        self, model: Memory, sight: Sight, evidence: Evidence, inside: Mask, trusted: bool
    ) -> Memory:
        probability = probability_of(evidence.log_odds)
        return remember(model, sight, evidence.working.reading, probability, trusted)
