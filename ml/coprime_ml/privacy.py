"""Zero-concentrated differential privacy: the accounting and the noise, both from OpenDP."""

import math
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

DELTA = 1e-5
DEFAULT_EPSILON = 4.0
MIN_EPSILON, MAX_EPSILON = 0.05, 100.0

RHO_UNIT = 1_000_000
"""ρ is held as a whole number of millionths, so that budgets add up exactly."""


@cache
def epsilon_of(rho: int) -> float:
    """Return the ε that this ρ guarantees at δ = 1e-5."""
    if not rho:
        return 0.0
    from opendp.combinators import make_zCDP_to_approxDP

    # A Gaussian of scale one has ρ = sensitivity²/2.
    measurement: Any = make_zCDP_to_approxDP(_gaussian(1.0))
    curve = measurement.map(math.sqrt(2 * rho / RHO_UNIT))
    return float(curve.epsilon(DELTA))


@cache
def rho_of(epsilon: float) -> int:
    """Return the largest ρ that stays within this ε at δ = 1e-5."""
    if not MIN_EPSILON <= epsilon <= MAX_EPSILON:
        raise ValueError(f"ε must be from {MIN_EPSILON} to {MAX_EPSILON:g}, not {epsilon}.")
    within, beyond = 1, math.ceil(epsilon * RHO_UNIT)
    while beyond - within > 1:
        middle = (within + beyond) // 2
        within, beyond = (middle, beyond) if epsilon_of(middle) <= epsilon else (within, middle)
    return within


def party_scale(squared_sensitivity: int, rho: int, parties: int) -> int:
    """The scale of one party's noise, such that all but any one party give the full guarantee."""
    variance = -(-squared_sensitivity * RHO_UNIT // (2 * rho * (parties - 1)))
    return math.isqrt(variance) + 1


def noise(size: int, scale: int) -> NDArray[np.int64]:
    """Draw exact discrete Gaussians, from the operating system's randomness."""
    return np.array(_gaussian(float(scale))([0] * size), np.int64)


def _gaussian(scale: float) -> Any:
    # Imported here because OpenDP is slow to load, and exact studies never need it.
    from opendp import domains, measurements, metrics, mod

    mod.enable_features("contrib")
    space = domains.vector_domain(domains.atom_domain(T="i64"))
    return measurements.make_gaussian(space, metrics.l2_distance(T="f64"), scale)
