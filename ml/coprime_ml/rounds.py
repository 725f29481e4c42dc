"""What every federated computation has in common: a state, and rounds that each open one sum."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from coprime_ml.privacy import noise

Arrays = dict[str, NDArray[Any]]
"""It is saved as safetensors, so each array is contiguous and numeric."""

Data = TypeVar("Data")


class Algorithm(ABC, Generic[Data]):
    """Made from public facts alone, so the recipient and every hospital make the same one.

    Rounds count from 1. The state is all that the recipient keeps between them, and all that a
    hospital is sent. A hospital does not trust it: the privacy guarantee holds for any state.
    """

    rounds: int

    @abstractmethod
    def start(self) -> Arrays:
        """The state before the first round."""

    @abstractmethod
    def size(self, round_: int) -> int:
        """How many integers a reply has."""

    @abstractmethod
    def party_noise(self, round_: int) -> int:
        """The scale of the discrete Gaussian that each party adds to each integer. 0 if exact."""

    @abstractmethod
    def contribute(self, round_: int, state: Arrays, data: Data) -> NDArray[np.int64]:
        """One hospital's integers, before noise.

        Raises ValueError for a state that is malformed, and OverflowError for integers that could
        wrap around the ring once they are added to the other parties' and to the noise.
        """

    @abstractmethod
    def absorb(self, round_: int, state: Arrays, total: NDArray[np.int64]) -> Arrays:
        """The state after a round, given the sum of the noised replies."""

    def noised(self, round_: int, state: Arrays, data: Data | None) -> NDArray[np.int64]:
        """A party's reply, before its mask. A party with no data adds its noise alone."""
        size, scale = self.size(round_), self.party_noise(round_)
        reply = np.zeros(size, np.int64) if data is None else self.contribute(round_, state, data)
        return reply + noise(size, scale) if scale else reply

    def rehearse(self, parties: Sequence[Data | None]) -> Arrays:
        """Run every round in one place, with no masks. For tests, benchmarks and tuning at home."""
        state = self.start()
        for round_ in range(1, self.rounds + 1):
            total = sum(self.noised(round_, state, data) for data in parties)
            state = self.absorb(round_, state, np.asarray(total))
        return state
