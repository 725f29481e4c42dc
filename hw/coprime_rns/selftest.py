"""Check the software against the Verilog: its recorded outputs, or a simulation of it."""

import json
from collections.abc import Iterator
from importlib.resources import files

import numpy as np

from coprime_rns.ring import CHANNELS, Integers, Ring
from coprime_rns.simulator import Simulator

VECTORS = files("coprime_rns") / "vectors.json"
DRAWS, KEYS = 1024, 3


class EncoderMismatch(Exception):
    """The software encoder and the RTL disagree."""


def selftest() -> int:
    """Run every recorded vector through both encoding loops, and return how many there are."""
    count = 0
    for ring, inputs, words in _recorded():
        planes = np.zeros((CHANNELS, inputs.size), np.uint32)
        for channel in range(CHANNELS):
            ring.add(planes, channel, inputs.astype(np.uint64))
        wrong = (ring.reduce(inputs) != words) | (planes != ring.split(words)).any(axis=0)
        count += _agreed("encoder", ring, inputs, wrong)
    return count


def compare(rtl: Simulator) -> int:
    """Encode, decode and seal the recorded inputs and fresh ones both ways. Return how many."""
    count, random = 0, np.random.default_rng()
    for ring, recorded, _ in _recorded():
        fresh = np.frombuffer(random.bytes(DRAWS * recorded.itemsize), recorded.dtype)
        inputs = np.concatenate([recorded, fresh])
        words = ring.reduce(inputs)
        count += _agreed("encoder", ring, inputs, rtl.encode(ring, inputs) != words)
        decoded = ring.decode(words, np.uint64)
        count += _agreed("decoder", ring, words, rtl.decode(ring, words) != decoded)

        values = random.integers(-ring.capacity, ring.capacity, DRAWS, endpoint=True)
        masks = random.integers(0, 1 << 64, (CHANNELS, KEYS, DRAWS), np.uint64)
        sealed = ring.from_signed(values)
        for channel, key in np.ndindex(CHANNELS, KEYS):
            ring.add(sealed, channel, masks[channel, key], negate=True)
        wrong = rtl.seal(ring, values, masks) != ring.join(sealed)
        count += _agreed("sealing step", ring, values, wrong)
    return count


def _recorded() -> Iterator[tuple[Ring, Integers, Integers]]:
    for suite in json.loads(VECTORS.read_text())["suites"]:
        inputs = np.array(suite["inputs"], f"uint{suite['width']}")
        yield Ring(suite["n"]), inputs, np.array(suite["words"], np.uint64)


def _agreed(part: str, ring: Ring, inputs: Integers, wrong: np.ndarray) -> int:
    if wrong.any():
        raise EncoderMismatch(
            f"At n={ring.n} the software {part} disagrees with the RTL on {wrong.sum()} "
            f"of {inputs.size} inputs, first on {inputs[wrong][0]}."
        )
    return inputs.size
