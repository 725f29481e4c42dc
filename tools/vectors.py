"""Record the self-test's vectors from a simulation of the RTL: `python -m tools.vectors`."""

import json
import random
from typing import Any

import numpy as np

from coprime_node.crypto.rtl import simulator
from coprime_rns import Ring
from tools.programs import ROOT

VECTORS = ROOT / "hw" / "coprime_rns" / "vectors.json"

# What a node runs: 8-bit pixels at n=3, and 64-bit values and mask words at n=16.
SUITES = (3, 8), (16, 64)


def stimuli(n: int, width: int, draws: int) -> list[int]:
    """Every input if there are few. Else the edges of each carry and modulus, and some draws."""
    if width <= 12:
        return list(range(1 << width))
    ring, draw = Ring(n), random.Random(f"{n}/{width}")
    pivots = [1 << bit for bit in range(width + 1)]
    for modulus in *ring.moduli, ring.size:
        pivots += [modulus, 2 * modulus, ((1 << width) - 1) // modulus * modulus]
    for bits in n, n + 1:
        # Every pattern of all-zero and all-one slices, since all-ones is zero's other spelling.
        slices = [((1 << bits) - 1) << shift for shift in range(0, width, bits)][:6]
        pivots += [
            sum(ones for at, ones in enumerate(slices) if pattern >> at & 1) % (1 << width)
            for pattern in range(1 << len(slices))
        ]
    edges = {pivot + step for pivot in pivots for step in (-1, 0, 1)}
    inside = sorted(value for value in edges if 0 <= value < 1 << width)
    return inside + [draw.getrandbits(width) for _ in range(draws)]


def record() -> dict[str, Any]:
    suites = []
    for n, width in SUITES:
        inputs = stimuli(n, width, draws=256)
        words = simulator().encode(Ring(n), np.array(inputs, f"uint{width}"))
        suites.append({"n": n, "width": width, "inputs": inputs, "words": words.tolist()})
    return {"format": 1, "suites": suites}


if __name__ == "__main__":
    VECTORS.write_text(json.dumps(record(), separators=(",", ":")) + "\n")
