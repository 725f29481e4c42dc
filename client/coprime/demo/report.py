"""What the demo found, and how it tells its caller about its progress."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from coprime_ml.metrics import Metrics
from coprime_node.parallel import Progress, silent


class Narrator:
    """Says nothing. The command line has a subclass that prints."""

    def say(self, text: str) -> None:
        """Something has been done, or the user should know this."""

    @contextmanager
    def stage(self, title: str, images: int | None) -> Iterator[Progress]:
        """A stage runs, over this many images if they can be counted."""
        yield silent


@dataclass(frozen=True)
class Report:
    synthetic: bool
    features: str
    images: int
    patients: int
    held_out_images: int
    problems: tuple[str, ...]
    """The files and rows that were left out, and why."""
    epsilon: float
    alone: dict[str, Metrics]
    blind_private: Metrics
    federated_private: Metrics
    blind_exact: Metrics
    plaintext: Metrics
    statistics_identical: bool
    restored: bool
    audit_ok: bool
    transactions: int
    seconds: dict[str, float]
    picture: Path

    @property
    def ok(self) -> bool:
        return self.statistics_identical and self.restored and self.audit_ok

    def to_json(self) -> dict[str, Any]:
        pooled = "blind_private", "federated_private", "blind_exact", "plaintext"
        scores = {
            metric: {"alone": [getattr(alone, metric) for alone in self.alone.values()]}
            | {model: getattr(getattr(self, model), metric) for model in pooled}
            for metric in ("accuracy", "balanced_accuracy", "auc")
        }
        rest = {key: value for key, value in vars(self).items() if key not in ("alone", *pooled)}
        return rest | scores | {"picture": str(self.picture)}
