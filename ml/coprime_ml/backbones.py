"""Which graph each set of weights belongs in."""

import safetensors.numpy

from coprime_ml.dinov2 import dinov2
from coprime_ml.graph import Graph
from coprime_ml.inception import inception
from coprime_ml.resnet import resnet
from coprime_ml.spec import Extractor

ARCHITECTURES = {"dinov2": dinov2, "inception": inception, "resnet": resnet}


def backbone(graph: Graph, extractor: Extractor, weights: bytes, planes: str) -> str:
    """Add an extractor to a graph, from the contents of its safetensors file."""
    return ARCHITECTURES[extractor.architecture](graph, safetensors.numpy.load(weights), planes)
