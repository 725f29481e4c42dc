"""Each method run in one place, through the real fixed point and noise, with no masks or shares."""

from dataclasses import replace

import numpy as np

from coprime_ml.calibration import Calibration, CalibrationSettings, calibration_rho
from coprime_ml.descent import Descent, DescentSettings
from coprime_ml.discriminant import solve
from coprime_ml.privacy import party_scale
from coprime_ml.rounds import Algorithm
from coprime_ml.statistics import OPENED_MULTIPLE, Layout, Statistics


class Blind(Algorithm):
    """The integers that three custodians open. Shares give the same, bit for bit."""

    rounds = 1

    def __init__(self, facts):
        self.facts, self.layout = facts, Layout.default(facts)

    def start(self):
        return {}

    def size(self, round_):
        return self.layout.size

    def party_noise(self, round_):
        rho = self.facts.rho
        return rho and party_scale(self.layout.squared_sensitivity, rho, self.facts.parties)

    def contribute(self, round_, state, data):
        return OPENED_MULTIPLE * Statistics.of_rows(data, self.layout).entries

    def absorb(self, round_, state, total):
        return {"entries": total // OPENED_MULTIPLE}

    def result(self, state, head="discriminant"):
        noise = self.party_noise(1) * np.sqrt(self.facts.parties) / OPENED_MULTIPLE
        return self.facts.spec, solve(Statistics(self.layout, state["entries"]), noise, head)


def descend(facts, hospitals):
    descent = Descent(facts, DescentSettings.default(facts))
    return descent.result(descent.rehearse(hospitals))


def blind(facts, hospitals, heads=("discriminant",)):
    """Several heads from one release."""
    study = Blind(facts)
    state = study.rehearse([hospital.under(facts.spec) for hospital in hospitals])
    return [study.result(state, head) for head in heads]


def calibrate(facts, hospitals):
    """Return the facts of the blind study that follows: its spec, and what is left of ρ."""
    own = replace(facts, rho=calibration_rho(facts))
    calibration = Calibration(own, CalibrationSettings.default(own))
    spec = calibration.result(calibration.rehearse(hospitals))
    return replace(facts, spec=spec, rho=facts.rho - own.rho)
