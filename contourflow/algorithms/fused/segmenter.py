"""The level set under the fused force."""

from typing import NamedTuple

import numpy as np

from contourflow.algorithms.arrays import Field, Mask
from contourflow.algorithms.fused.anchor import expected_area_px2, soft_overlap
from contourflow.algorithms.fused.cues import Memory, Reading, first_memory, read_cues, remember
from contourflow.algorithms.fused.net import WEIGHTS, Fusion, FusionNet
from contourflow.algorithms.fused.restraint import restrain, without_scenery, without_specks
from contourflow.algorithms.levelset import evolve, redistance
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.segmenter import Evidence, Segmenter, Sight

# Real objects change more than generated ones, so the net left alone lets them waste away.
BOLDNESS = 0.7
# Where it is sure they do not, and boldness would only feed leaks.
SURE_QUALITY = 0.95
INERTIA = 0.2
EVOLUTION_STEPS = 1


class Working(NamedTuple):
    reading: Reading
    quality: float


def probability_of(log_odds: Field) -> Field:
    # Sharpened, or doubt would spread a little further on every frame.
    return 1 / (1 + np.exp(np.clip(log_odds * np.float32(-2), -20, 20)))


def unsureness(quality: float) -> float:
    return min(max((SURE_QUALITY - quality) / 0.2, 0), 1.3)


def force_of(log_odds: Field, memory: Memory, reading: Reading, sight: Sight) -> Field:
    expected_cells = expected_area_px2(reading.anchor.anchor) / sight.window.cell_px**2
    log_odds = without_scenery(log_odds, reading.stirring, memory.doubt)
    return without_specks(restrain(log_odds, expected_cells))


def confidence_of(reading: Reading, quality: float, inside: Mask) -> float:
    """The net's estimate, unless the object still looks as it did at its start.

    The net doubts an outline that follows no visible edge, but the user may have drawn just that.
    """
    match = reading.anchor
    if match.anchor.original is not None:
        return quality
    likeness = float(np.interp(match.fit, (0.65, 0.92), (0, 0.9)))
    return max(quality, likeness * soft_overlap(match.probability, inside) ** 0.5)


def settle_contour(sight: Sight, evidence: Evidence) -> Outline:
    """Evolve from the predicted contour, seeded wherever the force is decisive.

    Seeding lets the front jump to a limb that swung far, which would take a dozen steps.
    """
    seeded = np.float32(INERTIA) * np.clip(evidence.initial, -1, 1) - evidence.log_odds
    phi = evolve(redistance(seeded), evidence.log_odds * np.float32(0.25), EVOLUTION_STEPS)
    return Outline(sight.window, phi)


class FusedSegmenter(Segmenter[Memory]):
    cells = 112 * 112
    finest_px = 0.5
    judges_placements = True

    def __init__(self, fusion: Fusion | None = None) -> None:
        self._fusion = fusion or FusionNet(WEIGHTS / "default.onnx")

    def start(self, sight: Sight) -> Memory:
        return first_memory(sight)

    def assess(self, model: Memory, sight: Sight) -> Evidence:
        reading = read_cues(model, sight)
        log_odds, quality = self._fusion(reading.cues)
        log_odds += BOLDNESS * unsureness(quality)
        return Evidence(
            force_of(log_odds, model, reading, sight), reading.advected, Working(reading, quality)
        )

    def evolve(self, sight: Sight, evidence: Evidence) -> Outline:
        return settle_contour(sight, evidence)

    def confidence(self, model: Memory, sight: Sight, evidence: Evidence, inside: Mask) -> float:
        return confidence_of(evidence.working.reading, evidence.working.quality, inside)

    def learn(
        self, model: Memory, sight: Sight, evidence: Evidence, inside: Mask, trusted: bool
    ) -> Memory:
        probability = probability_of(evidence.log_odds)
        return remember(model, sight, evidence.working.reading, probability, trusted)
