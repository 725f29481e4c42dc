"""The networks that this site can train, by name. A study names one, and never carries its code."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Any, Literal

from coprime_ml.spec import EXTRACTORS

ENTRY_POINTS = "coprime.architectures"
PATCH = 64

Weights = Callable[[str, str], bytes]
"""Given a repository and the SHA-256 of its `model.safetensors`, return that file, checked."""


@dataclass(frozen=True)
class Architecture:
    """A network, and the settings that it trains well with."""

    body: Callable[[], Any]
    """Makes a torch module, from images shaped (batch, channels, height, width) to features."""
    dimension: int
    side: int
    head: Callable[[int, int], Any] | None = None
    """Makes a module from `dimension` features to class scores. The default can be warm-started."""
    pixels: Literal["colour", "grey", "cipher"] = "colour"
    """The body gets RGB as ImageNet models do, a scan in [0, 1], or its 10-bit cipher pixels."""
    patch: int = 0
    """If set, the body sees square patches of this size, and their answers are averaged."""
    repository: str = ""
    """Where pretrained weights for the body are on the Hugging Face hub."""
    weights: str = ""
    """The SHA-256 of `model.safetensors` there."""
    frozen: bool = False
    """Only the head is trained and sent."""
    rounds: int = 4
    learning_rate: float = 0.02
    batch: int = 16


def _lazily(target: str, *arguments: Any) -> Callable[..., Any]:
    """Importing torch takes seconds, and listing architectures needs none of it."""
    return lambda *more: resolve_name(f"{__package__}.{target}")(*arguments, *more)


def _efficientnet(model: str, dimension: int, side: int, weights: str = "") -> Architecture:
    return Architecture(
        _lazily("backbones:efficientnet_with_cbam", model),
        dimension,
        side,
        repository=f"timm/{model}" if weights else "",
        weights=weights,
        rounds=4 if weights else 40,
        batch=16 if side <= 500 else 8,
    )


_CRYPTODL = Architecture(
    _lazily("cascade:on_values"),
    dimension=128,
    side=72,
    head=_lazily("cascade:head"),
    pixels="grey",
    patch=PATCH,
    rounds=30,
    batch=32,
    learning_rate=0.04,
)

BUILT_IN = {
    "resnet18": Architecture(
        _lazily("backbones:from_timm", "resnet18"),
        dimension=512,
        side=224,
        repository=EXTRACTORS["resnet18"].repository,
        weights=EXTRACTORS["resnet18"].weights,
    ),
    "efficientnet-b0": _efficientnet(
        "efficientnet_b0.ra_in1k",
        1280,
        160,
        "d569899762ea9b1384ee07f4af64805cf8caa1c55f9253ebb1080dc40e87a2cd",
    ),
    "efficientnet-b1": _efficientnet("efficientnet_b1", 1280, 240),
    "efficientnet-b2": _efficientnet(
        "efficientnet_b2.ra_in1k",
        1408,
        256,
        "e9adbcce7e5d5055c571c4cafdcc7f920b6a6ec42e643c49dff1aabe1d5f53c5",
    ),
    "efficientnet-b3": _efficientnet(
        "efficientnet_b3.ra2_in1k",
        1536,
        288,
        "279d2a53898aa89dab43fd6bd7df9f706aea4cb9cf916223988bbcb8e5850469",
    ),
    "efficientnet-b4": _efficientnet(
        "efficientnet_b4.ra2_in1k",
        1792,
        320,
        "8030f9c929ed71a06728db4b61323960e573b463e68f310bd1bfb31ed62cbf91",
    ),
    "efficientnet-b5": _efficientnet("efficientnet_b5", 2048, 456),
    "efficientnet-b6": _efficientnet("tf_efficientnet_b6", 2304, 528),
    "efficientnet-b7": _efficientnet("tf_efficientnet_b7", 2560, 600),
    "inception-v3-fuzzy-wavelet": Architecture(
        _lazily("backbones:from_timm", "inception_v3"),
        dimension=2048,
        side=299,
        head=_lazily("wavelet:FuzzyWavelet"),
        repository=EXTRACTORS["inception-v3"].repository,
        weights=EXTRACTORS["inception-v3"].weights,
        frozen=True,
        rounds=10,
        batch=32,
    ),
    "cryptodl-plain": _CRYPTODL,
    "cryptodl-raw": replace(_CRYPTODL, pixels="cipher"),
    "cryptodl": replace(_CRYPTODL, body=_lazily("cascade:on_embeddings"), pixels="cipher"),
}


def names() -> list[str]:
    """Ours, and those that installed packages add. None of their code is run."""
    return [*BUILT_IN, *sorted(entry_points(group=ENTRY_POINTS).names - BUILT_IN.keys())]


@cache
def architecture(name: str) -> Architecture:
    """Look one up. A package cannot replace one of ours."""
    if name in BUILT_IN:
        return BUILT_IN[name]
    for point in entry_points(group=ENTRY_POINTS, name=name):
        try:
            found = point.load()
        except (ImportError, AttributeError) as error:
            raise ValueError(f"{name} is installed, but could not be loaded: {error}") from error
        if not isinstance(found, Architecture):
            raise ValueError(f"The entry point for {name}, {point.value}, is not an Architecture.")
        return found
    raise ValueError(
        f"No architecture called {name!r} is installed. Choose from {', '.join(names())}, "
        "or install the package that adds it."
    )
