"""Can planted patients be told from a release? Half of them take part, and the rest stay out.

The guess is a recipient's at its best placed: it sees every round's sum, and knows every
other patient's data. Planted patients have random features, so each stands out from the rest.
"""

import math
from dataclasses import replace
from statistics import NormalDist

import numpy as np
from scipy.stats import beta

from benchmarks.rehearsal import Blind
from coprime_ml.calibration import Calibration, CalibrationSettings
from coprime_ml.descent import Descent, DescentSettings
from coprime_ml.facts import Facts
from coprime_ml.features import unit
from coprime_ml.metrics import measure
from coprime_ml.privacy import DEFAULT_EPSILON, DELTA, RHO_UNIT, rho_of
from coprime_ml.rows import Examples

METHODS = {
    "blind": Blind,
    "calibration": lambda facts: Calibration(facts, CalibrationSettings(centre_rounds=6)),
    "descent": lambda facts: Descent(facts, DescentSettings.default(replace(facts, rho=RHO))),
}
RHO = rho_of(DEFAULT_EPSILON)

ALLOWED_AUC = NormalDist().cdf(math.sqrt(RHO / RHO_UNIT))
"""The most that any guess reaches against Gaussian noise at this ρ."""


def audit(cohort, planted=100, releases=20):
    results = {"allowed": {"auc": round(ALLOWED_AUC, 3), "epsilon": DEFAULT_EPSILON}}
    for method in METHODS:
        for privacy, rho in ("private", RHO), ("exact", 0):
            guesses = [guess(method, rho, cohort, planted, seed) for seed in range(releases)]
            inside, scores = np.hstack(guesses)
            results[f"{method}_{privacy}"] = {
                "auc": round(area(inside, scores), 3),
                "epsilon_at_least": round(epsilon_at_least(inside > 0, scores), 2),
            }
    return results


def guess(method, rho, cohort, planted, seed):
    """Run one study. Return who took part, and a score for each that is above zero for "yes"."""
    random, spec = np.random.default_rng(seed), cohort.spec
    features = unit(random.standard_normal((planted, spec.dimension), np.float32))
    labels = random.integers(0, len(spec.classes), planted)
    inside = random.permutation(planted) % 2 == 0
    members = Examples(spec, features[inside], labels[inside], np.arange(inside.sum()))
    each = [Examples(spec, features[[i]], labels[[i]], np.array([0])) for i in range(planted)]

    patients = round(len(np.unique(cohort.patients)) + len(members), -1)
    algorithm = METHODS[method](Facts(spec, patients, rho))
    # Least squares for who is in, given that each is in or out with a variance of a quarter.
    state, overlaps, evidence = algorithm.start(), 4 * np.eye(planted), np.zeros(planted)
    for round_ in range(1, algorithm.rounds + 1):
        total = sum(algorithm.noised(round_, state, data) for data in (cohort, members, None))
        parts = np.array([algorithm.contribute(round_, state, one) for one in each], float)
        unexplained = total - algorithm.contribute(round_, state, cohort) - parts.sum(axis=0) / 2
        variance = 3 * algorithm.party_noise(round_) ** 2 or 1
        overlaps += parts @ parts.T / variance
        evidence += parts @ unexplained / variance
        state = algorithm.absorb(round_, state, total)
    return inside, np.linalg.solve(overlaps, evidence)


def area(inside, scores):
    return measure(inside.astype(int), np.column_stack([-scores, scores])).auc


def epsilon_at_least(inside, scores):
    """The ε that the hits and false alarms prove, at 95%, with guesses taken as independent."""
    hits, alarms = (scores[inside] > 0).sum(), (scores[~inside] > 0).sum()
    least = beta.ppf(0.025, hits, inside.sum() - hits + 1)
    most = beta.ppf(0.975, alarms + 1, (~inside).sum() - alarms)
    return max(math.log((least - DELTA) / most), 0)
