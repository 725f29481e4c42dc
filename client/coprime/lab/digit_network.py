"""The CNN decoder of digit bars, beside the contour one."""

from dataclasses import dataclass

import numpy as np

from coprime._files import open_picture
from coprime.lab import _networks
from coprime.lab.digits import by_contours, found
from coprime_ml import bars
from coprime_ml.papers import bar_network, photos
from coprime_ml.papers.training import seeded
from coprime_node.disk import Location, new_file

COMMAND = "digits train"


@dataclass(frozen=True)
class Decoded:
    decoder: str
    pictures: str
    """clean or photographed."""
    tried: int
    right: int
    """Whole strings."""
    wrong: int
    """The rest were refused."""


def train_digit_network(file: Location, *, quick: bool = False) -> tuple[Decoded, ...]:
    """Train and save the CNN, and try both decoders on the same new pictures."""
    path, random = new_file(file), np.random.default_rng(0)
    pictures, steps, tried = (90, 110, 12) if quick else (1500, 1200, 500)
    with seeded(0):
        network = bar_network.train(pictures, steps, random)
    _networks.save(path, network, COMMAND)
    results = []
    for kind in "clean", "photographed":
        outcomes: dict[str, list[tuple[str, str]]] = {"contours": [], "cnn": []}
        for digits, encoding in (bar_network.sample(random) for _ in range(tried)):
            picture = bars.draw(digits, encoding)
            picture = picture if kind == "clean" else photos.photographed(picture, random)
            outcomes["contours"].append((by_contours(picture), digits))
            outcomes["cnn"].append((network.read(picture), digits))
        for decoder, pairs in outcomes.items():
            right = sum(read == digits for read, digits in pairs)
            wrong = sum(read not in ("", digits) for read, digits in pairs)
            results.append(Decoded(decoder, kind, tried, right, wrong))
    return tuple(results)


def read_with_network(file: Location, network: Location) -> str:
    """Read an upright picture of up to ten digits."""
    trained, _ = _networks.load(network, COMMAND, lambda _: bar_network.BarNetwork())
    return found(trained.read(open_picture(file)), file)
