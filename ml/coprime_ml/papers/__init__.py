"""Experiments from the papers in docs/papers.md. No code that protects data imports them."""

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
