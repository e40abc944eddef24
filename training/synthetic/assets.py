"""Where a scene gets its bodies and surfaces. Training adds real photographs in a subclass."""

import numpy as np

from contourflow.algorithms.arrays import Image
from contourflow.synthetic.sprites import TEXTURE_SIDE_PX, Part
from training.synthetic import bodies
from training.synthetic.bodies import Paint
from training.synthetic.textures import everyday_colour, surface


class Assets:
    def body(self, rng: np.random.Generator, paint: Paint, extent_px: float) -> list[Part]:
        return bodies.KINDS[rng.integers(len(bodies.KINDS))](rng, paint)

    def texture(self, rng: np.random.Generator) -> Image:
        return surface(rng, (TEXTURE_SIDE_PX, TEXTURE_SIDE_PX), everyday_colour(rng), busy=0.35)

    def background(self, rng: np.random.Generator, size: tuple[int, int], busy: float) -> Image:
        return surface(rng, size, everyday_colour(rng) * 0.7 + 35, busy)
