"""The level set under the fused force."""

from collections.abc import Callable

import cv2
import numpy as np

from contourflow.algorithms.arrays import Field, Mask
from contourflow.algorithms.fused.cues import Memory, first_memory, read_cues, remember
from contourflow.algorithms.levelset import evolve, redistance
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.segmenter import Evidence, Segmenter, Sight

# Cues as (cue, row, column) -> log-odds per cell, and the expected overlap with the truth.
Fusion = Callable[[Field], tuple[Field, float]]

INERTIA = 0.2
EVOLUTION_STEPS = 1


def probability_of(log_odds: Field) -> Field:
    # Sharpened, or doubt would spread a little further on every frame.
    return 1 / (1 + np.exp(np.clip(log_odds * np.float32(-2), -20, 20)))


def settle_contour(sight: Sight, evidence: Evidence) -> Outline:
    """Evolve from the predicted contour, seeded wherever the force is decisive.

    Seeding lets the front jump to a limb that swung far, which would take a dozen steps.
    """
    seeded = np.float32(INERTIA) * np.clip(evidence.initial, -1, 1) - evidence.log_odds
    phi = evolve(redistance(seeded), evidence.log_odds * np.float32(0.25), EVOLUTION_STEPS)
    return Outline(sight.window, phi)


def by_hand(cues):
    w = np.zeros(len(cues), np.float32)
    w[[0, 2, 5, 6, 8, 9, 10, 14]] = 0.3, 0.35, 0.2, 0.1, 0.15, 0.25, 0.5, 0.1
    return cv2.GaussianBlur(np.tensordot(w, cues, 1), (3, 3), 0) - 0.1, 0.9


class FusedSegmenter(Segmenter[Memory]):
    finest_px = 0.5

    def __init__(self, fusion: Fusion | None = None) -> None:
        self._fusion = fusion or by_hand

    def start(self, sight: Sight) -> Memory:
        return first_memory(sight)

    def assess(self, model: Memory, sight: Sight) -> Evidence:
        reading = read_cues(model, sight)
        log_odds, quality = self._fusion(reading.cues)
        return Evidence(log_odds, -reading.cues[2], (reading, quality))

    def evolve(self, sight: Sight, evidence: Evidence) -> Outline:
        return settle_contour(sight, evidence)

    def confidence(self, model: Memory, sight: Sight, evidence: Evidence, inside: Mask) -> float:
        return evidence.working[1]

    def learn(
        self, model: Memory, sight: Sight, evidence: Evidence, inside: Mask, trusted: bool
    ) -> Memory:
        probability = probability_of(evidence.log_odds)
        return remember(model, sight, evidence.working[0], probability, trusted)
