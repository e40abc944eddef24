"""Particle swarm optimisation: Hu et al. (2013), eqs. (33) to (35)."""

from collections.abc import Callable

import numpy as np

from contourflow.algorithms.arrays import Array

# Clerc and Kennedy's constriction, under which a swarm converges. The paper gives no values.
INERTIA = 0.7298
PULL = 1.496


def swarm_maximum(
    fitness: Callable[[Array], Array], particles: Array, iterations: int, rng: np.random.Generator
) -> Array:
    """The best state that `particles`, one a row, come upon."""
    own_best, own_fitness = particles.copy(), fitness(particles)
    velocity = np.zeros_like(particles)
    for own_pull, shared_pull in PULL * rng.random((iterations, 2, *particles.shape)):
        best = own_best[own_fitness.argmax()]
        velocity = (
            INERTIA * velocity
            + own_pull * (own_best - particles)
            + shared_pull * (best - particles)
        )
        particles = particles + velocity
        found = fitness(particles)
        better = found > own_fitness
        own_best[better], own_fitness[better] = particles[better], found[better]
    return own_best[own_fitness.argmax()]
