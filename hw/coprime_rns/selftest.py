"""Check the software encoder against outputs recorded from the Verilog."""

import json
from importlib.resources import files

import numpy as np

from coprime_rns.ring import CHANNELS, Ring

VECTORS = files("coprime_rns") / "vectors.json"


class EncoderMismatch(Exception):
    """The software encoder and the RTL disagree."""


def selftest() -> int:
    """Run every recorded vector through both encoding loops, and return how many there are."""
    count = 0
    for suite in json.loads(VECTORS.read_text())["suites"]:
        ring = Ring(suite["n"])
        inputs = np.array(suite["inputs"], np.min_scalar_type((1 << suite["width"]) - 1))
        expected = np.array(suite["words"], np.uint64)
        planes = np.zeros((CHANNELS, inputs.size), np.uint32)
        for channel in range(CHANNELS):
            ring.add(planes, channel, inputs.astype(np.uint64))
        wrong = (ring.reduce(inputs) != expected) | (planes != ring.split(expected)).any(axis=0)
        if wrong.any():
            raise EncoderMismatch(
                f"At n={ring.n} the software encoder disagrees with the RTL on {wrong.sum()} "
                f"of {inputs.size} inputs, first on {inputs[wrong][0]}."
            )
        count += inputs.size
    return count
