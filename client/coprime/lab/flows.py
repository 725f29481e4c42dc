"""DLIDIC-SCPS's intrusion detector. It advises, and never blocks."""

import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coprime.lab import _flow_files, _networks
from coprime.lab._flow_files import Flow
from coprime_ledger.errors import BadInput
from coprime_ml.papers import fuzzy
from coprime_ml.papers.training import seeded
from coprime_node.disk import Location, new_file

COMMAND = "flows train"
ASIDE, MIN_FLOWS = 5, 10
"""One flow in ASIDE is kept out of training. A file needs MIN_FLOWS normal ones, and attacks."""
POLL_SECONDS, BYTES_AT_ONCE = 0.2, 1 << 20


@dataclass(frozen=True)
class Score:
    detector: str
    data: str
    flows: int
    accuracy: float
    recall: float | None
    """The part of the attacks that raised an alert."""
    false_alarms: float | None
    """The part of the normal flows that did."""


@dataclass(frozen=True)
class Alert:
    line: int
    probability: float
    flow: str


def train_detector(
    flows: Location,
    network: Location,
    *,
    test: Location | None = None,
    seed: int = 0,
    quick: bool = False,
) -> tuple[Score, ...]:
    """Train on four fifths of a file and save the wary network. Score on the rest, and on `test`.

    A wary detector has also learnt that flows unlike any normal one are hostile.
    """
    path, (kind, known, attacks) = new_file(network), _labelled(flows)
    if min(attacks.sum(), (~attacks).sum()) < MIN_FLOWS:
        raise BadInput(f"{flows} needs at least {MIN_FLOWS} normal flows and as many attacks.")
    order = np.random.default_rng(seed).permutation(len(known))
    aside, kept = np.split(order, [len(order) // ASIDE])
    tests = {"a random fifth": (known[aside], attacks[aside])}
    if test:
        tests[Path(test).name] = _labelled(test, kind)[1:]
    steps, rounds = (150, 3) if quick else (1500, 100)
    scores = []
    for wary in True, False:
        with seeded(seed):
            trained = fuzzy.train(known[kept], attacks[kept], steps, wary=wary)
            trees = fuzzy.boosted_trees(trained, known[kept], attacks[kept], rounds, wary=wary)
        if wary:
            about = {"numbers": known.numbers.shape[1], "vocabulary": trained.vocabulary}
            _networks.save(path, trained, COMMAND, kind=kind, **about)
        for name, detect in ("fuzzy network", trained.probabilities), ("boosted trees", trees):
            for data, (tested, truth) in tests.items():
                scores.append(_score("wary " * wary + name, data, detect(tested), truth))
    return tuple(scores)


def score_flows(network: Location, flows: Location) -> Score:
    trained, kind = _load(network)
    _, tested, truth = _labelled(flows, kind)
    return _score("wary fuzzy network", Path(flows).name, trained.probabilities(tested), truth)


def follow_flows(
    network: Location,
    log: Location,
    *,
    threshold: float = 0.5,
    once: bool = False,
    notify: Callable[[str], object] = lambda _: None,
) -> Iterator[Alert]:
    """Yield a log's alerts from its first line on, and unless `once`, those of lines yet to come.

    A bad line is told to `notify` and passed over, so that it cannot switch the detector off.
    """
    trained, kind = _load(network)
    if not Path(log).is_file():
        raise BadInput(f"There is no file {log}.")
    for first, lines in _growth(Path(log), once):
        flows: list[Flow] = []
        for number, line in enumerate(lines, first):
            try:
                if flow := _flow_files.parse(line.decode("utf-8-sig", "replace"), number, kind):
                    flows.append(flow)
            except ValueError as error:
                notify(f"Line {number} is passed over. {error}")
        chances = trained.probabilities(_flow_files.arrays(flows)) if flows else ()
        for flow, chance in zip(flows, chances, strict=True):
            if chance >= threshold:
                yield Alert(flow.line, float(chance), flow.summary)


def _growth(path: Path, once: bool) -> Iterator[tuple[int, list[bytes]]]:
    """Whole lines, with the number of the first. A log that is rotated or cut starts again."""
    while True:
        with path.open("rb") as file:
            number, rest = 1, b""
            while True:
                # Asked before the read, so that a rotated log's last lines are not missed.
                over = once or _replaced(path, os.fstat(file.fileno()), file.tell())
                if data := file.read(BYTES_AT_ONCE):
                    *lines, rest = (rest[-BYTES_AT_ONCE:] + data).split(b"\n")
                    yield number, lines
                    number += len(lines)
                elif over:
                    break
                else:
                    time.sleep(POLL_SECONDS)
        yield number, [rest]
        if once:
            return


def _replaced(path: Path, opened: os.stat_result, read: int) -> bool:
    try:
        return opened.st_size < read or not os.path.samestat(opened, path.stat())
    except FileNotFoundError:
        return False


def _labelled(file: Location, kind: str = "") -> tuple[str, fuzzy.Flows, NDArray[np.bool]]:
    if not (flows := [flow for flow in _flow_files.read(file) if flow.attack is not None]):
        raise BadInput(f"{file} has no labels.", hint="`coprime lab flows watch` needs none.")
    if kind and flows[0].kind != kind:
        raise BadInput(f"{file} has {flows[0].kind} flows, and the detector is for {kind}.")
    return flows[0].kind, _flow_files.arrays(flows), np.array([flow.attack for flow in flows])


def _load(network: Location) -> tuple[fuzzy.FuzzyNetwork, str]:
    def build(about: dict[str, Any]) -> fuzzy.FuzzyNetwork:
        return fuzzy.FuzzyNetwork(about["numbers"], about["vocabulary"])

    trained, about = _networks.load(network, COMMAND, build)
    return trained, str(about.get("kind"))


def _score(name: str, data: str, chances: NDArray[np.float32], truth: NDArray[np.bool]) -> Score:
    alerts = chances >= 0.5
    rates = (float(alerts[part].mean()) if part.any() else None for part in (truth, ~truth))
    return Score(name, data, len(truth), float((alerts == truth).mean()), *rates)
