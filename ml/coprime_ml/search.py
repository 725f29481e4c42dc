"""Searches of the unit cube for the lowest loss: salp swarm, giraffe kicking, and at random."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Points = NDArray[np.float64]
Move = Callable[[Points, Points, float, Generator], Points]
"""From the population, the best point so far and the part of the budget spent, to new points."""

POPULATION = 6


@dataclass(frozen=True, eq=False)
class Found:
    point: Points
    loss: float


def salp_swarm(salps: Points, food: Points, spent: float, random: Generator) -> Points:
    """The leading half circle the food ever closer. Each other goes halfway to the one ahead."""
    c1 = 2 * np.exp(-((4 * spent) ** 2))
    c2, c3 = random.random((2, *salps.shape))
    moved = food + np.where(c3 >= 0.5, c1, -c1) * c2
    for at in range(len(salps) // 2, len(salps)):
        moved[at] = (salps[at] + _inside(moved[at - 1])) / 2
    return np.asarray(moved)


def giraffe_kicking(mothers: Points, calf: Points, spent: float, random: Generator) -> Points:
    """Each mother lands at the mean of three kicks around the calf, of a reach from 5 down to 0."""
    r1, r2 = random.random((2, 3, *mothers.shape))
    w, f = 5 * (1 - spent) * (2 * r1 - 1), 2 * r2
    return np.asarray((calf - w * np.abs(f * calf - mothers)).mean(axis=0))


def at_random(points: Points, _best: Points, _spent: float, random: Generator) -> Points:
    return random.random(points.shape)


TUNERS: dict[str, Move] = {"salp": salp_swarm, "giraffe": giraffe_kicking, "random": at_random}


def search(
    move: Move, loss: Callable[[Points], float], dimension: int, evaluations: int, seed: int
) -> Found:
    """Call `loss` exactly `evaluations` times. With one seed, every tuner starts alike."""
    random = np.random.default_rng(seed)
    points = random.random((POPULATION, dimension))
    best = Found(points[0], np.inf)
    for done in range(evaluations):
        if done and not done % POPULATION:
            points = _inside(move(points, best.point, done / evaluations, random))
        if (value := loss(point := points[done % POPULATION])) < best.loss:
            best = Found(point, value)
    return best


def _inside(points: Points) -> Points:
    """Bounce off the walls. Giraffes that were clipped to 0 would have no distance to kick by."""
    return np.asarray(1 - np.abs(points % 2 - 1))
